"""A log of vLLM as one more format."""

import json

import pytest

import model_shapes as shapes

API, CORE = "(APIServer pid=1) ", "(EngineCore pid=9) "
INFO, ERROR = "INFO 01-04 11:12:00 [utils.py:1] ", "ERROR 01-04 11:12:35 [core.py:1233] "
TOO_LONG = "ValueError: To serve at least one request, 5.6 GiB KV cache is needed"
ARGUMENTS = (
    "{'model_tag': '/models/m', 'model': '/models/m', 'api_key': ['sk-4fG7hJ9kL2mN5pQ8rS1tV3wX'],"
    " 'max_model_len': 40960, 'subparser': 'serve', 'compilation_config': {'mode': None, 'cache_dir': '',"
    " 'cudagraph_mode': <CUDAGraphMode.PIECEWISE: 1>}}"
)
BEGINNING = [
    f"{API}{INFO}vLLM API server version 0.25.0",
    f"{API}{INFO}non-default args: {ARGUMENTS}",
    f"{CORE}WARNING 01-04 11:12:01 [a.py:1] ImportError: an optional library",
    f"{CORE}{INFO}no config at E=8,device_name=NVIDIA_L4.json",
]


def traceback(prefix, error):
    return [
        f"{prefix}Traceback (most recent call last):",
        f'{prefix}  File "/vllm/a.py", line 1',
        prefix + error,
    ]


FAILED = [
    *BEGINNING,
    f"{CORE}{ERROR}EngineCore failed to start.",
    *traceback(CORE + ERROR, "KeyError: 'a'"),
    f"{CORE}{ERROR}During handling of the above exception, another exception occurred:",
    *traceback(CORE + ERROR, TOO_LONG),
    *traceback(API, "RuntimeError: Engine core initialization failed. See root cause above."),
    "Exception ignored in: <function A.__del__>",
    *traceback("", "AttributeError: gone"),
]
SERVED = [
    *BEGINNING,
    "INFO:     Application startup complete.",
    *traceback(API + ERROR, "ValueError: a bad request"),
]


def run(project, lines, *options, prefix="", end="\n"):
    project.write("vllm.log", b"\xff\n" + "".join(f"{prefix}{line}{end}" for line in lines).encode())
    return project.run("lint", "vllm.log", *options)


@pytest.mark.parametrize(
    ("prefix", "end"),
    [
        ("", "\n"),
        ("\x1b[1;36m", "\r\n"),
        ("vllm-1  | ", "\n"),
        ("[pod/a/b] 2027-01-04T11:12:35.1Z ", "\n"),
        ("Jan  4 11:12:35 host vllm[1]: ", "\n"),
        ("Loading  50%\r", "\n"),
    ],
)
def test_it_gives_the_cause_the_release_the_card_and_the_arguments(project, prefix, end):
    result = run(project, FAILED, prefix=prefix, end=end)
    assert (result.code, result.err.splitlines()[0]) == (1, f"error: {TOO_LONG} [logged-failure]")
    assert result.out == (
        "vllm.log: vLLM 0.25.0 on L4: vllm serve /models/m --api-key (hidden) --max-model-len 40960"
        """ --compilation-config '{"cudagraph_mode": "PIECEWISE"}'\n"""
    )


def test_a_requests_error_is_no_failure_but_a_dead_engine_is(project):
    assert run(project, SERVED).code == 0
    died = [
        f"{CORE}{ERROR}EngineCore encountered a fatal error.",
        *traceback(CORE + ERROR, "torch.a.Hit: limit"),
    ]
    assert run(project, SERVED + died).err.startswith("error: torch.a.Hit: limit")


def test_a_log_that_just_ends_is_a_warning(project):
    result = run(project, BEGINNING)
    assert (result.code, "ends before the server is up" in result.err) == (0, True)


def test_an_unknown_flag_gets_its_correction(project):
    result = run(project, ["usage: vllm [-h]", "vllm: error: unrecognized arguments: --max-modle-len 1"])
    assert (result.code, 'did you mean "max-model-len"?' in result.err) == (1, True)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_preflight_offers_a_change_on_the_logs_own_card(project):
    project.write("config.json", json.dumps(shapes.qwen3_8b()))
    result = run(project, FAILED, "--preflight", "--model-config", "/models/m=config.json")
    assert "passed preflight with max-model-len: " in result.err
