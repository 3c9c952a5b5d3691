import pytest

from launchspec.edit.splice import SpecText


@pytest.mark.parametrize(
    ("before", "path", "after"),
    [
        ("a: [1, 2, 3]\n", ("a", 1), "a: [1, 3]\n"),
        ("a: [1, 2]\n", ("a", 1), "a: [1]\n"),
        ("a: [1,\n  # Two.\n  2]\n", ("a", 0), "a: [# Two.\n  2]\n"),
        ("a: [1,  # One,\n  2]\n", ("a", 1), "a: [1,  # One,\n  ]\n"),
        ("a:  # Why.\n- 1\nb: 2\n", ("a", 0), "a: []  # Why.\nb: 2\n"),
        ("a: &x\r\n  b: 1\r\nc: 2\r\n", ("a", "b"), "a: &x {}\r\nc: 2\r\n"),
        ("a: |\n  text\nb: 1\nc: 2\n", ("a",), "b: 1\nc: 2\n"),
    ],
)
def test_removing(before, path, after):
    text = SpecText(before, 1)
    text.remove([path])
    assert text.text == after


def test_new_lines_end_as_the_first_does_and_the_others_stay():
    text = SpecText("a:\r\n  - 1\n# Next.\r\nb: 2\n", 1)
    text.extend({("a",): [{"c": "on"}]})
    text.put({("b",): "x y"})
    assert text.text == 'a:\r\n  - 1\n  - c: "on"\r\n# Next.\r\nb: x y\n'
