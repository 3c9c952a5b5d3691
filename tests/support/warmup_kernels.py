"""A user's Triton kernels, for the warmup tests."""

import enum
from typing import NamedTuple

import triton
import triton.language as tl


class Mode(enum.IntEnum):
    PLAIN = 0
    DOUBLE = 1


class Pair(NamedTuple):
    pointer: object
    size: int


@triton.jit
def fill(out, size, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, 1.0, mask=at < size)


@triton.jit
def needs_a_variable(out, size):
    tl.store(out, size.to(tl.float32))


@triton.jit
def counted(out, BLOCKS: tl.constexpr, VALUE: tl.constexpr):
    tl.store(out, VALUE)


@triton.jit
def twice(x):
    return 2 * x


@triton.jit(do_not_specialize=["loose"], do_not_specialize_on_alignment=["unaligned"])
def anything(plain, loose, unaligned, wide: tl.int64, CONSTANT: tl.constexpr, optional=None):
    pass


@triton.heuristics({"BLOCK": lambda args: 32})
@triton.autotune([triton.Config({}, num_warps=2)], key=[])
@triton.jit
def wrapped(out, BLOCK: tl.constexpr):
    tl.store(out + tl.arange(0, BLOCK), 1.0)


def make_kernel():
    @triton.jit
    def inner(out):
        tl.store(out, 1.0)

    return inner


made = make_kernel()


@triton.jit
def tunable(out, BLOCK: tl.constexpr):
    tl.store(out + tl.arange(0, BLOCK), 1.0)
