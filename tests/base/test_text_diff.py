import difflib
import random
import subprocess

import pytest

from launchspec.base.text_diff import unified_diff


def edited(lines, seed, edits, longest):
    chance, lines = random.Random(seed), list(lines)
    for _ in range(edits):
        at = chance.randrange(len(lines) + 1)
        new = [f"new {chance.randrange(50)}" for _ in range(chance.randrange(longest))]
        lines[at : at + chance.randrange(longest)] = new
    return lines


@pytest.mark.parametrize("seed", range(24))
def test_git_applies_the_diff(tmp_path, seed):
    old = [line for n in range(seed * 40) for line in ("{", f"key {n % 700}", "}")]
    new = [*edited(old, seed, edits=1 + seed % 8, longest=(3, 40, 900)[seed % 3]), "last"]
    (tmp_path / "f").write_text("".join(f"{line}\n" for line in old))
    patch = "".join(f"{line}\n" for line in unified_diff(old, new, "a/f", "b/f"))
    subprocess.run(["git", "apply"], input=patch, text=True, cwd=tmp_path, check=True)
    assert (tmp_path / "f").read_text().splitlines() == new


@pytest.mark.parametrize("seed", range(8))
def test_scattered_edits_give_the_diff_of_difflib(seed):
    old = [f"line {n}" for n in range(2000)]
    new = edited(old, seed, edits=20, longest=9)
    expected = difflib.unified_diff(old, new, "a", "b", n=2, lineterm="")
    assert list(unified_diff(old, new, "a", "b")) == list(expected)
    assert list(unified_diff(old, old, "a", "b")) == []
