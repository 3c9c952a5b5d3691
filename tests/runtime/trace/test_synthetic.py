import pytest

from launchspec_runtime.trace.prefixes import common_prefix
from launchspec_runtime.trace.synthetic import synthetic_text

pytestmark = pytest.mark.torch


def words(text):
    return len(text.split())


@pytest.mark.parametrize(("tokens", "count"), [(8000, words), (24000, words), (8000, len)])
def test_the_length_is_within_two_percent(tokens, count):
    assert count(synthetic_text("5", tokens, count)) == pytest.approx(tokens, rel=0.02)


def test_long_prompts_share_no_prefix_and_do_not_repeat_themselves():
    first, second = (synthetic_text(name, 8000, words).split() for name in "56")
    assert common_prefix(first, second) == 0
    blocks = [tuple(text[at : at + 16]) for text in (first, second) for at in range(0, len(text) - 16, 16)]
    assert len(set(blocks)) == len(blocks)
    assert synthetic_text("5", 8000, words).split() == first
