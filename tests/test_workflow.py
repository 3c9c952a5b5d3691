"""The GitHub workflow and the scripts of CI."""

import re
import subprocess

import pytest

from envfile_readers import tool


@pytest.mark.services
def test_actionlint_accepts_the_workflow(repo):
    done = subprocess.run(
        [tool("actionlint"), repo / ".github/workflows/ci.yml"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "")


def test_shellcheck_accepts_the_scripts(repo):
    done = subprocess.run([tool("shellcheck"), *repo.glob(".ci/*")], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_the_workflow_calls_every_part_of_make_test(repo):
    workflow, makefile = ((repo / path).read_text() for path in (".github/workflows/ci.yml", "Makefile"))
    called = set(re.findall(r"(?:make|target:) ([a-z-]+)", workflow))
    parts = set(re.findall(r"\$\(MAKE\) --no-print-directory (\S+)", makefile))
    assert parts and parts <= called
    assert [target for target in called if f"\n{target}:" not in makefile] == []
