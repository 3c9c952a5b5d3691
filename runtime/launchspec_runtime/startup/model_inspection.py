"""Skip vLLM's inspection of the model class, a subprocess that repeats all imports, by using a recording."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from launchspec_runtime.import_hooks import wrap_when_imported
from launchspec_runtime.shortcuts import Shortcut

_REGISTRY = "vllm.model_executor.models.registry"


def use_recorded(recordings: Iterable[Mapping[str, Any]]) -> None:
    """Serve vLLM's `modelinfos` files from the recordings, while the hash of the model's source matches."""
    answers = {name: answer for facts in recordings for name, answer in facts.get("inspection", {}).items()}

    def load(original: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        found = original(model, *args, **kwargs)
        with contextlib.suppress(AttributeError, KeyError, TypeError):
            answer = answers[model._get_cache_filename()]
            if found is None and answer["hash"] in (*args, *kwargs.values()):
                found = sys.modules[_REGISTRY]._ModelInfo(**answer["modelinfo"])
                Shortcut.SKIP_INSPECTION.note_taken()
        return found

    if answers:
        wrap_when_imported(_REGISTRY, "_LazyRegisteredModel._load_modelinfo_from_cache", load)
