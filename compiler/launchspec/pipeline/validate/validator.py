"""jsonschema's validator, made to agree with editors on patterns and to be strict about whole numbers."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators


@cache
def searcher(pattern: str) -> Callable[[str], object]:
    """A search for a schema's pattern, whose `$` ends the text. Python's would allow a newline after it."""
    return re.compile(re.sub(r"(?<!\\)\$\Z", r"\\Z", pattern)).search


def _pattern(_validator: Any, pattern: str, value: Any, _schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not searcher(pattern)(value):
        yield ValidationError(f"does not match {pattern}")


Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator,
    {"pattern": _pattern},
    # For the standard, 1.0 is an integer.
    type_checker=Draft202012Validator.TYPE_CHECKER.redefine("integer", lambda _, value: type(value) is int),
)
