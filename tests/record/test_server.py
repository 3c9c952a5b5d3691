import pytest

from launchspec.scan.logs import failure_reason


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (
            "(EngineCore pid=7) ERROR 12-29 06:49:34 [core.py:1] torch.OutOfMemoryError: CUDA out of memory\n"
            "(APIServer pid=1) RuntimeError: Engine core initialization failed. See root cause above.\n",
            "torch.OutOfMemoryError: CUDA out of memory",
        ),
        (
            "(APIServer pid=1) pydantic_core.ValidationError: 1 validation error for ModelConfig\n"
            "(APIServer pid=1)   Value error, max_model_len is too long [type=value_error, input=x]\n",
            "pydantic_core.ValidationError: 1 validation error for ModelConfig "
            "Value error, max_model_len is too long",
        ),
        (
            "usage: vllm\nvllm: error: unrecognized arguments: --x\n",
            "vllm: error: unrecognized arguments: --x",
        ),
        (
            "[rank0]:[E104 18:28:08.036 shim_common.cpp:523] Exception in aoti_torch: CUDA out of memory.\n"
            "(EngineCore pid=7) ERROR 01-04 18:28:08 [core.py:1] EngineCore encountered a fatal error.\n"
            "(EngineCore pid=7) ERROR 01-04 18:28:08 [core.py:1] RuntimeError: new API call failed at\n",
            "CUDA out of memory.",
        ),
        ("loading\nKilled\n\n", "Killed"),
    ],
)
def test_the_reason_is_the_cause_and_not_its_echo(log, expected):
    assert failure_reason(log) == expected
