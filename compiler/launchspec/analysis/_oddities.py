"""Routes that no working model gives, and that would flatter a cache."""

from collections.abc import Iterator, Sequence

import numpy as np

from launchspec.analysis.model import Request, Trace

# Two neighbouring tokens seldom agree in every layer, unless the model is tiny.
_FEWEST_ROWS, _REPEATED_SHARE = 8, 0.1


def notes_on_rows(trace: Trace, requests: Sequence[tuple[Request, int]]) -> Iterator[str]:
    """`requests` has the number of rows that are used of each."""
    rows = unfilled = repeated = 0
    for request, wanted in requests:
        last = np.full((1, len(trace.layers), trace.top_k), -1)
        for block in request.blocks():
            if not len(used := block[:wanted]):
                break
            empty = used[:, :, 0] < 0
            same = (used == np.concatenate([last, used[:-1]], dtype=used.dtype)).all(axis=(1, 2))
            rows, wanted, last = rows + len(used), wanted - len(used), used[-1:]
            unfilled += int(empty.sum())
            repeated += int((same & ~empty.all(axis=1)).sum())
    if unfilled:
        yield (
            f"{unfilled:,} of {rows * len(trace.layers):,} (token, layer) cells are unfilled, as with zeros, "
            "and are not counted."
        )
    if repeated >= _FEWEST_ROWS and repeated > _REPEATED_SHARE * rows:
        yield (
            f"{repeated:,} of {rows:,} rows repeat the one before, so the hit rates are likely too high. "
            "Check that the engine returned real routes."
        )
