"""The commands, flags, rules and Python names that a released manual shows still exist.

Add to these lists with each release. Remove a name only together with an upgrade step in CHANGELOG.md.
"""

import pkgutil
from pathlib import Path

import pytest

import launchspec
from generated_pages import actions_of, arguments_of, parser_of
from launchspec.base.rules import RULES
from launchspec_runtime import warmup

FLAGS = Path(__file__).with_name("documented_flags.txt").read_text().splitlines()
RUNTIME = {
    "pins": "activate use PinError",
    "pins.survey": "main",
    "plugin": "register",
    "warmup": "start run WarmupError Model.backends Model.max_num_batched_tokens Model.sliding_window "
    "Model.pooling Model.device",
    "warmup.cache": "MovableCache",
    "worker": "Extension Worker",
}


def missing(holder, names):
    return [name for name in names.split() if not hasattr(holder, name)]


@pytest.mark.parametrize("line", FLAGS, ids=lambda line: line.partition(":")[0])
def test_the_command_takes_its_flags_and_their_choices(line):
    words, _, flags = line.partition(":")
    command, *action = words.split()
    parser = actions_of(parser_of(command))[action[0]] if action else parser_of(command)
    accepted = {
        f"{flag}={choice}" if choice else flag
        for argument in arguments_of(parser)
        for flag in argument.option_strings
        for choice in (None, *(argument.choices or ()))
    }
    assert set(flags.split()) - accepted == set()


def test_no_rule_is_renamed():
    assert set(Path(__file__).with_name("documented_rules.txt").read_text().split()) - RULES.keys() == set()


@pytest.mark.parametrize(
    "module",
    [
        pytest.param(name, marks=pytest.mark.torch if name in ("warmup.cache", "worker") else ())
        for name in RUNTIME
    ],
)
def test_the_runtime_has_its_names(module):
    assert all(
        pkgutil.resolve_name(f"launchspec_runtime.{module}:{name}") for name in RUNTIME[module].split()
    )


@pytest.mark.torch
def test_a_warmups_outcome_has_its_fields():
    assert missing(warmup.start().finish(), "cases compiled cached seconds failures") == []


def test_the_python_api_has_its_attributes_and_keywords(project):
    project.write(
        "specs/a.yaml",
        "{kind: launch, name: a, vllm: 0.25.0, serve: {model: m, revision: true}}",
    )
    compiled, files = launchspec.compile_project(
        source=project.root / "specs", allow_commands=False, strict=False
    )
    launch, out = compiled.launches["a"], project.root / "out"
    values = launchspec.evaluate(launch=launch, overrides={}, variables={})
    (drift,) = launchspec.compare(outputs=files, root=out).drift
    assert launchspec.update(outputs=files, root=out, force=False, specs=None).drift == [drift]
    assert isinstance(compiled, launchspec.Project) and isinstance(launch, launchspec.Launch)
    assert isinstance(compiled.warnings[0], launchspec.Problem)
    for holder, names in [
        (compiled, "launches kernels warmup traces bundles warnings"),
        (launch, "name node doc axes switches targets vllm"),
        (launch.vllm, "release"),
        (files[0], "path content"),
        (values, "vars env serve container"),
        (values.serve["model"], "data text at"),
        (drift, "path state"),
        (compiled.warnings[0], "rule severity message positions hint launches"),
    ]:
        assert missing(holder, names) == []
