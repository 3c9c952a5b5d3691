"""A jsonschema validator that matches patterns as editors do, and does not accept 1.0 as an integer."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators


@cache
def searcher(pattern: str) -> Callable[[str], object]:
    """Compile a schema's pattern so that `$` matches only at the very end, not before a final newline."""
    return re.compile(re.sub(r"(?<!\\)\$\Z", r"\\Z", pattern)).search


def _pattern(_validator: Any, pattern: str, value: Any, _schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not searcher(pattern)(value):
        yield ValidationError(f"does not match {pattern}")


Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator,
    {"pattern": _pattern},
    # The standard counts 1.0 as an integer.
    type_checker=Draft202012Validator.TYPE_CHECKER.redefine("integer", lambda _, value: type(value) is int),
)
