"""Each finding's example: the spec before the fix gets that finding and no other, and the fixed one none."""

import json
import os
import re
import subprocess
import sys

import pytest

import mock_hub
from finding_examples import CONFIG, EXAMPLES, problems_of
from launchspec.base.rules import FINDINGS, RULES
from release_project import commit, isolate_git

OF_GENERATE = [name for name, example in EXAMPLES.items() if example.command == ["generate"]]
# `lock` needs its extra, and the first `preflight` builds an environment.
MARKS = {"lock": pytest.mark.slow, "preflight": [pytest.mark.slow, pytest.mark.timeout(1800)], "bundle": ()}


def test_each_finding_has_an_example():
    assert EXAMPLES.keys() <= FINDINGS, "add the rule to base/rules.py, in a group of findings"
    assert EXAMPLES.keys() >= FINDINGS, "add an example of the rule to tests/support/finding_examples.txt"


@pytest.mark.parametrize("name", OF_GENERATE)
def test_only_its_own_name_or_its_fix_silences_a_finding(project, name):
    def problems_allowing(names):
        project.write("specs/project.yaml", json.dumps({"kind": "project", "allow": sorted(names)}))
        return problems_of(project)

    EXAMPLES[name].write(project)
    found = problems_allowing([])
    assert [problem.rule for problem in found] == [name], "is its check in pipeline/check/registry.py?"
    assert found[0].severity == RULES[name].severity
    assert found[0].positions
    assert [problem.rule for problem in problems_allowing(FINDINGS - {name})] == [name]
    assert problems_allowing([name]) == ()

    EXAMPLES[name].write(project, fixed=True)
    assert problems_allowing([]) == ()


@pytest.mark.parametrize("name", [name for name in OF_GENERATE if "kind: kernels" not in EXAMPLES[name].diff])
def test_a_launchs_own_allow_silences_a_finding(project, name):
    EXAMPLES[name].write(project)
    project.write("specs/a.yaml", f"{project.read('specs/a.yaml')}allow: [{name}]\n")
    assert problems_of(project) == (), "give report.add the launch itself, not its name"


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=MARKS[EXAMPLES[name].command[0]])
        for name in EXAMPLES
        if name not in OF_GENERATE
    ],
)
def test_a_finding_of_another_command_goes_with_its_fix(project, monkeypatch, tmp_path_factory, name):
    example = EXAMPLES[name]
    isolate_git(monkeypatch)

    def rules(words):
        commit(project)
        # In a process of its own, since the hub's client reads its settings once.
        done = subprocess.run(
            [sys.executable, "-m", "launchspec", *words],
            cwd=project.root,
            env=os.environ | {"HF_ENDPOINT": hub.address, "HF_HOME": str(tmp_path_factory.mktemp("hub"))},
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr
        return set(re.findall(r"^(?:error|warning): .* \[([a-z-]+)\]$", done.stderr, re.M))

    with mock_hub.running() as hub:
        hub.push("Qwen/Qwen3-8B", {"config.json": CONFIG})
        example.write(project)
        assert rules(example.command) == {name}
        example.write(project, fixed=True)
        for words in *example.fix_commands, example.command:
            assert rules(words) == set()
