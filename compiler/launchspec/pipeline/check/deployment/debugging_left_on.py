"""Rule debugging-left-on: a costly debugging variable is on by default."""

from __future__ import annotations

from collections.abc import Iterator

from launchspec.base.late_text import literal_text
from launchspec.base.problems import Problem
from launchspec.base.rules import Rule
from launchspec.pipeline.resolve.launch.serve_flags import SectionValues

_EFFECTS = {
    "VLLM_TRACE_FUNCTION": "logs every Python call, which makes vLLM many times slower",
    "VLLM_GPU_SYNC_CHECK": "warns or fails whenever the CPU waits for the GPU",
    "VLLM_DEBUG_LOG_API_SERVER_RESPONSE": "writes every response to the log",
    "VLLM_DEBUG_DUMP_PATH": "writes every compiled graph to disk",
    "VLLM_PATTERN_MATCH_DEBUG": "logs the compiler's pattern matching",
    "VLLM_GC_DEBUG": "logs every garbage collection",
    "CUDA_LAUNCH_BLOCKING": "waits for each kernel before it starts the next",
    "HIP_LAUNCH_BLOCKING": "waits for each kernel before it starts the next",
    "AMD_SERIALIZE_KERNEL": "waits for each kernel before it starts the next",
    "CUDA_DEVICE_WAITS_ON_EXCEPTION": "waits for a debugger where it would exit",
    "PYTORCH_NO_CUDA_MEMORY_CACHING": "asks the driver for the memory of every tensor",
    "TORCH_COMPILE_DEBUG": "writes every compiled graph to disk",
    "TORCH_DISTRIBUTED_DEBUG": "compares the ranks before every collective",
    "TRITON_INTERPRET": "runs Triton's kernels in Python, on the CPU",
    "TRITON_ALWAYS_COMPILE": "compiles every kernel again at each start",
    "NCCL_DEBUG": "logs every NCCL call",
    "PYTHONTRACEMALLOC": "records every Python allocation",
}
# For these variables, only this level is costly.
_COSTLY_LEVEL = {"NCCL_DEBUG": "trace", "TORCH_DISTRIBUTED_DEBUG": "detail"}
_OFF = "", "0", "false", "off", "no"
VARIABLES = frozenset(_EFFECTS)


def check_debugging(env: SectionValues) -> Iterator[Problem]:
    for name, value in env.items():
        text = (literal_text(value.parts) or "").strip().lower() if name in _EFFECTS else ""
        if text not in _OFF and text == _COSTLY_LEVEL.get(name, text):
            yield Rule.DEBUGGING_LEFT_ON.problem(
                f"{name}={value.text} is for debugging: it {_EFFECTS[name]}",
                value.at,
                hint="remove it, or set it with a switch that is off by default",
            )
