import json

import pytest

from warmup_rig import Rig

pytestmark = pytest.mark.torch

pytest.importorskip("triton")


def test_stand_ins_give_tritons_own_key_for_every_kind_of_argument(project):
    """Each launch goes through JSON and back; Triton says which specialization either would compile."""
    found = Rig(project).python("""
        import json
        import fake_launches, torch, triton, triton.language as tl
        from hypothesis import given, settings, strategies as st
        from triton.backends.compiler import GPUTarget
        from triton.tools.tensor_descriptor import TensorDescriptor
        from launchspec_runtime.warmup import arguments
        from warmup_kernels import Mode, Pair, anything, twice

        dtypes = [torch.bfloat16, torch.float32, torch.int64, torch.bool, torch.uint8, torch.float8_e4m3fn]
        tensors = st.sampled_from([torch.empty(64, dtype=d)[at:] for d in dtypes for at in (0, 1, 4, 16)])
        edges = [0, 1, -1, 16, -16, 17, 2**31 - 1, 2**31, 2**31 + 1, -2**31 - 16, 2**63, 2**63 + 1]
        integers = st.sampled_from(edges)
        plain = tensors | integers | st.floats() | st.booleans() | st.none()
        others = [tl.constexpr(3), twice, TensorDescriptor.from_tensor(torch.empty(64, 64), [16, 32])]
        variables = plain | st.tuples(plain, plain) | st.builds(Pair, tensors, integers)
        variables |= st.sampled_from(others)
        simple = st.sampled_from([1, True, 1.0, None, "i32", "bf16*", -1e999, Mode.DOUBLE, tl.bfloat16])
        constants = simple | st.tuples(simple, simple) | st.sampled_from([twice, tl.constexpr(2), Pair(1, 2)])
        options = st.permutations([("num_warps", 2), ("num_stages", 1), ("debug", True)]).map(dict)

        keys = []
        anything._do_compile = lambda key, *others: keys.append(key)

        @settings(max_examples=200, derandomize=True, deadline=None, database=None)
        @given(st.tuples(variables, variables, variables, integers, constants), options)
        def check(args, kwargs):
            described = json.loads(json.dumps(arguments.describe(anything, args, kwargs), allow_nan=False))
            for passed, named in (args, kwargs), ((), arguments.stand_ins(anything, described)):
                anything.device_caches[0][1].clear()
                anything.run(*passed, grid=None, warmup=True, **named)
            assert keys[-1] == keys[-2], described

        check()
        triton.runtime.driver.active._target = GPUTarget("hip", "gfx942", 64)
        anything.device_caches.clear()
        check()
        large = arguments.describe(anything, [torch.empty(2**31, dtype=torch.uint8, device="meta")], {})
        print(json.dumps([len(keys), large]))
    """)
    assert found == [800, {"plain": "u8* large"}]


@pytest.mark.parametrize("processes", [1, 3])
def test_each_failure_is_one_warning_and_the_other_cases_go_on(project, processes):
    project.generate("""
        kind: warmup
        name: t
        groups:
          odd-block: {kernel: warmup_kernels:fill, axes: {out: fp32*, size: i32, BLOCK: [3, 4]}}
          renamed: {kernel: warmup_kernels:fill, axes: {out: fp32*, length: [1, i32], BLOCK: 4}}
          misspelt: {kernel: warmup_kernels:fill, axes: {out: fp32*, size: int, BLOCK: 4}}
          no-module: {kernel: nowhere:fill}
          no-adapter: {kernel: other:other}
          guess: {kernel: warmup_kernels:needs_a_variable, axes: {out: fp32*, size: i32}, also: {size: 1}}
          repeat: {kernel: warmup_kernels:fill, axes: {BLOCK: 4, out: fp32*, size: i32}}
    """)
    # As a later compiler might write it: this one refuses an adapter that it does not know.
    table = project.read("generated/warmup/t.json").replace('"kernel": "other:other"', '"adapter": "other"')
    project.write("generated/warmup/t.json", table.encode())
    rig = Rig(project)
    outcome, misses, strict = rig.python(f"""
        import json
        import fake_launches
        from launchspec_runtime import warmup
        from warmup_kernels import fill

        outcome = warmup.run("generated/warmup/t.json", processes={processes})
        misses = fake_launches.count_compiles()
        fill[(1,)](fake_launches.Tensor(), 5, BLOCK=4)
        try:
            warmup.run("generated/warmup/t.json", strict=True, processes=1)
        except warmup.WarmupError as error:
            print(json.dumps([outcome[:3], misses, str(error)]))
    """)
    assert (outcome, misses) == ([3, 2, 0], [])
    warnings = [line.removeprefix("launchspec: warmup: ") for line in rig.err.splitlines()]
    assert strict == "; ".join(warnings)
    expected = [
        ("1 case of odd-block", "power of 2"),
        ("2 cases of renamed", "fill: the kernel has another signature (no parameter length, needs size)"),
        ("1 case of misspelt", '"int" is no argument type'),
        ("1 case of no-module", "cannot import nowhere"),
        ("1 case of no-adapter", 'there is no adapter "other"'),
    ]
    for warning, (start, cause) in zip(warnings, expected, strict=True):
        assert warning.startswith(start)
        assert cause in warning


def test_only_a_constant_that_is_never_read_shares_a_kernel(project):
    project.generate(
        "{kind: warmup, name: t, groups: {g: {kernel: 'warmup_kernels:counted',"
        " axes: {out: i32*, BLOCKS: [1, 2], VALUE: 7}}}}"
    )
    assert Rig(project).python("""
        import json
        import fake_launches
        from launchspec_runtime import warmup
        from warmup_kernels import counted

        compiled = warmup.run("generated/warmup/t.json").compiled
        misses, out = fake_launches.count_compiles(), fake_launches.Tensor("int32")
        first, same, other = (counted[(1,)](out, *constants) for constants in [(1, 7), (99, 7), (1, 8)])
        print(json.dumps([compiled, same is first, other is first, misses]))
    """) == [1, True, False, [["counted", False]]]


def test_a_table_calls_nothing_that_it_names(project):
    project.write(
        "trap.py",
        """
        def touch(*args, **kwargs):
            open("called", "w")

        class Thing:
            __init__ = __getattr__ = run = touch

        def __getattr__(name):
            if not name.startswith("__"):
                touch()
            raise AttributeError(name)
        """,
    )
    project.write("tool/__main__.py", "open('called', 'w')")
    named = ["trap:touch", "trap:Thing", "trap:lazy", "tool.__main__:x"]
    values = [
        value
        for name in named
        for value in ({"function": name}, {"enum": name, "member": "A"}, {"tuple": [], "type": name})
    ]
    groups = {name: {"kernel": name} for name in named}
    groups["values"] = {"kernel": "warmup_kernels:fill", "axes": {"out": "fp32*", "size": 1, "BLOCK": values}}
    project.generate(json.dumps({"kind": "warmup", "name": "t", "groups": groups}))
    assert Rig(project).python("""
        import json
        import fake_launches
        from launchspec_runtime import warmup

        outcome = warmup.run("generated/warmup/t.json")
        print(json.dumps([outcome.cases, sum(len(failure.cases) for failure in outcome.failures)]))
    """) == [0, 16]
    assert not (project.root / "called").exists()


def test_a_kernel_whose_files_are_gone_from_the_cache_is_compiled_again(project):
    project.generate(
        "{kind: warmup, name: t, groups: {g: {kernel: 'warmup_kernels:made', axes: {out: fp32*}}}}"
    )
    rig = Rig(project)
    script = """
        import fake_launches
        from launchspec_runtime import warmup
        print(warmup.run("generated/warmup/t.json", strict=True).compiled)
    """
    assert rig.python(script) == 1
    next(rig.cache.glob("*/inner.cubin")).unlink()
    assert rig.python(script) == 1
