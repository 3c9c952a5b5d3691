import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from launchspec.edit.warmup_spec import SpecFile, factor
from launchspec.record.warmup_tables import specified_tables
from launchspec_runtime.warmup.learning import identity

scalars = st.one_of(
    st.sampled_from(
        ["bf16*", "i32/16", "i32* offset", "null", "1e5", "no", "a: b", "a:b", "<<", 'a"b*', "", "#"]
    ),
    st.text(max_size=4),
    st.integers(-2, 2),
    st.floats(allow_nan=False, allow_infinity=False),
    st.booleans(),
    st.none(),
)
values = scalars | st.fixed_dictionaries({"tuple": st.lists(scalars, max_size=2)})
few = st.sampled_from([0, 1, True])
case_lists = st.lists(
    st.fixed_dictionaries({"a": few, "b": few}, optional={"null": values, "é" * 60: few}),
    min_size=1,
    max_size=8,
)


@settings(max_examples=60)
@given(cases=case_lists)
def test_a_written_spec_reads_back_as_exactly_its_cases(project, cases):
    path = project.root / "specs/t.yaml"
    path.unlink(missing_ok=True)
    SpecFile(path, "1.10", None, False).add([("a.b:c", cases, {})], {}, {})
    (group,) = specified_tables(str(path.parent))["1.10"][1].groups
    assert sorted(identity(case.parameters) for case in group.cases) == sorted(set(map(identity, cases)))


def test_a_full_product_becomes_axes():
    cases = [{"x": "bf16*", "n": n, "B": block} for n in (1, "i32") for block in (8, 16)]
    assert factor(cases) == ({"x": "bf16*", "n": [1, "i32"], "B": [8, 16]}, [])


def test_adding_keeps_every_line_and_the_line_ends(project):
    old = "kind: warmup\nname: t\ngroups:  # ours\n    # why\n    c: {kernel: 'a:c'}\n---\n{kind: base}\n"
    path = project.write("specs/t.yaml", old.replace("\n", "\r\n").encode())
    document, _ = specified_tables(str(path.parent))["t"]
    SpecFile(path, "t", document, False).add([("a:c", [{"k": "i32"}], {"k": [1]})], {}, {})
    added = "    c-2:\n      kernel: a:c\n      axes: {k: i32}\n      also: {k: [1]}\n\n"
    assert project.read("specs/t.yaml") == old.replace("    # why", added + "    # why").replace("\n", "\r\n")


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be"])
def test_adding_keeps_the_encoding_and_mixed_line_ends(project, codec):
    head, tail = "\ufeffkind: warmup\r\nname: t\n# é\u2028\ngroups:\n", "  g: {kernel: 'a:c'}"
    path = project.write("specs/t.yaml", (head + tail).encode(codec))
    document, _ = specified_tables(str(path.parent))["t"]
    SpecFile(path, "t", document, False).add([("a:c", [{}], {})], {}, {})
    assert path.read_bytes() == f"{head}  c:\r\n    kernel: a:c\r\n\r\n{tail}".encode(codec)
