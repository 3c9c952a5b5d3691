"""Files that a layer names, as a merge or an interrupted save leaves them."""

import pytest

CONFLICT = "A=1\n<<<<<<< HEAD\nB=1\n=======\nB=2\n>>>>>>> other\n"
NAMING = [
    "vars: {A: {$file: f}}",
    "from: f",
    "from: {path: f, take: [A]}",
    "from: {path: f, dialect: docker}",
]


@pytest.mark.parametrize("body", [*NAMING, "model-config: f"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_conflict_markers_are_named(project, body, line_end):
    project.write("specs/f", CONFLICT.replace("\n", line_end).encode())
    error = project.refuse(f"kind: launch\nname: a\n{body}")
    assert "[merge-conflict]" in error
    assert "specs/f:2:1" in error


@pytest.mark.parametrize("body", NAMING[:2])
@pytest.mark.parametrize("content", [b"", b"\r\n", b"\xef\xbb\xbf"])
def test_an_empty_file_gets_a_warning(project, body, content):
    project.write("specs/f", content)
    assert "warning: specs/f is empty [empty-file]" in project.generate(f"kind: launch\nname: a\n{body}").err


@pytest.mark.parametrize(
    ("body", "content"), [("from: f", b"# nothing yet\n"), ("vars: {A+: {$file: f}}", b"")]
)
def test_a_file_may_say_nothing_on_purpose(project, body, content):
    project.write("specs/f", content)
    assert project.generate(f"kind: launch\nname: a\n{body}").err == ""


def test_an_empty_spec_gets_a_warning(project):
    project.write("specs/project.yaml", b"")
    assert "warning: specs/project.yaml is empty" in project.generate("kind: launch\nname: a").err
