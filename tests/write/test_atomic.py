import errno
import os
from pathlib import Path

import pytest

from launchspec.write import atomic


@pytest.mark.parametrize("make", [Path.touch, lambda path: path.symlink_to("absent")], ids=["file", "link"])
def test_an_exclusive_write_replaces_nothing(tmp_path, make):
    make(tmp_path / "a")
    before = os.lstat(tmp_path / "a")
    with pytest.raises(FileExistsError):
        atomic.replace_file(tmp_path / "a", b"new", exclusive=True)
    assert (os.listdir(tmp_path), os.lstat(tmp_path / "a").st_ino) == (["a"], before.st_ino)


def test_an_exclusive_write_that_fails_gives_its_name_back(tmp_path, monkeypatch):
    def replace(draft, target):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(OSError, match="Input/output error"):
        atomic.replace_file(tmp_path / "a", b"new", exclusive=True)
    assert os.listdir(tmp_path) == []


def test_an_import_whose_second_write_fails_leaves_nothing(project, monkeypatch):
    def write_new(path, content, write=atomic.write_new):
        if b"name: b" in content:
            raise OSError(errno.ENOSPC, "No space left on device", str(path))
        write(path, content)

    monkeypatch.setattr(atomic, "write_new", write_new)
    project.write("a.env", "A=1")
    project.write("b.env", "B=1")
    assert "specs/b.yaml: No space left on device" in project.run("import", "a.env", "b.env").err
    assert list((project.root / "specs").iterdir()) == []
