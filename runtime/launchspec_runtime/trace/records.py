"""Write the per-prompt records for `torch.load`: a prefill histogram and the last decode steps."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from launchspec_runtime.trace.folder import replacing
from launchspec_runtime.trace.model import Array

FORMAT = 1


def record(
    request: Mapping[str, Any], arrays: Mapping[str, Array], header: Mapping[str, Any], ring: int
) -> dict[str, Any]:
    """Build one prompt's record. `ring` is the most decode rows to keep, counted from the end."""
    import numpy as np

    prompt_tokens, model = request["prompt_tokens_vllm"], header["model"]
    prefill, decode = arrays["row"][:prompt_tokens], arrays["row"][prompt_tokens:]
    histogram = [np.bincount(ids[ids >= 0], minlength=model["experts"]) for ids in prefill.swapaxes(0, 1)]
    sizes = arrays.get("steps", np.tile((1, 0), (len(decode), 1))).astype(np.int64)
    step = np.repeat(np.arange(len(sizes)), sizes.sum(axis=1))
    accepted = np.repeat(np.tile((True, False), len(sizes)), sizes.ravel())
    rows = np.empty((len(step), *decode.shape[1:]), np.int16)
    rows[accepted], rows[~accepted] = decode, arrays.get("rejected", decode[:0])
    # The ring never keeps part of a step.
    first = int(np.searchsorted(step, step[-ring - 1], side="right")) if len(step) > ring else 0
    return {
        "format": FORMAT,
        "label": request["label"],
        "row_id": request["row_id"],
        "prompt_tokens": prompt_tokens,
        "output_tokens": request["generated_tokens"],
        "moe_layers": model["moe_layers"],
        "prefill_histogram": np.stack(histogram),
        "decode_routes": rows[first:],
        "decode_step": step[first:],
        "decode_accepted": accepted[first:],
        "dropped_rows": first,
        "draft_rows": header["capture_contract"]["draft_rows"],
    }


def save_records(path: Path, records: Iterable[Mapping[str, Any]]) -> None:
    import numpy as np
    import torch

    plain = [
        {key: torch.tensor(value) if isinstance(value, np.ndarray) else value for key, value in entry.items()}
        for entry in records
    ]
    with replacing(path) as file:
        torch.save(plain, file)
