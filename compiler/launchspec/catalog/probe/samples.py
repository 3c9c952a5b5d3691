"""Try vLLM's converters on sample values, and turn the results into facts."""

import enum
import math
from collections.abc import Callable, Iterable
from typing import Any

Facts = dict[str, Any]
REFUSED = object()


def attempt(convert: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return convert(*arguments)
    except Exception:
        return REFUSED


def folding(accepts: Callable[[str], bool], choices: Iterable[Any]) -> Facts:
    """Find out whether the choices are also accepted in another case, or with dashes."""
    words = [choice for choice in choices if isinstance(choice, str) and choice.swapcase() != choice]
    if not words or not all(accepts(word.swapcase()) for word in words):
        return {}
    dashed = [word.replace("_", "-") for word in words if "_" in word]
    return {"fold": "case-and-dashes" if dashed and all(map(accepts, dashed)) else "case"}


def default_of(value: Any) -> Facts:
    """Return the default as a fact, if it is plain data. None counts as no default."""
    plain = _plain(value)
    return {} if plain is None or plain is REFUSED else {"default": plain}


def _plain(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        by_value = isinstance(value.value, int) or value.value == value.name.lower()
        return value.value if by_value else value.name
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple | set | frozenset):
        items = [_plain(item) for item in value]
        if any(item is REFUSED for item in items):
            return REFUSED
        return items if isinstance(value, list | tuple) else sorted(items, key=str)
    if isinstance(value, dict):
        entries = {str(key): _plain(item) for key, item in value.items()}
        return REFUSED if any(item is REFUSED for item in entries.values()) else entries
    return REFUSED
