"""Import this first, and Triton compiles for sm_90 as it would on a GPU, while each launch does nothing."""

import sys
from types import SimpleNamespace

from triton.runtime import cache

from launchspec_runtime.warmup import offline

launched = []


def _launcher(source, metadata):
    return lambda *args: launched.append(source.fn.__name__)


offline.OfflineDriver.c_modules = lambda self: (SimpleNamespace(), _launcher)
offline.is_pretending = lambda: False
cache.triton_key = lambda: "the real one hashes 400 MB in every process"
offline.pretend("cuda:sm90")


class Tensor:
    """Spares a test the import of torch."""

    def __init__(self, dtype="float32", address=0):
        sys.modules.setdefault("torch", None)  # Triton would import it, and gets by without.
        self.dtype, self.address = dtype, address

    def data_ptr(self):
        return self.address


def count_compiles():
    """A list that grows by (kernel, whether the disk cache had it) whenever this process misses a kernel."""
    import triton

    misses = []
    triton.knobs.compilation.listener = lambda *, src, cache_hit, **_: misses.append((src.name, cache_hit))
    return misses
