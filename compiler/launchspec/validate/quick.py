"""A yes-or-no pass over a JSON Schema.

Importing and running jsonschema would be most of a small run's time, so it is called only to explain a
document that fails here. A keyword that this module lacks also sends the document there.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from launchspec.validate.schema import Schema

Test = Callable[[Any], bool]

IS_TYPE: dict[str, Test] = {
    "object": lambda value: isinstance(value, dict),
    "array": lambda value: isinstance(value, list),
    "string": lambda value: isinstance(value, str),
    "boolean": lambda value: isinstance(value, bool),
    "null": lambda value: value is None,
    # Stricter than the standard, for which 1.0 is an integer.
    "integer": lambda value: type(value) is int,
    "number": lambda value: isinstance(value, int | float) and not isinstance(value, bool),
}
_BOUNDS = {
    "minimum": ("number", operator.ge),
    "maximum": ("number", operator.le),
    "exclusiveMinimum": ("number", operator.gt),
    "exclusiveMaximum": ("number", operator.lt),
    "minLength": ("string", operator.ge),
    "maxLength": ("string", operator.le),
    "minItems": ("array", operator.ge),
    "maxItems": ("array", operator.le),
    "minProperties": ("object", operator.ge),
    "maxProperties": ("object", operator.le),
}
_ANNOTATIONS = {"$schema", "$id", "$defs", "$comment", "title", "description", "default", "examples"}
_COMPANIONS = {"then", "else", "properties", "patternProperties", "additionalProperties"}


class _Unsupported(Exception):
    pass


@cache
def searcher(pattern: str) -> Callable[[str], object]:
    """JSON Schema's `$` ends the text, while Python's would allow a newline after it."""
    return re.compile(re.sub(r"(?<!\\)\$\Z", r"\\Z", pattern)).search


def _identity(value: Any) -> Any:
    """Equal for equal JSON values: true is not 1."""
    if isinstance(value, dict):
        return frozenset((key, _identity(item)) for key, item in value.items())
    if isinstance(value, list):
        return ("array", *map(_identity, value))
    return ("boolean", value) if isinstance(value, bool) else value


def _both(first: Test, second: Test) -> Test:
    return lambda value: first(value) and second(value)


def _either(first: Test, second: Test) -> Test:
    return lambda value: first(value) or second(value)


def _join(combine: Callable[[Test, Test], Test], tests: list[Test]) -> Test:
    return combine(tests[0], _join(combine, tests[1:])) if len(tests) > 1 else tests[0]


class Acceptor:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self._tests: dict[int, Test] = {}

    def accepts(self, value: Any) -> bool:
        try:
            return self._test(self._root)(value)
        except _Unsupported:
            return False

    def _test(self, schema: Schema | bool) -> Test:
        """Built on first use, since a run meets only a small part of a schema."""
        test = self._tests.get(id(schema))
        if test is None:
            test = self._tests[id(schema)] = self._build(schema)
        return test

    def _build(self, schema: Schema | bool) -> Test:
        if isinstance(schema, bool):
            return lambda _: schema
        tests = [
            self._keyword(word, argument, schema)
            for word, argument in schema.items()
            if word not in _ANNOTATIONS and word not in _COMPANIONS and not word.startswith("x-")
        ]
        if schema.keys() & {"properties", "patternProperties", "additionalProperties"}:
            tests.append(self._members(schema))
        return _join(_both, tests) if tests else lambda _: True

    def _members(self, schema: Schema) -> Test:
        named = schema.get("properties", {})
        patterns = [
            (searcher(pattern), part) for pattern, part in schema.get("patternProperties", {}).items()
        ]
        other = schema.get("additionalProperties", True)

        def test(value: Any) -> bool:
            if not isinstance(value, dict):
                return True
            for key, item in value.items():
                matched = key in named
                if matched and not self._test(named[key])(item):
                    return False
                for search, part in patterns:
                    if search(key):
                        matched = True
                        if not self._test(part)(item):
                            return False
                if not matched and not self._test(other)(item):
                    return False
            return True

        return test

    def _keyword(self, word: str, argument: Any, schema: Schema) -> Test:
        test = self._test
        if word in _BOUNDS:
            kind, holds = _BOUNDS[word]
            applies = IS_TYPE[kind]
            return lambda v: not applies(v) or holds(v if kind == "number" else len(v), argument)
        match word:
            case "type":
                return _join(
                    _either, [IS_TYPE[t] for t in ([argument] if isinstance(argument, str) else argument)]
                )
            case "$ref" if argument.startswith("#/$defs/") and argument.count("/") == 2:
                return test(self._root["$defs"][argument.removeprefix("#/$defs/")])
            case "enum" | "const":
                allowed = {_identity(item) for item in (argument if word == "enum" else [argument])}
                return lambda v: _identity(v) in allowed
            case "pattern":
                search = searcher(argument)
                return lambda v: not isinstance(v, str) or bool(search(v))
            case "required":
                names = set(argument)
                return lambda v: not isinstance(v, dict) or v.keys() >= names
            case "dependentRequired":
                return lambda v: (
                    not isinstance(v, dict) or all(v.keys() >= set(argument[k]) for k in argument if k in v)
                )
            case "propertyNames":
                return lambda v: not isinstance(v, dict) or all(map(test(argument), v))
            case "prefixItems":
                return lambda v: (
                    not isinstance(v, list)
                    or all(test(s)(item) for s, item in zip(argument, v, strict=False))
                )
            case "items":
                skip = len(schema.get("prefixItems", ()))
                return lambda v: not isinstance(v, list) or all(map(test(argument), v[skip:]))
            case "uniqueItems":
                return lambda v: (
                    not (argument and isinstance(v, list)) or len(set(map(_identity, v))) == len(v)
                )
            case "allOf" | "anyOf":
                return _join(_both if word == "allOf" else _either, [test(part) for part in argument])
            case "oneOf":
                return lambda v: sum(test(part)(v) for part in argument) == 1
            case "not":
                return lambda v: not test(argument)(v)
            case "if":
                return lambda v: test(schema.get("then" if test(argument)(v) else "else", True))(v)
        raise _Unsupported(word)
