import pytest

from launchspec.record.warmup import summarize_compiles
from launchspec_runtime.warmup.learning import learn

pytestmark = pytest.mark.torch

ANY = [1, "i32", "i32/16"]


def launch(constants=None, phase="traffic", **integers):
    forms = {name: 1 if n == 1 else "i32" if n % 16 else "i32/16" for name, n in integers.items()}
    case = (constants or {}) | forms
    return {"type": "launch", "kernel": "m:k", "case": case, "values": integers, "phase": phase, "pid": 1}


def also(events, limit=48):
    return [part.also for part in learn(events, limit)]


def test_few_integers_get_every_form_from_one_launch():
    assert also([launch(rows=300, stride=64)]) == [{"rows": ANY, "stride": ANY}]


def test_among_many_integers_only_those_that_followed_the_traffic_do():
    sites = [({"SITE": 0}, 64), ({"SITE": 1}, 100)]
    events = [
        launch(site, rows=rows, stride=stride, unit=1) for site, stride in sites for rows in (300, 1000)
    ]
    assert also(events) == [{"rows": ANY}]


def test_past_the_limit_a_common_factor_is_kept_and_then_only_what_was_seen():
    events = [launch(pairs=4 * n, padded=16 * n, unit=1) for n in (3, 5)]
    assert also(events) == [{"pairs": ANY, "padded": ANY}]
    assert also(events, limit=3) == [{"pairs": ["i32", "i32/16"]}]
    assert also(events, limit=0) == [{}]


def test_a_pointer_seen_both_ways_is_widened_only_where_it_is_a_pointer():
    cases = [{"p": "i32*", "B": 1}, {"p": "i32* offset", "B": 1}, {"p": "i64*", "B": 2}, {"p": None, "B": 3}]
    assert [(part.cases, part.also) for part in learn(map(launch, cases))] == [
        (cases[1::-1], {}),
        (cases[2:3], {"p": ["i64*", "i64* offset"]}),
        (cases[3:], {}),
    ]


def test_a_vast_product_is_not_built_and_replayed_cases_are_not_learned():
    events = [launch(**{f"n{index}": n for index in range(60)}) for n in (3, 5)]
    assert also(events) == [{}]
    assert learn([launch(phase="replay", n=3)]) == []


def test_a_late_compile_is_compared_with_the_nearest_warm_case_of_its_process():
    def compiled(case, phase, pid=1):
        return launch(case, phase) | {"compiled": True, "pid": pid}

    late = {"a": 1, "B": True, "options": {"num_warps": 8}}
    verdict = summarize_compiles(
        [
            compiled({"a": "i32", "B": 2}, "replay"),
            compiled({"a": 1, "B": 1, "options": {"num_warps": 4}}, "start"),
            compiled(late, "traffic"),
            compiled(late, "traffic", pid=2),
        ]
    )
    assert verdict[:3] == (1, 1, 1)
    assert list(map(str, verdict.late)) == [
        "m:k: B is true, not 1; num_warps is 8, not 4",
        "m:k: no case of this kernel was warmed",
    ]
