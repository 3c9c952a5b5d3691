"""Import this first in a child process, to run real Triton and FLA kernels on the CPU.

Only the stopwatch is a stand-in: the interpreter has none. WINNER=first or last says which config is fastest.
"""

import itertools
import os

os.environ["TRITON_INTERPRET"] = "1"
os.environ["CUDA_VISIBLE_DEVICES"] = ""  # vLLM then keeps Triton although it finds no driver

import triton.language as tl
from triton.runtime.autotuner import Autotuner

from launchspec_runtime.import_hooks import when_imported

_clock = itertools.count(0, -1 if os.environ.get("WINNER") == "last" else 1)
Autotuner.do_bench = lambda self, call, quantiles: [next(_clock)] * 3


def _tensor_range(*bounds):
    """A compiled loop's index is a tensor, and FLA calls `.to` on it; the interpreter's is a plain int."""
    numbers = [int(bound.handle.data.item()) if isinstance(bound, tl.tensor) else bound for bound in bounds]
    return (tl.full((), number, tl.int32) for number in range(*numbers))


when_imported("fla.ops.common.chunk_delta_h", lambda module: setattr(module, "range", _tensor_range))
