"""Run a model without torch.compile, in about the memory that it would take with it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from vllm.compilation import decorators
from vllm.model_executor.custom_op import CustomOp

from .gpu import GPU, returning


def disable_compilation() -> None:
    decorators._should_ignore_torch_compile = returning(True)
    # Where Inductor would fuse plain torch code, vLLM's own fused kernel takes about the same memory.
    choose = CustomOp.dispatch_forward

    def fused(layer: Any, *arguments: Any, **keywords: Any) -> Any:
        layer._enforce_enable = True
        return choose(layer, *arguments, **keywords)

    CustomOp.dispatch_forward = fused

    # vLLM's norms are plain torch code under Inductor, whose one kernel has none of their temporaries.
    for name in "IrOp", "IrOpInplaceOverload":
        if owner := getattr(sys.modules.get("vllm.ir.op"), name, None):
            owner.__call__ = _without_temporaries(owner.__call__)


def _without_temporaries(function: Callable[..., Any]) -> Callable[..., Any]:
    def fused(*arguments: Any, **keywords: Any) -> Any:
        peak = GPU.peak
        result = function(*arguments, **keywords)
        GPU.peak = max(peak, GPU.live)
        return result

    return fused
