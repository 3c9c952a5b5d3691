"""Expand a launch's matrix into its combinations of options."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

from launchspec.base.problems import Report, suggest
from launchspec.base.rules import Rule
from launchspec.base.yaml_reader import plain_scalar
from launchspec.base.yaml_tree import Map, spell
from launchspec.pipeline.load.documents import Document
from launchspec.pipeline.resolve.context import Context
from launchspec.pipeline.resolve.dollar_template.evaluator import Template
from launchspec.pipeline.resolve.launch.template_scope import RESERVED
from launchspec.pipeline.resolve.layers.ambiguous_text import AmbiguousText, is_ambiguous
from launchspec.pipeline.resolve.layers.edits import Layer
from launchspec.pipeline.resolve.layers.reader import read_layer

MAX_LAUNCHES = 200_000


class AxisOption(NamedTuple):
    """One option of one matrix axis."""

    axis: str
    name: str
    value: Any
    data: Map
    layer: Layer
    doc: Template | None


def option_value(name: str) -> Any:
    """Return an option's name as templates see it: a number or boolean if it is spelled as one."""
    value = plain_scalar(name)
    if value is name and is_ambiguous(name):
        return AmbiguousText(name)
    return name if value is None else value


def check_count(documents: list[Document]) -> None:
    """Refuse launch documents that make too many launches, before any is expanded."""
    if (total := sum(map(_count_launches, documents))) > MAX_LAUNCHES:
        largest = max(documents, key=_count_launches)
        amount = f"{total:,}" if total < 10**30 else "countless"
        raise Rule.PAST_LIMIT.error(
            f"the specs make {amount} launches, and the limit is {MAX_LAUNCHES:,}",
            largest.data.key_at("matrix") if "matrix" in largest.data else largest.at,
            hint="drop an axis, or make it a switch",
        )


def _count_launches(document: Document) -> int:
    """Return an upper bound on a document's launches. An exact count would mean expanding the matrix."""
    axes = document.data.get("matrix", {})
    return math.prod(map(len, axes.values())) + len(document.data.get("include", ()))


def read_doc(data: Map) -> Template | None:
    return Template(data["doc"], data.value_at("doc")) if "doc" in data else None


class Matrix:
    """A document's axes. Iterating gives each combination of options that is a launch."""

    def __init__(self, document: Document, context: Context) -> None:
        self._document = document
        self._context = context
        self.axes: dict[str, dict[str, AxisOption]] = {}
        data = document.data
        written = data.get("matrix", {})
        self._excluded: dict[tuple[int, ...], set[tuple[str, ...]]] = {}
        self._included: list[tuple[AxisOption, ...]] = []
        report = Report()
        for axis, options in written.items():
            if axis in RESERVED:
                message, at = f'an axis cannot be named "{axis}"', written.key_at(axis)
                report.add(Rule.BAD_MATRIX.problem(message, at, hint="templates use that name"))
            self.axes[axis] = {}
            for name in options:
                with report.catching():
                    self.axes[axis][name] = self._option(axis, name, options[name])
        report.raise_if_errors()
        for rule in data.get("exclude", ()):
            with report.catching():
                self._exclude(rule)
        for rule in data.get("include", ()):
            with report.catching():
                self._include(rule)
        report.raise_if_errors()

    def _option(self, axis: str, name: str, data: Map) -> AxisOption:
        layer = read_layer("option", f"{axis}: {name}", data, self._document, self._context)
        return AxisOption(axis, name, option_value(name), data, layer, read_doc(data))

    def _find(self, axis: str, rule: Map) -> AxisOption:
        if axis not in self.axes:
            raise Rule.BAD_MATRIX.error(
                f'unknown axis "{axis}"',
                rule.key_at(axis),
                hint=suggest(axis, self.axes, "this launch has no matrix"),
            )
        if isinstance(rule[axis], Map):
            return self._option(axis, *next(iter(rule[axis].items())))
        name, options = spell(rule[axis]), self.axes[axis]
        if name not in options:
            message = f'the axis {axis} has no option "{name}"'
            raise Rule.BAD_MATRIX.error(message, rule.value_at(axis), hint=suggest(name, options))
        return options[name]

    def _exclude(self, rule: Map) -> None:
        names = {axis: self._find(axis, rule).name for axis in rule}
        indexes = tuple(index for index, axis in enumerate(self.axes) if axis in names)
        self._excluded.setdefault(indexes, set()).add(
            tuple(names[axis] for axis in self.axes if axis in names)
        )

    def _include(self, rule: Map) -> None:
        chosen = {axis: self._find(axis, rule) for axis in rule}
        if missing := [axis for axis in self.axes if axis not in chosen]:
            raise Rule.BAD_MATRIX.error(
                f"this combination has no option for {', '.join(missing)}",
                rule.at,
                hint="name one for every axis",
            )
        options = tuple(chosen[axis] for axis in self.axes)
        is_new = any(isinstance(name, Map) for name in rule.values()) or self._is_excluded(options)
        if is_new and options not in self._included:
            self._included.append(options)

    def _is_excluded(self, options: tuple[AxisOption, ...]) -> bool:
        return any(
            tuple(options[i].name for i in indexes) in names for indexes, names in self._excluded.items()
        )

    def columns(self) -> list[list[AxisOption]]:
        """Return the options of each axis, including those that `include` adds."""
        return [
            [*options.values(), *(row[index] for row in self._included)]
            for index, options in enumerate(self.axes.values())
        ]

    def any_option_has(self, *keys: str) -> bool:
        """Return whether any option has one of these keys."""
        return any(key in option.data for column in self.columns() for option in column for key in keys)

    def __iter__(self) -> Iterator[tuple[AxisOption, ...]]:
        rows = product(*(options.values() for options in self.axes.values()))
        yield from (row for row in rows if not self._is_excluded(row)) if self._excluded else rows
        yield from self._included
