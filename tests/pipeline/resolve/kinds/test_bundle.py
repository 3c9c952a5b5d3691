import pytest

from launchspec.base.source import Folder
from launchspec.pipeline.compile import resolve_project

LAUNCHES = """\
kind: launch
name: "qwen-{{ size }}"
matrix: {size: {8b: {}, 32b: {}}}
---
kind: launch
name: pair
nodes: {head: {vars: {A: 1}}, worker: {vars: {A: 2}}}
---
kind: bundle
name: prod
"""


def resolve(project, fields):
    project.write("specs/a.yaml", LAUNCHES + fields)
    return resolve_project(Folder(project.root / "specs")).bundles["prod"]


@pytest.mark.parametrize(
    ("fields", "stems"),
    [
        ("", ("pair.head", "pair.worker", "qwen-32b", "qwen-8b")),
        ("launches: [qwen-*, qwen-8b]", ("qwen-32b", "qwen-8b")),
        ("launches: [pair]", ("pair.head", "pair.worker")),
        ("launches: [pair.worker]", ("pair.worker",)),
        ("exclude: [pair, '*-8b']", ("qwen-32b",)),
    ],
)
def test_selection(project, fields, stems):
    assert resolve(project, fields).launches == stems


def test_a_version_keeps_its_spelling(project):
    assert resolve(project, "version: 1.10").version == "1.10"


@pytest.mark.parametrize(
    ("fields", "place", "words"),
    [
        ("launches: [qwen-9b]", "11:12", 'did you mean "qwen-8b"?'),
        ("exclude: [llama-*]", "11:11", 'no launch matches "llama-*"'),
        ("exclude: ['*']", "11:1", "holds no launch"),
        ("version: ../1", "11:10", "cannot be a bundle's version"),
        ("lanches: [pair]", "11:1", 'did you mean "launches"?'),
    ],
)
def test_errors_name_their_line(project, fields, place, words):
    error = project.refuse(LAUNCHES + fields)
    assert f"specs/a.yaml:{place}" in error
    assert words in error
