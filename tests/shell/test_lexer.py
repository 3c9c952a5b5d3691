"""The patterns of [[ ]] end where real bash ends them."""

import subprocess

import pytest

from envfile_readers import tool
from launchspec.base.problems import SourceFile, SpecError
from launchspec.shell.parser import parse_script
from launchspec.shell.scope import Scope

TESTS = [
    '[[ "$l" =~ ^(#|$) ]]',
    "[[ $l =~ (#) ]]",
    "[[ $l =~ ^[[:space:]]*( #|;|<a> ]] b) ]]",
    "[[ $l =~ a|#b ]]",
    "[[ $l =~ ((#)|\\)|')') && -n $l ]]",
    "[[ ($l =~ ^(#)) || ($l == a) ]]",
    "[[ $l == @(#*|) ]]",
    "[[ $l != !(#|a)||$l = ?(#) ]]",
    "x=$([[ $l =~ ^(#|$) ]] && echo a)",
    "[[ $l == a ]]; (# =~ (\n:)",
    "[[ $l =~ #a ]]",
    "[[ $l =~ ^(#|$ ]]",
]


@pytest.mark.parametrize("test", TESTS)
def test_the_next_command_is_found_where_bash_runs_it(test):
    text = f"l='#'; {test}; echo next  # why"
    runs = subprocess.run([tool("bash"), "-c", text], capture_output=True, text=True).stdout == "next\n"
    scope = Scope(SourceFile("a.sh", text))
    try:
        last = [word.raw for word in parse_script(scope)[-1].words]
    except SpecError:
        last = []
    assert (last == ["echo", "next"]) == runs
    assert not runs or scope.comments[-1].text == "# why"
