"""Modules and subcommands that a release lacks or deprecates."""

import json

import pytest

from launchspec.catalog.model import Catalog
from launchspec.catalog.store import load_catalog, write_history

# vLLM removed the first in 0.25.0, and deprecates the second from 0.29.0.
DEMO, SERVER = "vllm.entrypoints.api_server", "vllm.entrypoints.openai.api_server"


def found(project, release="0.25.0", **sections):
    launch = {"kind": "launch", "name": "a", "vllm": release, "serve": {"model": "m"}, **sections}
    project.write("specs/a.yaml", json.dumps(launch, indent=1))
    return project.run("generate", "--format", "json").json.get("problems", [])


def container(**keys):
    return {"container": {"image": "ours/server", "gpus": "all", **keys}, "targets": ["compose"]}


def command(*words):
    return {"targets": {"script": {"command": words}}}


@pytest.mark.parametrize(
    ("sections", "severity"),
    [
        (container(entrypoint=["python3", "-m", DEMO]), "error"),
        (container(entrypoint=["sh", "-c", f'ray start; exec python -um {DEMO} "$@"']), "error"),
        (container(entrypoint={"$expand": f"${{PYTHON:-python}} -m {DEMO}"}), "error"),
        (container(entrypoint="python /workspace/vllm/vllm/entrypoints/api_server.py"), "error"),
        (container(entrypoint=["sh", "-c", f"python -m {DEMO} || vllm serve"]), "warning"),
        (command("srun", "python", "-m", DEMO), "error"),
        (command("python", "-m", "vllm.entrypoints.llm"), "error"),  # it exists, and has no main
        (command("/opt/bin/vllm", "server"), "error"),
        (command("uv", "run", "vllm", "preload"), "error"),  # added in 0.31.0
        (command("python", "-m", "vllm.entrypoints.cli.main", "preload"), "error"),
        ({"targets": {"script": {"after": [f"python -m {DEMO}"]}}}, "warning"),
        ({"env": {"VLLM_CMD": f"python -m {DEMO}"}, "allow": ["unknown-variable"]}, "warning"),
        ({"vars": {"START": f"python -m {DEMO}"}}, "warning"),
    ],
)
def test_one_that_the_release_lacks(project, sections, severity):
    [problem] = found(project, **sections)
    assert (problem["rule"], problem["severity"]) == ("unknown-entry-point", severity)


@pytest.mark.parametrize(
    "sections",
    [
        command("python", "-m", SERVER),
        command("python", "-m", "vllm.entrypoints.cli.main", "serve"),
        command("conda", "run", "-n", "vllm", "vllm", "serve"),
        command("vllm", "launch", "render"),
        container(entrypoint=["sh", "-c", f"# was python -m {DEMO}\npip install vllm ray\nvllm serve"]),
        container(entrypoint={"$expand": "python -m vllm.entrypoints.${WHICH}"}),
        {"vars": {"SERVER_LOGGER": DEMO}},
    ],
)
def test_what_starts_no_missing_one(project, sections):
    assert found(project, **sections) == []


def test_the_release_decides(project):
    assert found(project, "0.24.0", **command("python", "-m", DEMO)) == []
    assert "to 0.24.0" in found(project, **command("python", "-m", DEMO))[0]["hint"]
    [problem] = found(project, "0.35.0", **command("python", "-m", SERVER))
    assert (problem["rule"], problem["severity"]) == ("deprecated-entry-point", "warning")
    assert "we will remove this file in v0.37.0" in problem["hint"]
    assert f'"{SERVER}"' in project.run("generate").err


def test_a_catalog_without_entry_points_gives_no_finding(project):
    stock = load_catalog("0.25.0")
    project.write(
        "specs/c.json", write_history([Catalog("0.25.0+x", stock.flags, stock.keys, stock.variables)])
    )
    assert found(project, {"catalog": "c.json"}, **command("python", "-m", DEMO)) == []


def test_lint_goes_by_the_images_release(project):
    for release, rules in ("0.28.0", []), ("0.29.0", ["deprecated-entry-point"]):
        image = f"vllm/vllm-openai:v{release}"
        project.write("a.sh", f"docker run --gpus all --entrypoint python3 {image} -m {SERVER} --model m\n")
        result = project.run("lint", "a.sh", "--format", "json")
        assert (result.code, [problem["rule"] for problem in result.json["problems"]]) == (0, rules)


@pytest.mark.parametrize(
    ("line", "severities"),
    [
        (
            f"docker run --gpus all --entrypoint python3 vllm/vllm-openai:v0.25.0 -m {DEMO} --model m",
            ["error"],
        ),
        (f"docker run --gpus all --entrypoint python3 vllm/vllm-openai:v0.24.0 -m {DEMO} --model m", []),
        ("docker run --entrypoint vllm vllm/vllm-openai:v0.25.0 preload m", ["error"]),
        (f"python3 -m {DEMO} --model m", ["warning"]),  # its release is not known
        (f"pip install vllm ray; vllm bench serve; echo python3 -m {DEMO}", []),
    ],
)
def test_lint_checks_commands_that_are_no_start(project, line, severities):
    project.write("a.sh", f"{line}\n")
    problems = project.run("lint", "a.sh", "--format", "json").json["problems"]
    assert [(p["rule"], p["severity"]) for p in problems] == [("unknown-entry-point", s) for s in severities]
    assert project.run("lint", "a.sh", "--strict", "--allow", "unknown-entry-point").code == 0
