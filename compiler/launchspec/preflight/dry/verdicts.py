"""Tells vLLM's own refusal from a fault of the stand-ins."""

from __future__ import annotations

import ast
import dis
import linecache
import os
import re
from collections.abc import Callable, Iterator
from types import TracebackType
from typing import Any

from .gpu import GPU
from .notes import NOTES
from .stub_libraries import is_hollow

_JUDGES = re.compile(r"(vllm|transformers|compressed_tensors|huggingface_hub)\b")
# vLLM's modules that face the machine, where a stand-in answers.
_FACING_THE_MACHINE = re.compile(
    r"vllm\.(device_allocator|distributed\.device_communicators|distributed\.parallel_state"
    r"|utils\.(system_utils|network_utils|import_utils|nccl|vmm_driver|flashinfer|deep_gemm|numa_utils))"
)
_SEEING_NO_TENSOR = re.compile(
    r"vllm\.(config|v1\.core|v1\.engine|v1\.worker\.cp_utils|distributed\.kv_transfer)\b"
)
# These say that this machine lacks something, or that a stand-in behaved unlike the real thing.
_NEVER_A_REFUSAL = (ImportError, OSError, AttributeError, MemoryError, RecursionError)
_LACKING = re.compile(
    r"install|No module|not found|No such file|cannot be imported|failed to be inspected"
    r"|stand-in for|meta tensor|device.{0,8}meta|Invalid repository ID|nvcc|libcud|driver"
    r"|config file for modelopt|torch ?(>=|version|\d)",
    re.IGNORECASE,
)
_UNKNOWN_TYPE = re.compile(r"The checkpoint you are trying to load has model type .*? architecture\.", re.S)
_BEFORE_TENSORS = "arguments", "config"
_LONGEST = 700


class Verdict(BaseException):
    """The end of a dry start that did not come up. vLLM's own handlers let it pass."""

    def __init__(self, refused: bool, reason: str, stage: str) -> None:
        # Without this process's addresses and folder, so that the same launch gives the same words.
        reason = re.sub(r" at 0x[0-9a-f]+>", ">", reason.replace(f"{os.getcwd()}/", ""))
        reason = " ".join(re.sub(r"\[type=.*?\]\s+For further information visit \S+", "", reason).split())
        super().__init__(refused, reason, stage)
        self.refused = refused
        self.reason = reason
        self.stage = stage


def verdict_of(error: BaseException) -> Verdict:
    if isinstance(error, Verdict):
        return error
    chain = list(_causes(error))
    fault = next((one for one in reversed(chain) if not _is_deliberate(one, chain)), None)
    if fault is None:
        return Verdict(True, _message(_inner(error)), NOTES.stage)
    return Verdict(False, f"{type(fault).__name__} in {_place(fault)}: {_message(fault)}", NOTES.stage)


def passing_over(what: str, function: Callable[..., Any], instead: Callable[..., Any]) -> Callable[..., Any]:
    """The function, which after a stand-in's fault notes `what` and calls `instead`. A refusal stays one."""

    def guarded(*arguments: Any, **keywords: Any) -> Any:
        mark = GPU.taken
        try:
            return function(*arguments, **keywords)
        except Exception as error:
            if verdict_of(error).refused:
                raise
            # Each layer would keep what a whole step hands on. The first may have made a shared workspace.
            if NOTES.stage == "profile" and what in NOTES.skipped:
                GPU.stop_counting(since=mark)
            NOTES.note_fault(what)
        return instead(*arguments, **keywords)

    return guarded


def _inner(error: BaseException) -> BaseException:
    """The exception that a validator raised, where pydantic has wrapped it."""
    if type(error).__name__ == "ValidationError" and hasattr(error, "errors"):
        inner = error.errors()[0].get("ctx", {}).get("error")
        if isinstance(inner, BaseException):
            return _inner(inner)
    return error


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        error = _inner(error)
        yield error
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def _last(error: BaseException) -> TracebackType | None:
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    return trace


def _is_deliberate(error: BaseException, chain: list[BaseException]) -> bool:
    """Whether a `raise` or `assert` of vLLM's objected to something that a real start would meet too."""
    trace, text = _last(error), str(error)
    if _UNKNOWN_TYPE.search(text):
        return not NOTES.own_classes_left_out
    if "rchitecture" in text and NOTES.own_classes_left_out - {"AutoConfig"}:
        return False  # vLLM might run the repository's own model through transformers
    if NOTES.plain_config and "rchitecture" not in text and NOTES.stage != "pool":
        return False
    if isinstance(error, _NEVER_A_REFUSAL) or _LACKING.search(text):
        return False
    if "tokenizer" in text.lower() and (NOTES.tokenizer_left_out or not _place(error).startswith("vllm.")):
        return False
    if error is not chain[0] and isinstance(error, (KeyError, ValueError)) and NOTES.stage in _BEFORE_TENSORS:
        return True  # a failed look-up, which the outer exception explains
    if type(error).__name__ == "ValidationError" or trace is None:
        return True
    frame = trace.tb_frame
    if frame.f_code.co_code[trace.tb_lasti] != dis.opmap["RAISE_VARARGS"]:
        return False
    module = str(frame.f_globals.get("__name__"))
    if not _JUDGES.match(module) or _FACING_THE_MACHINE.match(module):
        return False
    if NOTES.guessed and not _SEEING_NO_TENSOR.match(module):
        return False
    return not any(map(is_hollow, list(frame.f_locals.values())))


def _message(error: BaseException) -> str:
    """The error's text on one line. A bare assertion is shown as its source."""
    if type(error).__name__ == "ValidationError" and hasattr(error, "errors"):
        details = [f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors()[:3]]
        text = f"{getattr(error, 'title', '')}.{'; '.join(details)}"
    elif isinstance(error, KeyError) and error.args:
        text = str(error.args[0])
    else:
        text = str(error)
    if found := _UNKNOWN_TYPE.search(text):
        text = found[0]
    if not text.strip():
        text = f"`{_statement(error)}` failed in {_place(error)}"
    text = text.partition(" Supported architectures: ")[0]
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."


def _place(error: BaseException) -> str:
    trace = _last(error)
    return f"{trace.tb_frame.f_globals.get('__name__')}:{trace.tb_lineno}" if trace else "vLLM"


def _statement(error: BaseException) -> str:
    trace = _last(error)
    source = "".join(linecache.getlines(trace.tb_frame.f_code.co_filename)) if trace else ""
    line = trace.tb_lineno if trace else 0
    for node in ast.walk(ast.parse(source)):
        is_here = isinstance(node, (ast.Assert, ast.Raise)) and node.lineno <= line <= (node.end_lineno or 0)
        if is_here:
            return ast.unparse(node)
    return "no message"
