import pytest

from start_findings import rules

PARSER = {"tool-call-parser": "hermes"}


@pytest.mark.parametrize(
    ("name", "value", "warned"),
    [
        ("VLLM_TRACE_FUNCTION", 1, True),
        ("CUDA_LAUNCH_BLOCKING", {"$expand": "${BLOCK:-1}"}, True),
        ("NCCL_DEBUG", "TRACE", True),
        ("TORCH_DISTRIBUTED_DEBUG", "DETAIL", True),
        ("VLLM_TRACE_FUNCTION", 0, False),
        ("CUDA_LAUNCH_BLOCKING", {"$expand": "${BLOCK:-}"}, False),
        ("NCCL_DEBUG", "INFO", False),
        ("VLLM_DEBUG_LOG_API_SERVER_RESPONSE", False, False),
    ],
)
def test_a_debugging_variable(project, name, value, warned):
    assert rules(project, env={name: value}) == ["debugging-left-on"] * warned


@pytest.mark.parametrize(("default", "warned"), [(None, False), (1, True)])
def test_a_switch_for_debugging_counts_at_its_default(project, default, warned):
    switches = {"TRACE": {"type": "flag", "default": default, "sets": "env.VLLM_TRACE_FUNCTION"}}
    assert rules(project, switches=switches) == ["debugging-left-on"] * warned


@pytest.mark.parametrize(
    ("serve", "warned"),
    [
        ({}, True),
        ({"enable-auto-tool-choice": False}, True),
        ({"enable-auto-tool": True}, False),
        ({"config": "more.yaml"}, False),
        ({"headless": True}, False),
        ({"api-server-count": 0}, False),
    ],
)
def test_a_parser_without_auto_tools(project, serve, warned):
    assert rules(project, PARSER | serve) == ["unused-tool-parser"] * warned


def test_a_parser_may_wait_for_a_switch(project):
    switches = {"TOOLS": {"type": "flag", "also": {"serve": {"enable-auto-tool-choice": True}}}}
    assert rules(project, PARSER, switches=switches) == []
