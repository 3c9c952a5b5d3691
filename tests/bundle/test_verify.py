import pytest

from launchspec.bundle.verify import mismatches

LAUNCHES = {"a": {"vllm": "0.25.0"}, "b": {"vllm": "0.25.0"}, "unpinned": {"vllm": None}}


@pytest.mark.parametrize("installed", ["0.25.0", "0.25.0+cu128", "0.25.0.post1+rocm7"])
def test_a_builds_label_does_not_matter(installed):
    assert list(mismatches(LAUNCHES, {"vllm": installed})) == []


@pytest.mark.parametrize("installed", ["0.25.1", "0.25.0rc1", None])
def test_another_release_is_reported_once(installed):
    (finding,) = mismatches(LAUNCHES, {"vllm": installed})
    assert finding.reason == f"a and 1 more need vLLM 0.25.0, and this host has {installed or 'none'}"
