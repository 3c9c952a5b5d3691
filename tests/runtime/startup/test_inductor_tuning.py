"""Inductor's choices are kept, with its own autotuner."""

import pytest

from warmup_rig import Rig

pytestmark = pytest.mark.torch

pytest.importorskip("torch")
pytest.importorskip("triton")

TUNE = """
    import json, pathlib, types
    import triton
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner
    from launchspec_runtime.startup import inductor_tuning

    class Launcher:
        def __init__(self, block):
            self.block, self.config = block, triton.Config({"R0_BLOCK": block})

    def tune(filename, times):
        '''The block that wins, and how many were timed.'''
        tuner, timed = object.__new__(CachingAutotuner), []
        vars(tuner).update(
            filename=filename, launchers=list(map(Launcher, times)), inductor_meta={}, compile_id=None,
            is_backward=False, reset_to_zero_arg_names=[], mutated_arg_names=[],
            coordesc_tuner=types.SimpleNamespace(cache_benchmark_result=lambda *_: None),
            bench=lambda launcher: timed.append(launcher) or times[launcher.block],
        )
        timings = tuner.benchmark_all_configs()
        return min(timings, key=timings.get).block, len(timed)

    inductor_tuning.cache_choices_in("kept")
    found = {
        "first": tune("/old/ab/cabc.py", {512: 2.0, 1024: 1.0}),
        "moved": tune("/new/ab/cabc.py", {512: 1.0, 1024: 2.0}),
        "other kernel": tune("/new/ab/cabd.py", {512: 1.0, 1024: 2.0}),
        "other offers": tune("/new/ab/cabc.py", {256: 1.0, 512: 2.0}),
        "both again": [tune("cabc.py", {256: 1.0, 1024: 2.0}), tune("cabc.py", {256: 2.0, 512: 1.0})],
        "no file": [tune(None, {512: 1.0, 1024: 2.0}) for _ in "12"],
    }
    pathlib.Path("kept/inductor/choices/cabd").write_bytes(b"\\xff")
    found["damaged"] = tune("cabd.py", {512: 2.0, 1024: 1.0})
    pathlib.Path("kept/inductor/choices/cabe").mkdir()
    found["unwritable"] = tune("cabe.py", {512: 2.0, 1024: 1.0})
    print(json.dumps(found))
"""


def test_a_kernel_is_timed_once_and_again_only_where_its_choice_is_of_no_use(project):
    assert Rig(project).python(TUNE) == {
        "first": [1024, 2],
        "moved": [1024, 0],
        "other kernel": [512, 2],
        "other offers": [256, 2],
        "both again": [[1024, 0], [256, 0]],
        "no file": [[512, 2], [512, 2]],
        "damaged": [1024, 2],
        "unwritable": [1024, 2],
    }


@pytest.mark.gpu
def test_a_second_process_times_nothing_and_computes_the_same_bits(project):
    script = """
        import json, os, torch
        from torch._inductor.runtime.triton_heuristics import CachingAutotuner
        from launchspec_runtime.startup import inductor_tuning

        torch._inductor.config.autotune_local_cache = False
        torch._inductor.config.max_autotune_pointwise = True  # or this reduction has one config
        torch._inductor.config.compile_threads = 1
        timed, bench = [], CachingAutotuner.bench
        CachingAutotuner.bench = lambda *args, **kwargs: timed.append(1) or bench(*args, **kwargs)
        inductor_tuning.cache_choices_in("kept")
        torch.manual_seed(0)
        sums = torch.compile(lambda x: x.exp().sum(0))(torch.randn(300, 4096, device="cuda"))
        print(json.dumps([len(timed), sums.tolist()]))
    """
    rig, folder = Rig(project), str(project.root / "inductor")
    (timed, sums), second = (rig.python(script, TORCHINDUCTOR_CACHE_DIR=folder) for _ in "12")
    assert timed > 1
    assert second == [0, sums]
