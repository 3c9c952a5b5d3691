import subprocess

import pytest

from launchspec import compile_project
from launchspec.base.source import Folder
from launchspec.pipeline.load.git_revision import GitRevision
from launchspec.pipeline.load.recording_source import RecordingSource

CONFIG = '{"model_type": "qwen3", "num_attention_heads": 8}'


@pytest.fixture
def specs(project):
    project.write("models/big/config.json", CONFIG)
    project.write("models/big/model.safetensors", b"\0\xff")
    project.write("specs/team/eagle.json", CONFIG)
    written = "{path: ../../models/big/, draft: eagle.json}"
    project.write("specs/team/a.yaml", f"kind: launch\nname: a\nmodel-config: {written}")
    return project.root / "specs"


def test_each_is_a_file_or_a_folder_and_no_weights_are_read(specs):
    source = RecordingSource(Folder(specs))
    config = compile_project(source)[0].launches["a"].model_config
    assert (config.file.text, config.folder) == (CONFIG, "../models/big")
    assert (config.draft.file.text, config.draft.folder, config.draft.at.line) == (CONFIG, None, 3)
    assert source.texts.keys() == {"team/a.yaml", "team/eagle.json", "../models/big/config.json"}


def test_a_folder_is_read_from_a_git_revision(specs):
    git = ["git", "-C", specs.parent, "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for command in ["init"], ["add", "."], ["commit", "-m", "specs"]:
        subprocess.run([*git, *command], check=True, capture_output=True)
    (specs.parent / "models/big/config.json").unlink()
    config = compile_project(GitRevision(specs, "HEAD"))[0].launches["a"].model_config
    assert (config.file.text, config.folder) == (CONFIG, "../models/big")


def test_show_points_to_preflight_for_a_pool_that_it_cannot_size(project, specs):
    *_, pool, advice, _ = project.run("show", "a").out.split("\n")
    assert pool.startswith("KV pool: unknown")
    assert "launchspec preflight" in advice


def test_two_overlays_that_name_one_folder_agree(project):
    project.write("specs/m/config.json", CONFIG)
    overlays = "".join(f"{{kind: overlay, name: {name}, model-config: m}}\n---\n" for name in "xy")
    assert project.generate(overlays + "{kind: launch, name: a, overlays: [x, y]}").err == ""


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("weights", "cannot read specs/weights/config.json"),
        ("wieghts", 'did you mean "weights"?'),
        ("{draft: draft.json}", "model-config needs a path"),
    ],
)
def test_what_is_missing_is_named(project, written, said):
    project.write("specs/weights/model.safetensors", b"\0")
    project.write("specs/draft.json", CONFIG)
    assert said in project.refuse(f"kind: launch\nname: a\nmodel-config: {written}")
