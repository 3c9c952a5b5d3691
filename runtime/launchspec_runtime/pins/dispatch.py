"""The replacement for `Autotuner.run`, through which plain, FLA and vLLM kernels all pass.

A pin is never stored in an autotuner's own `cache`, which the whole process shares. Each scope caches its own
decisions, and a cached call does less work than Triton's `run`.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextvars import ContextVar
from types import ModuleType
from typing import Any

from launchspec_runtime.import_hooks import when_imported
from launchspec_runtime.pins.kernel import tuning_key
from launchspec_runtime.pins.scope import Call, Decision, PinScope

process_scope = PinScope(None)
local_scope: ContextVar[PinScope | None] = ContextVar("launchspec_pins", default=None)

# Called after the first call with each key in each scope.
listeners: list[Callable[[PinScope, Call, Decision], None]] = []

_installed = False
_original_run: Callable[..., Any]
_tuning_lock = threading.RLock()


def install() -> None:
    global _installed
    if not _installed:
        _installed = True
        when_imported("triton.runtime.autotuner", _patch)


def _patch(module: ModuleType) -> None:
    global _original_run
    _original_run = module.Autotuner.run
    module.Autotuner.run = _run


def _run(self: Any, *args: Any, **kwargs: Any) -> Any:
    if len(self.configs) == 1:
        return _launch(self, self.configs[0], self.configs[0].all_kwargs(), args, kwargs)

    named = dict(zip(self.arg_names, args), **kwargs) if args else kwargs  # noqa: B905
    memo = (
        self,
        *[named.get(name) for name in self.keys],
        *[value.dtype for value in named.values() if hasattr(value, "dtype")],
    )
    scope = local_scope.get() or process_scope
    decision = scope.decisions.get(memo)
    if decision is not None:
        if decision.pin is not None:
            return _launch_pinned(self, decision, args, kwargs)
        # Not pinned: follow the autotuner's cache, which its owner may clear or change.
        config = self.cache.get(decision.key)
        if config is not None:
            return _launch(self, config, config.all_kwargs(), args, kwargs)

    call = Call(self, tuning_key(self, named), args, kwargs)
    decision, result = _first_run(scope, call)
    scope.decisions[memo] = decision
    for listener in listeners:
        listener(scope, call, decision)
    return result


def _first_run(scope: PinScope, call: Call) -> tuple[Decision, Any]:
    from triton.runtime.errors import OutOfResources

    tuner = call.tuner
    refusals: list[str] = []
    for decision in scope.candidates(call, refusals):
        try:
            return decision, _launch_pinned(tuner, decision, call.args, call.kwargs)
        except OutOfResources as error:  # raised before anything has run
            scope.refuse(call, f"it needs {error.required} of {error.name}, over {error.limit}", refusals)
    # Triton keeps a call's arguments on the autotuner, and timings would disturb each other.
    with _tuning_lock:
        if refusals:
            tuner.cache.pop(call.key, None)  # FLA's loader may have put the refused pin there
        result = _original_run(tuner, *call.args, **call.kwargs)
        return Decision(call.key, tuner.best_config, {}, None, {}, refusals), result


def _launch_pinned(tuner: Any, decision: Decision, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if decision.constants:
        grid = kwargs.get("grid")
        passed = {name: kwargs[name] for name in decision.constants if name in kwargs}
        kwargs = {**kwargs, **{name: decision.constants[name] for name in passed}}
        if callable(grid):
            kwargs["grid"] = lambda meta: grid({**meta, **passed})
    return _launch(tuner, decision.config, decision.options, args, kwargs)


def _launch(
    tuner: Any, config: Any, options: dict[str, Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    tuner.best_config = config
    if config.pre_hook is not None:
        config.pre_hook({**dict(zip(tuner.arg_names, args, strict=False)), **kwargs, **options})
    return tuner.fn.run(*args, **kwargs, **options)
