"""Warmup beside other work: its order, who waits for what, and workers that share a machine."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from launchspec_runtime.startup.ranks import place_of
from launchspec_runtime.warmup.compiling import CompileJob, in_order
from launchspec_runtime.warmup.learning import learn
from warmup_rig import Rig

pytestmark = pytest.mark.torch

SPEC = """
    kind: warmup
    name: t
    recorded: {card: NVIDIA H200}
    groups:
      counted: {kernel: "warmup_kernels:counted", axes: {out: fp32*, BLOCKS: 1, VALUE: [1, 2, 3, 4, 5, 6]}}
      fill: {kernel: "warmup_kernels:fill", seconds: 9, axes: {out: fp32*, size: i32, BLOCK: [16, 32]}}
"""
# Every process notes what it really compiles, and `fill` is slow.
START = """
    import json, os, sys, time
    import fake_launches, warmup_kernels
    from triton.compiler import ASTSource
    from launchspec_runtime.warmup import Model, policy

    make_ir = ASTSource.make_ir
    def noting(source, *args):
        with open("compiled", "a") as file:
            print(source.name, os.getpid(), file=file)
        time.sleep(float(os.environ.get("SLOW", 0)) * (source.name == "fill"))
        return make_ir(source, *args)
    ASTSource.make_ir = noting

    how = policy.Policy(processes=2, place=json.loads(os.environ.get("PLACE", "[0, 1]")))
    started = how.start(how.read(["generated/warmup/t.json"])[0].groups, Model())
"""


@pytest.fixture
def rig(project):
    pytest.importorskip("triton")
    project.generate(SPEC)
    return Rig(project)


def compiled(rig):
    return [line.split() for line in rig.project.read("compiled").splitlines()]


def test_a_launch_waits_for_its_kernel_and_loses_nothing_when_the_cache_folder_changes(rig):
    story = """
    os.environ["TRITON_CACHE_DIR"] = "elsewhere"
    warmup_kernels.fill[(1,)](fake_launches.Tensor(), 5, BLOCK=32)
    outcome = started.finish()
    hooks = warmup_kernels.fill.pre_run_hooks + warmup_kernels.counted.pre_run_hooks
    print(json.dumps([str(os.getpid()), fake_launches.launched, outcome.compiled, len(hooks)]))
    """
    pid, launched, count, hooks = rig.python(START + story, SLOW="1")
    assert (launched, count, hooks) == (["fill"], 8, 0)
    assert len(compiled(rig)) == 8
    assert pid not in {process for _, process in compiled(rig)}
    assert not (rig.project.root / "elsewhere").exists()


@pytest.mark.parametrize(("switch", "first"), [("", "fill"), ("0", "counted")])
def test_the_slowest_kernel_is_compiled_first(rig, switch, first):
    rig.python(START + "\n    print(started.finish().cases)", LAUNCHSPEC_SLOWEST_FIRST=switch)
    assert compiled(rig)[0][0] == first


def test_the_seconds_leave_out_what_the_caller_did_afterwards(rig):
    story = """
    batch = started._warmup._batch
    while not batch.idle_seconds():
        time.sleep(0.01)
    clock = time.perf_counter
    time.perf_counter = lambda: clock() + 10_000
    print(started.finish().seconds)
    """
    assert 0 < rig.python(START + story) < 5000


def test_workers_of_one_machine_compile_each_case_once_between_them(rig):
    script = rig.script(START + "\n    print(started.finish().cases)")[1]
    with ThreadPoolExecutor(3) as threads:
        done = list(threads.map(lambda rank: rig.command(script, PLACE=f"[{rank}, 3]", SLOW="2"), range(3)))
    assert [one.stdout for one in done] == ["8\n"] * 3
    assert len(compiled(rig)) == 8


@pytest.mark.parametrize(("card", "is_said"), [("NVIDIA H200", False), ("NVIDIA H100 80GB HBM3", True)])
def test_a_start_on_another_card_says_so(project, card, is_said):
    project.generate(SPEC)
    script = f"""if True:
        from launchspec_runtime.startup import recorded
        from launchspec_runtime.warmup.policy import Policy
        recorded.card = lambda: {card!r}
        Policy().read(["generated/warmup/t.json"])"""
    err = subprocess.run(
        [sys.executable, "-c", script], cwd=project.root, capture_output=True, text=True
    ).stderr
    assert (f"t was recorded on NVIDIA H200 and this is {card}" in err, bool(err)) == (is_said, is_said)


def test_each_worker_begins_with_a_share_of_its_own_and_has_every_job():
    jobs = [CompileJob(SimpleNamespace(src="x" * (n % 5)), {}, "", 9 * (n >= 16)) for n in range(20)]
    orders = [in_order(jobs, list(range(20)), rank, workers=4) for rank in range(4)]
    assert sorted(order[0] for order in orders) == [16, 17, 18, 19]
    assert sorted(job for order in orders for job in order[:5]) == list(range(20))
    assert all(sorted(order) == list(range(20)) for order in orders)


@pytest.mark.parametrize(
    ("words", "local", "engine", "place"),
    [
        ("", 1, None, (1, 2)),
        ("", 8, 3, (7, 16)),
        # For a dense model, vLLM resets the sizes in each engine.
        ("-dp 8", 1, 0, (1, 16)),
        ("--data_parallel_size=8 --data-parallel-size-local 4", 1, 2, (5, 8)),
        ("--data-parallel-size 8 --data-parallel-rank 5", 1, 0, (1, 2)),
    ],
)
def test_a_workers_place_counts_the_data_parallel_ranks(monkeypatch, words, local, engine, place):
    monkeypatch.setattr(sys, "argv", ["vllm", "serve", "m", *words.split()])
    parallel = SimpleNamespace(
        local_world_size=2, data_parallel_size_local=local, data_parallel_rank_local=engine
    )
    worker = SimpleNamespace(
        vllm_config=SimpleNamespace(parallel_config=parallel), local_rank=1 + 2 * (engine or 0)
    )
    assert place_of(worker) == place


def sampler(*batches):
    case = {"stride": "i32/16", "batch": "i32"}
    return [
        {"kernel": "m:k", "phase": "traffic", "case": case, "values": {"stride": 248320, "batch": batch}}
        for batch in batches
    ]


@pytest.mark.parametrize(
    ("events", "thorough", "switch", "also"),
    [
        (sampler(9, 12), False, "", {"batch": [1, "i32", "i32/16"]}),
        (sampler(9, 12, 13), True, "", {"batch": ["i32", "i32/16"]}),
        (sampler(9, 2), True, "", {"batch": [1, "i32", "i32/16"]}),
        (sampler(9), False, "", {"stride": [1, "i32", "i32/16"], "batch": [1, "i32", "i32/16"]}),
        (sampler(9, 13), True, "0", {"stride": [1, "i32", "i32/16"], "batch": [1, "i32", "i32/16"]}),
    ],
)
def test_guesses_that_no_call_can_make_are_dropped(monkeypatch, events, thorough, switch, also):
    monkeypatch.setenv("LAUNCHSPEC_FEWER_GUESSES", switch)
    (learned,) = learn(json.loads(json.dumps(events)), thorough=thorough)
    assert learned.also == also
