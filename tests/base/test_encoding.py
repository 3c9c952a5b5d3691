import subprocess

import pytest

from launchspec.base.encoding import open_text, refuse_conflict_markers, to_bytes, to_text
from launchspec.base.problems import SourceFile, SpecError

TEXT = "a: é\r\nb: 😀\n"


@pytest.mark.parametrize(
    ("mark", "codec"), [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")]
)
def test_text_is_read_and_written_back_as_it_was_saved(tmp_path, mark, codec):
    saved = (mark + TEXT).encode(codec)
    assert to_text(saved) == TEXT
    assert to_bytes(TEXT + "c", like=saved) == saved + "c".encode(codec)
    (tmp_path / "a").write_bytes(saved)
    with open_text(tmp_path / "a") as file:
        assert list(file) == ["a: é\n", "b: 😀\n"]


def test_nul_bytes_are_not_taken_for_utf_16():
    assert to_text(b"a\0b\0") == "a\0b\0"


def test_a_stream_that_is_not_text_raises(tmp_path):
    (tmp_path / "a").write_bytes("café\n".encode("latin-1"))
    with open_text(tmp_path / "a") as file, pytest.raises(UnicodeError):
        list(file)


def conflict_line(text):
    with pytest.raises(SpecError) as caught:
        refuse_conflict_markers(SourceFile("a", text))
    [problem] = caught.value.problems
    assert problem.rule == "merge-conflict"
    return problem.positions[0].line


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("flags", [[], ["--diff3"], ["--marker-size=12"]])
def test_a_conflict_that_git_writes_is_refused_at_its_line(tmp_path, flags, end):
    for name in "ours", "base", "theirs":
        (tmp_path / name).write_bytes(f"Title{end}======={end}{name}{end}".encode())
    command = ["git", "merge-file", "-p", *flags, "ours", "base", "theirs"]
    assert conflict_line(subprocess.run(command, cwd=tmp_path, capture_output=True).stdout.decode()) == 3


@pytest.mark.parametrize("text", ["a\n<<<<<<< HEAD\nb\n", "a\n=======\nb\n>>>>>>> 1f2e3d4 (Mend it)"])
def test_half_a_conflict_is_refused(text):
    assert conflict_line(text) == 2


@pytest.mark.parametrize(
    "text",
    [
        "Heading\n=======\n\nAnother\n=======\n",
        "<<<<<<< SEARCH\nold\n=======\nnew\n>>>>>>> REPLACE\n",
        "<<<<<<< RULES >>>>>>>\n=======\n",
        ">>>>>>> a mail, quoted seven times\nHeading\n=======\n",
        "  <<<<<<< HEAD\n  =======\n  >>>>>>> side\n",
    ],
)
def test_honest_text_is_no_conflict(text):
    assert refuse_conflict_markers(SourceFile("a", text)) is None
