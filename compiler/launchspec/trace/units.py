"""Parse and format sizes, speeds and hit rates."""

import re
from fractions import Fraction

from launchspec.base.rules import Rule

_BYTES = {"b": 1} | {
    f"{prefix}{kind}b": base ** (power + 1)
    for power, prefix in enumerate("kmgt")
    for kind, base in (("", 1000), ("i", 1024))
}
MAX_EXPERT_BYTES = 1 << 34
_LARGEST = 1 << 56


def _number_and_unit(text: str) -> tuple[Fraction | None, str]:
    match = re.fullmatch(r"\s*([0-9]{1,18}(?:\.[0-9]{0,18})?|\.[0-9]{1,18})\s*([A-Za-z%/]*)\s*", text)
    return (Fraction(match[1]), match[2]) if match else (None, "")


def parse_bytes(text: str, option: str) -> int:
    number, unit = _number_and_unit(text)
    if number is None or (unit or "b").lower() not in _BYTES:
        raise Rule.USAGE.error(
            f"{option} {text!r} is not a size", hint="write it like 9437184, 9MiB or 1.5GB"
        )
    size = int(number * _BYTES[(unit or "b").lower()])
    if not 0 < size <= MAX_EXPERT_BYTES:
        raise Rule.USAGE.error(f"{option} {text!r} must be between 1 byte and 16 GiB")
    return size


def parse_bandwidth(text: str) -> float:
    """Parse a speed in bytes a second. Refuse units such as Gb, which may mean bits."""
    number, unit = _number_and_unit(text)
    size = unit.removesuffix("/s")
    if not number or size.lower() not in _BYTES or (size.endswith("b") and not size.islower()):
        raise Rule.USAGE.error(
            f"--bandwidth {text!r} is not a speed in bytes a second",
            hint="write it like 25GB/s; divide a figure in bits by 8",
        )
    return float(number * _BYTES[size.lower()])


def parse_rate(text: str) -> Fraction:
    number, unit = _number_and_unit(text)
    rate = None if number is None or unit not in ("", "%") else number / (100 if unit else 1)
    if rate is None or not 0 < rate <= 1:
        raise Rule.USAGE.error(f"--target {text!r} is not a hit rate", hint="write it like 90% or 0.9")
    return rate


def parse_budget(text: str, layer_sizes: list[int], experts: int, in_bytes: bool) -> int:
    """Convert bytes, a share of all experts, or a number of experts to the unit of `layer_sizes`."""
    number, unit = _number_and_unit(text)
    unit = unit.lower()
    if number is None or unit not in (*_BYTES, "%", "experts"):
        raise Rule.USAGE.error(
            f"--budget {text!r} is not a size", hint="write it like 4000MiB, 25% or 512experts"
        )
    if unit == "%":
        scale = Fraction(sum(layer_sizes) * experts, 100)
    elif unit == "experts":
        if len(set(layer_sizes)) > 1:
            raise Rule.USAGE.error(
                "this model's experts differ in size", hint="give --budget in bytes or percent"
            )
        scale = Fraction(layer_sizes[0])
    elif in_bytes:
        scale = Fraction(_BYTES[unit])
    else:
        raise Rule.USAGE.error(
            "the trace does not say how large an expert is",
            hint="pass --expert-bytes, or give the budget like 25% or 512experts",
        )
    return min(int(number * scale), _LARGEST)


def format_bytes(size: float) -> str:
    for unit, scale in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if size >= scale:
            return f"{size / scale:.{2 if size < 100 * scale else 0}f} {unit}"
    return f"{size:.0f} B"


def format_rate(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.2%}"
