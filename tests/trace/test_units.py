from fractions import Fraction

import pytest

from launchspec.base.problems import SpecError
from launchspec.trace import units

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("text", "budget"),
    [("4000MiB", 4000 * 2**20), ("1.5 gb", 15 * 10**8), ("25%", 160), ("3experts", 30), ("0B", 0)],
)
def test_budgets(text, budget):
    assert units.parse_budget(text, [10, 10], 32, in_bytes=True) == budget


@pytest.mark.parametrize("text", ["4000", "4G", "-1GiB", "1,5GiB", "nanGiB", "", "9" * 5000 + "B"])
def test_a_budget_is_never_guessed(text):
    with pytest.raises(SpecError, match="is not a size"):
        units.parse_budget(text, [10], 32, in_bytes=True)


def test_rates_are_exact_and_bounded():
    assert units.parse_rate("90%") == units.parse_rate("0.9") == Fraction(9, 10)
    for text in "90", "0", "101%", "1GiB":
        with pytest.raises(SpecError, match="is not a hit rate"):
            units.parse_rate(text)


def test_bits_are_not_taken_for_bytes():
    assert units.parse_bandwidth("25GB/s") == 25e9
    assert units.parse_bandwidth("2GiB/s") == 2**31
    for text in "100Gb/s", "100Gbps", "25", "0GB/s":
        with pytest.raises(SpecError, match="bytes a second"):
            units.parse_bandwidth(text)
