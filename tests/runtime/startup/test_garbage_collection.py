"""The garbage collector while the server imports."""

import pytest

from warmup_rig import Rig

pytestmark = pytest.mark.torch

SCRIPT = """
    import gc, json
    from launchspec_runtime.startup import garbage_collection

    def collections():
        return sum(generation["collections"] for generation in gc.get_stats())

    def collects():
        before, kept = collections(), [[] for _ in range(50_000)]
        return collections() > before

    gc.set_threshold(900, 11, 12)
    garbage_collection.pause_for_imports()
    during = collects()
    %s
    print(json.dumps([during, collects(), gc.get_threshold(), gc.get_freeze_count() > 1000, gc.callbacks]))
"""


@pytest.mark.parametrize(("end", "frozen"), [("import vllm.engine.arg_utils", True), ("gc.collect()", False)])
def test_collections_resume_after_the_imports_or_by_themselves(project, end, frozen):
    project.write("vllm/__init__.py", "")
    project.write("vllm/engine/arg_utils.py", "")
    assert Rig(project).python(SCRIPT % end) == [False, True, [900, 11, 12], frozen, []]
