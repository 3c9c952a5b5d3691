"""`launchspec.validate.quick` as released. jsonschema gives its verdicts now."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from launchspec.validate._validator import Validator
from launchspec.validate._validator import searcher as searcher
from launchspec.validate.faults import TYPE_WORDS
from launchspec.validate.schema import Schema

Test = Callable[[Any], bool]

IS_TYPE: dict[str, Test] = {name: partial(Validator.TYPE_CHECKER.is_type, type=name) for name in TYPE_WORDS}


class Acceptor:
    def __init__(self, root: Schema) -> None:
        self._validator = Validator(root)

    def accepts(self, value: Any) -> bool:
        return bool(self._validator.is_valid(value))
