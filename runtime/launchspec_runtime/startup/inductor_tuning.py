"""Store the config that Inductor picks for each of its kernels in the launch's cache.

Inductor's own autotune cache misses for a reduction whose blocks it has scaled down. It then times that
kernel at every start and once for each layer, and the winning config changes the low bits of the model's
output.
"""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

from launchspec_runtime.cache_layout import PARTS
from launchspec_runtime.import_hooks import wrap_when_imported
from launchspec_runtime.shortcuts import Shortcut


def cache_choices_in(cache: str) -> None:
    folder = Path(cache, PARTS["TORCHINDUCTOR_CACHE_DIR"], "choices")

    def benchmark(original: Any, tuner: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            # A kernel's file is named by a hash of its source, its sizes and the card.
            file = folder / Path(tuner.filename).stem
            offered = {str(launcher.config): launcher for launcher in tuner.launchers}
        except (AttributeError, TypeError):
            return original(tuner, *args, **kwargs)
        # Copies of one kernel may be offered different configs, so a file has a line for each choice.
        with contextlib.suppress(OSError, ValueError):
            for line in file.read_text(encoding="utf-8").splitlines():
                if line in offered:
                    Shortcut.KEEP_TUNING.note_taken()
                    return {offered[line]: 0.0}
        timings = original(tuner, *args, **kwargs)
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with file.open("a", encoding="utf-8") as choices:
                choices.write(f"{min(timings, key=timings.get).config}\n")
        return timings

    module = "torch._inductor.runtime.triton_heuristics"
    wrap_when_imported(module, "CachingAutotuner.benchmark_all_configs", benchmark)
