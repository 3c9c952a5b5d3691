import pytest

import vllm_parser
from envfile_readers import compose_config
from import_runs import imported, refused, spec

FILE = """\
# Our stack.

services:
  chat:
    image: ${IMAGE:-vllm/vllm-openai:v0.25.0}
    ipc: host
    restart: "no"
    environment:
      # Quiet by default.
      - NCCL_DEBUG=${DEBUG:-WARN}
      - PRICE=a $$b
    volumes: ["cache:/root/.cache", "${MODELS-/m}:/models:ro"]
    healthcheck:
      test: [CMD-SHELL, "echo $$HOME"]
      retries: 5  # loading is slow
    command: >
      --model org/m --port ${PORT:-8001}
      --hf-overrides '{"a": 1}'
  # Ours too.
  own:
    image: example/vllm-fork
    entrypoint: [bash, -c]
    command: ["exec /start.sh $$MODEL"]
    environment: {MODEL: org/m, RANK: 0}
  proxy:
    image: nginx
volumes:
  cache: {driver: local}
"""


def test_compose_reads_the_same_services(project):
    result = imported(project, {"stack.yml": FILE})
    assert "the service proxy does not run vLLM, so it is not imported\n  stack.yml:25:3" in result.err
    for environment in {}, {"IMAGE": "other", "DEBUG": "INFO", "PORT": "9000", "MODELS": "/x"}:
        before = compose_config(project.root, "stack.yml", environment)
        chat, own = (
            compose_config(project.root, f"generated/launch/stack-{name}.compose.yaml", environment)
            for name in ("chat", "own")
        )
        assert own["services"] == {"own": before["services"]["own"]}
        assert chat["volumes"] == before["volumes"]
        old, new = before["services"]["chat"], chat["services"]["chat"]
        assert (old.pop("entrypoint"), new.pop("entrypoint")) == (None, ["vllm", "serve"])
        assert vllm_parser.parse(new.pop("command")) == vllm_parser.parse(old.pop("command"))
        assert new == old


def test_comments_stay_with_their_service(project):
    imported(project, {"stack.yml": FILE})
    chat, own = project.read("specs/stack-chat.yaml"), project.read("specs/stack-own.yaml")
    assert spec(project, "stack-chat")["doc"] == "Our stack."
    assert '  # Quiet by default.\n  NCCL_DEBUG: {$expand: "${DEBUG:-WARN}"}\n' in chat
    assert "  # loading is slow\n  healthcheck:" in chat
    assert "# Ours too." in own
    assert "# Ours too." not in chat


@pytest.mark.parametrize(
    "start",
    [
        "command: vllm serve m --port 8001",
        "entrypoint: [vllm, serve]\n    command: [m, --port, '8001']",
        "command: python3 -m vllm.entrypoints.openai.api_server --model m --port=8001",
        "command: [bash, -c, 'exec vllm serve m --port 8001']",
    ],
)
def test_ways_to_start_the_server(project, start):
    imported(project, {"a.yml": f"services:\n  s:\n    image: x\n    {start}\n"})
    assert spec(project, "a")["serve"] == {"model": "m", "port": 8001}


def test_an_override_file_becomes_an_overlay(project):
    imported(project, {"a.yml": "services:\n  vllm:\n    environment: {A: '${A:-1}'}\n"})
    assert spec(project, "a") == {"kind": "overlay", "name": "a", "env": {"A": {"$expand": "${A:-1}"}}}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("image: nginx", "none of these services runs vLLM"),
        ("image: vllm\n    extends: other", "import does not follow extends\n  a.yml:4:5"),
        ("image: vllm\n    labels: {a: }", "a has no value"),
        ("image: vllm\n    user: ${A", "Compose cannot read this ${...}\n  a.yml:4:11"),
        ("image: vllm\n    environment: [A=1, 2]", "this must be NAME=value or NAME"),
        ("image: x\n    command: vllm serve 'm", "Compose cannot split this into words"),
    ],
)
def test_refusals(project, body, expected):
    assert expected in refused(project, "a.yml", f"services:\n  s:\n    {body}\n")
