"""The exact LRU curve for every size, against libCacheSim at 64 sizes, on the same 10 million accesses.

Times are process CPU time. numba's machine code is loaded before the clock starts.
"""

import argparse
import sys
import tempfile
import time

import libcachesim
import numpy as np

from launchspec.trace.cache_lookups import PREFILL, Stream
from launchspec.trace.cache_policies import Lru

LAYERS, EXPERTS, TOP_K = 48, 128, 8
TARGET = 20


def accesses(count: int) -> np.ndarray:
    """Generate tokens that go through the layers in turn, with a Zipf-like choice of experts."""
    weights = 1 / np.arange(1, EXPERTS + 1) ** 0.8
    experts = np.random.default_rng(0).choice(EXPERTS, count, p=weights / weights.sum())
    return (np.arange(count) // TOP_K % LAYERS * EXPERTS + experts).astype(np.int32)


def our_hits(keys: np.ndarray) -> np.ndarray:
    # Each access is a batch of its own, since libCacheSim has no notion of steps.
    stream = Stream(LAYERS, EXPERTS, keys, np.arange(len(keys), dtype=np.int32), np.zeros(len(keys), np.int8))
    return Lru(stream, np.ones(LAYERS, np.int64)).shared(np.arange(LAYERS * EXPERTS + 1)).hits[PREFILL]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accesses", type=int, default=10_000_000)
    keys = accesses(parser.parse_args().accesses)
    our_hits(keys[:100])
    start = time.process_time()
    curve = our_hits(keys)
    ours = time.process_time() - start

    # libCacheSim's binary format is its fastest to read.
    requests = np.zeros(len(keys), [("time", "<u4"), ("id", "<u8"), ("size", "<u4"), ("next", "<i8")])
    requests["id"], requests["size"], requests["next"] = keys + 1, 1, -1
    sizes, hits = np.arange(1, 65) * (LAYERS * EXPERTS // 64), []
    with tempfile.NamedTemporaryFile() as file:
        requests.tofile(file.name)
        start = time.process_time()
        for size in sizes.tolist():
            reader = libcachesim.TraceReader(file.name, libcachesim.TraceType.ORACLE_GENERAL_TRACE)
            missed = libcachesim.LRU(size, hashpower=16).process_trace(reader)[0]
            hits.append(round((1 - missed) * len(keys)))
        theirs = time.process_time() - start

    equal = curve[sizes].tolist() == hits
    print(f"launchspec, {len(curve) - 1} sizes: {ours:.2f} s")
    print(f"libCacheSim, {len(sizes)} sizes: {theirs:.2f} s")
    print(f"{theirs / ours:.1f} times faster (target {TARGET}); hit counts {'equal' if equal else 'DIFFER'}")
    return 0 if equal and theirs / ours >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
