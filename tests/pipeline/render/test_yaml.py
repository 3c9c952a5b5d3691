from hypothesis import given
from hypothesis import strategies as st

from launch_samples import AWKWARD, LINE_BREAKS, texts
from launchspec.base.yaml_tree import Real
from launchspec.pipeline.render.quoting.yaml import Block, _dump, to_yaml

TEXT = texts([*AWKWARD, *LINE_BREAKS, "name", "a/b.c-d", "a:", "--flag", "On", "x" * 70])
SCALAR = TEXT | st.sampled_from([0, -1, True, False, None, 0.5, Real("1.10"), Block("a\nb\n")])
KEY = st.sampled_from(["name", "a/b", "no", "1", "a b"]) | TEXT
DATA = st.recursive(
    SCALAR, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEY, inner, max_size=3)
)


@given(st.dictionaries(KEY, DATA, max_size=3))
def test_our_layout_is_pyyamls(document):
    assert to_yaml(document) == _dump(document)
