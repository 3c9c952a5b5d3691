import os
import subprocess

import pytest

from launchspec.base.problems import SpecError
from launchspec.base.source import MAX_FILE_BYTES, Folder
from launchspec.pipeline.load.git_revision import GitRevision

SPEC = "kind: launch\nname: a\ndoc: |\n  é\n  two\nvars: {A: 1}\n"


@pytest.mark.parametrize(
    "content",
    [
        SPEC.replace("\n", "\r\n").encode(),
        SPEC.replace("\n", "\r").encode(),
        SPEC.encode("utf-8-sig"),
        SPEC.encode("utf-16"),
        f"\ufeff{SPEC}".encode("utf-16-be"),
        f"\n\n{SPEC}\n\n".encode(),
    ],
)
def test_a_spec_as_editors_save_it(project, content):
    project.generate(SPEC)
    project.write("specs/a.yaml", content)
    assert project.run("generate", "--check").code == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SPEC.encode("latin-1"), "specs/a.yaml:4:3"),
        (b"\xef\xbb\xbf" + SPEC.encode("latin-1"), "specs/a.yaml:4:3"),
        (SPEC.replace("é", "\ud800").encode("utf-16", "surrogatepass"), "specs/a.yaml:4:3"),
        (SPEC.replace("é", "\0").encode(), "not text [unreadable-file]\n  specs/a.yaml:4:3"),
        (b"\0\0\0\x18ftypmp42", "specs/a.yaml:1:1"),
        (SPEC.encode("utf-16-le"), "save it as UTF-8"),
        (b"#" * (MAX_FILE_BYTES + 1), "larger than 16 MiB"),
    ],
    ids=["latin-1", "latin-1 after a BOM", "half a character", "NUL", "video", "no BOM", "huge"],
)
def test_unreadable_specs(project, content, message):
    assert message in project.refuse(content)


def test_a_pipe_is_refused_not_waited_for(project):
    project.write("specs/a.yaml", SPEC)
    os.mkfifo(project.root / "specs/pipe.yaml")
    assert "not a regular file" in project.run("generate").err


def test_no_specs_is_an_error_that_removes_nothing(project):
    project.generate(SPEC)
    result = project.run("generate", "--specs", "sepcs")
    assert (result.code, "launchspec init" in result.err) == (2, True)
    assert (project.root / "generated/launch/a.env").exists()


def test_a_revision_reads_like_the_folder_did(project):
    for path in (
        "specs/b.YML",
        "specs/deep/a.yaml",
        "specs/.hidden/x.yaml",
        "specs/.#a.yaml",
        "outside/c.yaml",
    ):
        project.write(path, f"# {path}\r\n".encode())
    (project.root / "specs/linked").symlink_to("../outside")
    (project.root / "specs/deep/loop").symlink_to("..")
    folder = Folder(project.root / "specs")
    listed = folder.files()
    texts = [folder.read(path).text for path in [*listed, "../outside/c.yaml"]]
    for words in (
        "init -q",
        "add .",
        "-c user.name=t -c user.email=t@example.com commit -qm x",
        "rm -qr specs",
    ):
        subprocess.run(["git", *words.split()], cwd=project.root, check=True)
    revision = GitRevision(project.root / "specs", "HEAD")
    assert listed == revision.files() == ["b.YML", "deep/a.yaml", "linked/c.yaml"]
    assert [revision.read(path).text for path in [*listed, "../outside/c.yaml"]] == texts
    with pytest.raises(SpecError, match="no such file"):
        revision.read("absent")
    with pytest.raises(SpecError, match="is not a git revision"):
        GitRevision(project.root / "specs", "--all")
