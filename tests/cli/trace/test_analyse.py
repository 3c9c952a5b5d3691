import itertools
import json
import subprocess
import sys

import numpy as np
import pytest

from trace_models import random_routes, save_trace

MIB = 2**20


@pytest.fixture
def trace(project):
    """Layer 1 always takes experts 0 and 1; layer 2 goes round all eight. Layer 0 is dense."""
    routes = np.array([[[0, 1], [2 * row % 8, 2 * row % 8 + 1]] for row in range(41)], np.int16)
    model = {"layers": 3, "moe_layers": [1, 2], "expert_bytes": [MIB, MIB]}
    return save_trace(project.root / "t", [("a", 1, routes), ("b", 1, routes)], model=model)


def size(project, *options):
    result = project.run("trace", "size", *options, "--format", "json")
    assert result.code == 0, result.err
    return result.json


def test_the_engines_hit_rate_unrounded(project, shared_data):
    answer = size(
        project, shared_data / "trace/bmoe-qwen.route.csv", "--policy", "lru", "--budget", "4000MiB"
    )
    assert (answer["hit_rate"], answer["decode_hit_rate"]) == (29597 / 39526, 29597 / 36864)
    assert answer["split"]["size"] <= 4000 * MIB
    assert answer["split"]["decode_hit_rate"] > answer["even_split"]["decode_hit_rate"]


def test_a_budget_gives_memory_traffic_and_time(project, trace):
    answer = size(project, trace, "--budget", "6MiB", "--bandwidth", "1GiB/s")
    assert (answer["gib"], answer["decode_hit_rate"], answer["moved_per_token"]) == (6 / 1024, 0.5, 2 * MIB)
    assert answer["transfer_ms_per_token"] == pytest.approx(2000 / 1024)
    # More slots would earn nothing until layer 2 has all eight, so they are not spent.
    assert answer["split"]["slots"] == [2, 2]
    assert size(project, trace, "--budget", "12MiB", "--expert-bytes", "2MiB")["decode_hit_rate"] == 0.5


@pytest.mark.parametrize("policy", ["lru", "lfu", "static", "seeded", "belady"])
def test_a_target_gets_the_smallest_cache_that_reaches_it(project, policy):
    save_trace(project.root / "r", [("a", 9, random_routes(60, seed=seed)) for seed in range(3)])
    answer = size(project, "r", "--policy", policy, "--target", "80%")
    assert min(answer["decode_hit_rate"], answer["split"]["decode_hit_rate"]) >= 0.8
    assert (
        size(project, "r", "--policy", policy, "--budget", f"{answer['size'] - 1}experts")["decode_hit_rate"]
        < 0.8
    )
    smaller = size(project, "r", "--policy", policy, "--budget", f"{answer['split']['size'] - 1}experts")
    assert smaller["split"]["decode_hit_rate"] < 0.8


def test_the_split_is_an_overlay_that_the_compiler_accepts(project, trace):
    answer = size(project, trace, "--target", "90%", "--overlay", "specs/cache.yaml")
    assert answer["split"]["slots"] == [2, 8]
    project.generate(
        "{kind: launch, name: served, overlays: [cache], "
        "env: {MINE: {$template: '{{ env.EXPERT_CACHE_SLOTS }}'}}}"
    )
    script = '. generated/launch/served.env; echo "$MINE $EXPERT_CACHE_BYTES $EXPERT_CACHE_PINNED"'
    assert subprocess.check_output(["bash", "-c", script], cwd=project.root, text=True) == "0,2,8 10485760 \n"

    size(project, trace, "--policy", "static", "--budget", "4MiB", "--overlay", "specs/cache.yaml")
    assert project.run("generate").code == 0
    assert subprocess.check_output(["bash", "-c", script], cwd=project.root, text=True).endswith(
        " [[],[0,1],[]]\n"
    )


def test_curves_cover_each_policy_shared_split_and_by_layer(project, trace):
    result = size(project, trace)
    assert list(result["curves"]) == ["lru", "lfu", "static", "seeded", "belady"]
    lru = result["curves"]["lru"]
    assert lru["layers"][0][2] == 1
    assert lru["layers"][1][7] < 0.5 < lru["layers"][1][8]
    for budget, point in zip(result["budgets"], lru["shared"], strict=True):
        assert lru["every_size"]["hits"][budget // MIB] == point["hits"]
    assert [point is None for point in lru["split"]] == [budget < 4 * MIB for budget in result["budgets"]]
    assert "16.00 MiB   100.0%   98.1%" in project.run("trace", "size", trace).out


def test_a_trace_of_prefill_alone(project):
    save_trace(project.root / "p", [("a", 9, random_routes(9, seed=seed)) for seed in range(3)])
    answer = size(project, "p", "--budget", "100%", "--expert-bytes", "1MiB", "--bandwidth", "1GB/s")
    assert answer["decode_hit_rate"] is answer["transfer_ms_per_token"] is None
    assert "sizes are chosen for prefill" in project.run("trace", "size", "p", "--target", "0.3").out
    assert project.run("trace", "report", "p").code == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "100%"], "first loads still leave 98.12%"),
        (
            ["--budget", "3MiB", "--overlay", "c.yaml"],
            "the experts of one step need 4.00 MiB",
        ),
        (["--overlay", "c.yaml"], "--overlay needs --budget or --target"),
        (
            ["--budget", "9MiB", "--overlay", "mine.yaml"],
            "mine.yaml exists, and this command did not write it",
        ),
        (["--budget", "9MiB", "--overlay", "a b.yaml"], "cannot be a"),
        (["--budget", "9MiB", "--target", "0.5"], "not allowed with"),
        (["--experts", "9"], "has 8 experts, not 9"),
    ],
)
def test_refusals(project, trace, options, message):
    project.write("mine.yaml", "kind: base")
    result = project.run("trace", "size", trace, *options)
    assert (result.code, message in result.err) == (2, True), result.err
    assert project.read("mine.yaml") == "kind: base"


def test_bytes_are_never_made_up(project):
    save_trace(project.root / "r", [("a", 2, random_routes(9))])
    for options in ("--budget", "1GiB"), ("--bandwidth", "1GB/s"):
        assert "does not say how large an expert is" in project.run("trace", "size", "r", *options).err


def test_a_report_as_json_needs_no_torch_and_writes_nothing(project, trace):
    script = (
        "import sys; sys.modules.update(torch=None, numba=None, transformers=None, vllm=None)\n"
        "from launchspec.cli.main import run; run()"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script, "trace", "report", trace, "--format", "json"]
    )
    assert json.loads(output)["phases"]["decode"]["per_layer"][0]["hottest_counts"][:3] == [80, 80, 0]
    assert not (trace / "report.html").exists()


def test_a_stored_capture_still_reads_and_gives_its_own_statistics(project, repo):
    folder = repo / "docs/granite-trace"
    report = project.run("trace", "report", folder, "--format", "json").json
    assert report == json.loads((folder / "report.json").read_text()) | {"notes": []}


def test_belady_bounds_every_policy_on_a_real_capture(project, repo):
    curves = size(project, repo / "docs/granite-trace")["curves"]
    bound = [point["decode_hit_rate"] for point in curves["belady"]["shared"]]
    for name, scope in itertools.product(curves, ("shared", "split")):
        rates = [point["decode_hit_rate"] if point else 0 for point in curves[name][scope]]
        # Seeding loads ahead, which wins a few hits even in a cache too small for a step.
        assert max(np.subtract(rates, bound)) <= (0.001 if name == "seeded" else 0), (name, scope)


def test_a_report_says_that_it_wrote_into_the_capture(project, trace):
    before = set(trace.iterdir())
    assert project.run("trace", "report", "t").out.endswith("\nWrote t/report.html\n")
    assert set(trace.iterdir()) - before == {trace / "report.html"}


@pytest.mark.parametrize(
    ("fill", "note"),
    [
        (lambda routes: routes[30:], None),
        (lambda routes: 0, "60 of 120 (token, layer) cells are unfilled"),
        (lambda routes: routes[29], "30 of 60 rows repeat the one before"),
    ],
)
def test_size_says_when_routes_cannot_be_real(project, fill, note):
    routes = random_routes(60, seed=1)[:, :2]
    routes[30:] = fill(routes)
    np.savez(project.root / "r.npz", row_1=routes)
    notes = [
        text for text in size(project, "r.npz", "--experts", 8, "--budget", "50%")["notes"] if " of " in text
    ]
    assert [text[: len(note)] for text in notes] == ([note] if note else [])
