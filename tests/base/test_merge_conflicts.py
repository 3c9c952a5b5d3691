import subprocess

import pytest

from launchspec.base.merge_conflicts import refuse_conflict_markers
from launchspec.base.problems import SourceFile, SpecError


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
def test_ordinary_text_is_not_a_conflict(text):
    assert refuse_conflict_markers(SourceFile("a", text)) is None
