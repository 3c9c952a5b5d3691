"""Skip vLLM's inspection of the model class, a subprocess that repeats all imports, by using a recording."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Any

from launchspec_runtime.import_hooks import when_imported


def use_recorded(recordings: Iterable[Mapping[str, Any]]) -> None:
    """Serve vLLM's `modelinfos` files from the recordings, while the hash of the model's source matches."""
    answers = {name: answer for facts in recordings for name, answer in facts.get("inspection", {}).items()}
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
