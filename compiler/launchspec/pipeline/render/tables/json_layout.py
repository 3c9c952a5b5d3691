"""Lay JSON out with one item per line, so that a change reads well in a diff."""

from collections.abc import Iterable


def json_block(brackets: str, items: Iterable[str], depth: int) -> str:
    """Put encoded items between the two characters of `brackets`, which stand at this nesting depth."""
    indent = "  " * depth
    lines = ",\n".join(f"{indent}  {item}" for item in items)
    return f"{brackets[0]}\n{lines}\n{indent}{brackets[1]}" if lines else brackets
