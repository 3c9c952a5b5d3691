"""The operators and filters of `$template`. Each refuses to build a value past the limits."""

from __future__ import annotations

import inspect
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

from launchspec.base.value_text import to_json, to_parts

MAX_TEXT = 128 * 1024
MAX_BITS = 128


class Refusal(Exception):
    """Why an expression has no value, and perhaps a hint."""


class Undefined(Refusal):
    """A name or a key that is not set, which `default` and `is defined` can catch."""


def text(value: Any) -> str:
    return str(value) if type(value) in (str, int) else "".join(map(str, to_parts(value)))


def _too_long() -> Refusal:
    return Refusal(f"it makes more than {MAX_TEXT >> 10} KiB of text")


def _fit(size: int) -> None:
    if size > MAX_TEXT:
        raise _too_long()


def concatenate(values: Iterable[Any], separator: str = "") -> str:
    pieces, size = [], 0
    for value in values:
        pieces.append(piece := value if type(value) is str else text(value))
        size += len(piece) + len(separator)
        if size > MAX_TEXT:
            raise _too_long()
    return separator.join(pieces)


def bounded_list(values: Iterable[Any]) -> list[Any]:
    items, size = [], 0
    for value in values:
        if isinstance(value, list | dict):
            raise Refusal("a list that a template builds holds only plain values")
        items.append(value)
        _fit(size := size + len(text(value)) + 3)
    return items


def number(value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise Refusal(f'"{text(value)[:40]}" is not a number', "convert text with | int, or join it with ~")
    if not (value.bit_length() <= MAX_BITS if isinstance(value, int) else math.isfinite(value)):
        raise Refusal(f"a number grows past {MAX_BITS} bits")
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
        raise Refusal(f"an exponent may be at most {MAX_BITS}")
    return base**exponent


def _replace(value: Any, old: Any, new: Any) -> str:
    whole, old, new = text(value), text(old), text(new)
    _fit(len(whole) + whole.count(old) * (len(new) - len(old)))
    return whole.replace(old, new)


def _round(value: Any, precision: Any = 0, method: Any = "common") -> Any:
    if type(precision) is not int:
        raise Refusal(
            f'round takes a number of digits first, not "{text(precision)[:40]}"',
            'write, for example, round(0, "ceil")',
        )
    digits = max(-MAX_BITS, min(precision, MAX_BITS))
    if method == "common":
        return round(number(value), digits)
    if method not in ("ceil", "floor"):
        raise Refusal(f'round has no method "{text(method)[:40]}"', "choose from: ceil, common, floor")
    return number(getattr(math, method)(number(value) * 10**digits) / 10**digits)


def _convert(kind: type, value: Any) -> Any:
    try:
        return number(kind(value))
    except (TypeError, ValueError):
        raise Refusal(f'"{text(value)[:40]}" is not {"a whole" if kind is int else "a"} number') from None


def _filled(items: Any) -> Any:
    if items in ("", []):
        raise Refusal("an empty value has no item to pick")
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

# `default` is the evaluator's own, since it must see a name that is undefined.
FILTERS: dict[str, Callable[..., Any]] = {
    "abs": lambda value: abs(number(value)),
    "first": lambda items: _filled(items)[0],
    "float": lambda value: _convert(float, value),
    "int": lambda value: _convert(int, value),
    "join": lambda items, separator="": concatenate(items, text(separator)),
    "last": lambda items: _filled(items)[-1],
    "length": lambda items: len(items),
    "lower": lambda value: text(value).lower(),
    "max": lambda items: max(_filled(items)),
    "min": lambda items: min(_filled(items)),
    "replace": _replace,
    "round": _round,
    "string": text,
    "tojson": lambda value: concatenate(map(str, to_json(value))),
    "trim": lambda value: text(value).strip(),
    "upper": lambda value: text(value).upper(),
}


def _parameters(name: str) -> list[inspect.Parameter]:
    return list(inspect.signature(FILTERS[name]).parameters.values())[1:]


def takes_arguments(name: str, given: int) -> bool:
    """Whether the filter takes that many arguments."""
    parameters = _parameters(name)
    return sum(one.default is one.empty for one in parameters) <= given <= len(parameters)


def usage(name: str) -> str:
    """The filter with all its arguments, as a template writes it."""
    names = ", ".join(one.name.upper() for one in _parameters(name))
    return f"{name}({names})" if names else f"{name} with none"
