"""Real autotuners over Triton's interpreter. Each kernel writes the block size that it was given."""

import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import triton
import triton.language as tl
from hypothesis import given
from hypothesis import strategies as st
from triton.runtime.errors import OutOfResources
from triton.runtime.interpreter import InterpretedFunction

from kernel_samples import config, write_folder
from launchspec_runtime import pins
from launchspec_runtime.pins import dispatch
from launchspec_runtime.pins.scope import PinScope
from launchspec_runtime.pins.table import PinFolder

pytestmark = pytest.mark.torch

NAME = f"{__name__.partition('.')[0]}.tell"
INT = "torch.int32"


def tell(out, SIZE: tl.constexpr, HINT: tl.constexpr, BLOCK: tl.constexpr):
    tl.store(out, BLOCK)
    tl.store(out + 1, SIZE)


class Kernel:
    """Left to itself, it picks 16."""

    def __init__(self, decorator=triton.autotune, pre_hook=None, **options):
        self.timings = 0
        self.function = InterpretedFunction(tell)
        configs = [triton.Config({"BLOCK": block}, pre_hook=pre_hook) for block in (16, 32, 64)]
        self.tuner = decorator(configs, key=["SIZE", "HINT"], do_bench=self.bench, **options)(self.function)

    def bench(self, call, quantiles):
        self.timings += 1
        return [self.timings] * 3

    def __call__(self, size=1, hint=1, dtype=torch.int32, grid=(1,)):
        out = torch.zeros(2, dtype=dtype)
        self.tuner[grid](out, SIZE=size, HINT=hint)
        assert out[1] == size
        return int(out[0])


def unpin():
    dispatch.process_scope = PinScope(None)


@pytest.fixture(autouse=True)
def _interpreter(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    monkeypatch.delenv("LAUNCHSPEC_STRICT", raising=False)
    yield
    unpin()


@pytest.fixture
def folder(tmp_path):
    numbers = itertools.count()

    def make(*entries, name=NAME, **recorded):
        return write_folder(tmp_path / str(next(numbers)), {name: entries}, **recorded)

    return make


def test_a_plain_kernel_takes_exact_then_similar_then_default(folder):
    kernel = Kernel()
    pins.activate(folder(([1, 1, "torch.int64"], config(BLOCK=128)), ([1, 1, INT], config(BLOCK=64))))
    for _ in range(2):
        assert [kernel(), kernel(size=7), kernel(dtype=torch.int16)] == [64, 64, 128]
    assert kernel.timings == 0
    unpin()
    assert (kernel(), kernel.timings) == (16, 3)


@pytest.mark.parametrize("under_fla", [False, True])
def test_two_models_in_one_process_each_run_their_own(folder, monkeypatch, under_fla):
    first, second = (folder(([1, 1, INT], config(BLOCK=block)), name="tell") for block in (32, 64))
    kernel = Kernel()
    if under_fla:
        from fla.ops.utils import cache

        monkeypatch.setattr(cache, "FLA_CACHE_MODE", cache.FlaCacheMode.FULL)
        kernel = Kernel(cache.fla_cache_autotune)
        # The trouble with the variable alone: whichever model comes first decides for both.
        for choices in first, second:
            monkeypatch.setenv("FLA_CONFIG_DIR", str(choices))
            assert kernel() == 32
    pins.activate(first)
    assert [kernel(), pins.use(second)(kernel)(), kernel(), pins.use(second)(kernel)()] == [32, 64, 32, 64]
    assert kernel.timings == 0


def test_two_threads_inside_one_kernel_each_run_their_own(folder):
    kernel, both_inside = Kernel(), threading.Barrier(2, timeout=30)

    def run(*args, BLOCK, **kwargs):  # the interpreter itself is not thread-safe
        both_inside.wait()
        return BLOCK

    def model(choices):
        with pins.use(choices):
            return [kernel.tuner[(1,)](torch.zeros(1), SIZE=1, HINT=1) for _ in range(20)]

    kernel.function.run = run
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(model, [folder(([], config(BLOCK=block))) for block in (32, 64)])
    assert list(results) == [[32] * 20, [64] * 20]


def test_a_choice_timed_earlier_does_not_outrank_a_pin(folder):
    kernel = Kernel()
    assert kernel() == 16
    with pins.use(folder(([1, 1, INT], config(BLOCK=64)))):
        assert kernel() == 64
    assert kernel() == 16


def test_a_kernel_without_pins_is_timed_once_with_one_warning(folder, caplog):
    kernel = Kernel()
    pins.activate(folder(([], config()), name="other"))
    assert ([kernel(), kernel(), kernel(2)], kernel.timings) == ([16, 16, 16], 6)
    assert caplog.text.count(f"have nothing for {NAME}") == 1
    kernel.tuner.cache.clear()
    assert (kernel(), kernel.timings) == (16, 9)


def test_an_unread_constant_takes_the_value_of_the_entry_so_that_nothing_new_compiles(folder):
    kernel, passed, seen_by_grid = Kernel(), [], []
    run = kernel.function.run
    kernel.function.run = lambda *args, **kwargs: passed.append(kwargs["HINT"]) or run(*args, **kwargs)
    pins.activate(folder(([1, 1, INT], config(BLOCK=64))))
    for hint in 5, 5, 6:
        assert kernel(size=9, hint=hint, grid=lambda meta: seen_by_grid.append(meta["HINT"]) or (1,)) == 64
    assert (passed, seen_by_grid) == ([1, 1, 1], [5, 5, 6])


def test_a_value_that_the_kernel_does_not_offer_runs_with_one_warning(folder, caplog, monkeypatch):
    monkeypatch.setenv("LAUNCHSPEC_STRICT", "1")
    kernel = Kernel()
    pins.activate(folder(([1, 1, INT], config(BLOCK=32)), ([2, 1, INT], config(num_warps=8, BLOCK=128))))
    assert (kernel(), caplog.text) == (32, "")
    assert [kernel(size=2), kernel(size=2)] == [128, 128]
    assert caplog.text.count("does not offer on this GPU") == 1
    assert f"set BLOCK 128 and num_warps 8 for {NAME}" in caplog.text


def test_a_pin_keeps_the_pre_hook_of_the_kernels_own_config(folder):
    hooked = []
    kernel = Kernel(pre_hook=lambda arguments: hooked.append((arguments["BLOCK"], arguments["out"].numel())))
    pins.activate(folder(([1, 1, INT], config(BLOCK=64))))
    assert ([kernel(), kernel()], hooked) == ([64, 64], [(64, 2)] * 2)


def small_blocks(configs, named, **kwargs):
    return [each for each in configs if each.kwargs["BLOCK"] < 64]


@pytest.mark.parametrize(
    ("options", "pinned", "reason"),
    [
        ({}, config(ROWS=64), "it sets ROWS, but the kernel tunes BLOCK"),
        ({"prune_configs_by": {"early_config_prune": small_blocks}}, config(BLOCK=64), "own pruning"),
        ({"pre_hook": len}, config(BLOCK=128), "need their pre_hook"),
        ({}, config(BLOCK=4096), "needs 9 of shared memory, over 8"),
    ],
)
def test_a_pin_that_cannot_run_gives_way_to_the_next_or_fails_when_strict(
    folder, caplog, options, pinned, reason
):
    kernel = Kernel(**options)
    run = kernel.function.run

    def limited(*args, **kwargs):
        if kwargs["BLOCK"] > 1024:
            raise OutOfResources(9, 8, "shared memory")
        return run(*args, **kwargs)

    kernel.function.run = limited
    choices = folder(([], config(BLOCK=32)), ([1, 1, INT], pinned))
    with pins.use(choices):
        assert (kernel(), kernel.timings) == (32, 0)
    assert reason in caplog.text
    with pins.use(choices, strict=True), pytest.raises(pins.PinError, match=reason):
        kernel()


def test_a_refused_pin_does_not_come_back_through_flas_loader(folder, monkeypatch):
    from fla.ops.utils import cache

    choices = folder(([1, 1, INT], config(ROWS=64)), name="tell")
    monkeypatch.setattr(cache, "FLA_CACHE_MODE", cache.FlaCacheMode.FULL)
    monkeypatch.setenv("FLA_CONFIG_DIR", str(choices))
    kernel = Kernel(cache.fla_cache_autotune)
    pins.activate(choices)
    assert ([kernel(), kernel()], kernel.timings) == ([16, 16], 3)


@pytest.mark.parametrize(
    ("recorded", "message"),
    [
        ({"device": "rocm:gfx942"}, "device class rocm:gfx942, but this process has cpu:interpreter"),
        ({"triton": "3.1.0"}, f"Triton 3.1.0, but this process has {triton.__version__}"),
    ],
)
def test_another_device_or_version_is_never_used_silently(folder, caplog, monkeypatch, recorded, message):
    kernel = Kernel()
    pins.activate(folder(([], config(BLOCK=64)), fla="0.1", **recorded))
    assert [kernel(), kernel(2)] == [64, 64]
    assert [message in record.message for record in caplog.records] == [True]
    monkeypatch.setenv("LAUNCHSPEC_STRICT", "1")
    pins.activate(folder(([], config(BLOCK=64)), **recorded))
    with pytest.raises(pins.PinError, match=message):
        kernel()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("notes.txt", "", "holds no <kernel>.json"),
        ("k.json", "{", "cannot read .*k.json"),
        ("k.json", '{"default_config": {"kwargs": {}, "num_warps": 4, "num_stages": 3}}', "needs kwargs"),
        ("k.json", '{"autotune_entries": [1]}', "must map hashes"),
        (".recorded", '#\n{"format": 2}', "has format 2.*upgrade launchspec"),
    ],
)
def test_a_bad_folder_fails_at_once(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(pins.PinError, match=message):
        pins.activate(tmp_path)


keys = st.lists(st.sampled_from([1, 2, 1.0, True, False, "a", None, [1], [2], [True]]), max_size=2)


@given(st.lists(keys, min_size=1, max_size=6, unique_by=json.dumps), keys)
def test_the_first_candidate_is_what_flas_own_loader_takes(tmp_path_factory, recorded, key):
    from fla.ops.utils import cache

    entries = [(each, config(BLOCK=number)) for number, each in enumerate(recorded)]
    path = write_folder(tmp_path_factory.mktemp("pins") / "model", {"k": entries})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cache, "FLA_CACHE_MODE", cache.FlaCacheMode.FULL)
        patch.setenv("FLA_CONFIG_DIR", str(path))
        expected = cache.load_cached_config("k", cache.AutotuneKey(tuple(key)))
    assert next(PinFolder(path).candidates("k", key)).config == expected
