"""vLLM inspects a model's class in a subprocess, which repeats all imports. A recording has the answer."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Any

from launchspec_runtime.import_hooks import when_imported


def answer_from(recordings: Iterable[Mapping[str, Any]]) -> None:
    """The answers are vLLM's own `modelinfos` files, by name. Each holds a hash of the model's source."""
    answers = {name: one for facts in recordings for name, one in facts.get("inspection", {}).items()}
    if answers:
        when_imported("vllm.model_executor.models.registry", functools.partial(_patch, answers))


def _patch(answers: Mapping[str, Any], registry: ModuleType) -> None:
    lazy: Any = getattr(registry, "_LazyRegisteredModel", None)
    if (original := getattr(lazy, "_load_modelinfo_from_cache", None)) is None:
        return

    @functools.wraps(original)
    def load(model: Any, *args: Any, **kwargs: Any) -> Any:
        found = original(model, *args, **kwargs)
        with contextlib.suppress(AttributeError, KeyError, TypeError):
            answer = answers[model._get_cache_filename()]
            if found is None and answer["hash"] in (*args, *kwargs.values()):
                return registry._ModelInfo(**answer["modelinfo"])
        return found

    lazy._load_modelinfo_from_cache = load
