"""The operators and filters of `$template`. Each refuses to build a value that exceeds the size limits."""

from __future__ import annotations

import inspect
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

from launchspec.base.value_text import as_text, to_json

MAX_TEXT = 128 * 1024
MAX_BITS = 128
_TOO_LONG = f"it makes more than {MAX_TEXT >> 10} KiB of text"


class TemplateError(Exception):
    """An expression cannot be evaluated. The arguments are the reason and an optional hint."""


class UndefinedError(TemplateError):
    """A name or a key that is not set, which `default` and `is defined` can catch."""


def _check_length(size: int) -> None:
    if size > MAX_TEXT:
        raise TemplateError(_TOO_LONG)


def concatenate(values: Iterable[Any], separator: str = "") -> str:
    pieces, size = [], 0
    for value in values:
        pieces.append(piece := value if type(value) is str else as_text(value))
        size += len(piece) + len(separator)
        if size > MAX_TEXT:
            raise TemplateError(_TOO_LONG)
    return separator.join(pieces)


def bounded_list(values: Iterable[Any]) -> list[Any]:
    items, size = [], 0
    for value in values:
        if isinstance(value, list | dict):
            raise TemplateError("a list that a template builds holds only plain values")
        items.append(value)
        _check_length(size := size + len(as_text(value)) + 3)
    return items


def number(value: Any) -> Any:
    """Return the value if it is a number within the limits, and raise otherwise."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TemplateError(
            f'"{as_text(value)[:40]}" is not a number', "convert text with | int, or join it with ~"
        )
    if not (value.bit_length() <= MAX_BITS if isinstance(value, int) else math.isfinite(value)):
        raise TemplateError(f"a number grows past {MAX_BITS} bits")
    return value


def _arithmetic(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda left, right: number(function(number(left), number(right)))


def _add(left: Any, right: Any) -> Any:
    if isinstance(left, str) and isinstance(right, str):
        return concatenate((left, right))
    if isinstance(left, list) and isinstance(right, list):
        return bounded_list([*left, *right])
    return number(number(left) + number(right))


def _power(base: Any, exponent: Any) -> Any:
    if abs(exponent) > MAX_BITS:
        raise TemplateError(f"an exponent may be at most {MAX_BITS}")
    return base**exponent


def _replace(value: Any, old: Any, new: Any) -> str:
    whole, old, new = as_text(value), as_text(old), as_text(new)
    _check_length(len(whole) + whole.count(old) * (len(new) - len(old)))
    return whole.replace(old, new)


def _round(value: Any, precision: Any = 0, method: Any = "common") -> Any:
    if type(precision) is not int:
        raise TemplateError(
            f'round takes a number of digits first, not "{as_text(precision)[:40]}"',
            'write, for example, round(0, "ceil")',
        )
    digits = max(-MAX_BITS, min(precision, MAX_BITS))
    if method == "common":
        return round(number(value), digits)
    if method not in ("ceil", "floor"):
        raise TemplateError(
            f'round has no method "{as_text(method)[:40]}"', "choose from: ceil, common, floor"
        )
    return number(getattr(math, method)(number(value) * 10**digits) / 10**digits)


def _convert(kind: type, value: Any) -> Any:
    try:
        return number(kind(value))
    except (TypeError, ValueError):
        raise TemplateError(
            f'"{as_text(value)[:40]}" is not {"a whole" if kind is int else "a"} number'
        ) from None


def _non_empty(items: Any) -> Any:
    if items in ("", []):
        raise TemplateError("an empty value has no item to pick")
    return items


OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": _add,
    "-": _arithmetic(operator.sub),
    "*": _arithmetic(operator.mul),
    "/": _arithmetic(operator.truediv),
    "//": _arithmetic(operator.floordiv),
    "%": _arithmetic(operator.mod),
    "**": _arithmetic(_power),
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "lteq": operator.le,
    "gt": operator.gt,
    "gteq": operator.ge,
    "in": lambda item, within: item in within,
    "notin": lambda item, within: item not in within,
}

# `default` is implemented in the evaluator, since it must catch an undefined name.
FILTERS: dict[str, Callable[..., Any]] = {
    "abs": lambda value: abs(number(value)),
    "first": lambda items: _non_empty(items)[0],
    "float": lambda value: _convert(float, value),
    "int": lambda value: _convert(int, value),
    "join": lambda items, separator="": concatenate(items, as_text(separator)),
    "last": lambda items: _non_empty(items)[-1],
    "length": lambda items: len(items),
    "lower": lambda value: as_text(value).lower(),
    "max": lambda items: max(_non_empty(items)),
    "min": lambda items: min(_non_empty(items)),
    "replace": _replace,
    "round": _round,
    "string": as_text,
    "tojson": lambda value: concatenate(map(str, to_json(value))),
    "trim": lambda value: as_text(value).strip(),
    "upper": lambda value: as_text(value).upper(),
}


def hint_on_arguments(name: str, given: int) -> str:
    """Return how to call the filter, or "" if it accepts that many arguments."""
    parameters = list(inspect.signature(FILTERS[name]).parameters.values())[1:]
    if sum(parameter.default is parameter.empty for parameter in parameters) <= given <= len(parameters):
        return ""
    names = ", ".join(parameter.name.upper() for parameter in parameters)
    return f"write {name}({names})" if names else f"write {name} with none"
