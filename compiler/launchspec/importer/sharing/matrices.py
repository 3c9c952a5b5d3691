"""Merge launches into one with a matrix, if their names and settings form a full grid of options."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence

from launchspec.importer.draft import Key
from launchspec.importer.sharing.lines import can_override, fingerprint
from launchspec.importer.sharing.names import LayerNames, key_words
from launchspec.importer.spec_file import Line, Spec, is_setting
from launchspec.pipeline.resolve.launch.template_scope import RESERVED

# An axis becomes a template variable, so it cannot have one of these names, nor a RESERVED one.
_JINJA_KEYWORDS = ("in", "is", "if", "or", "and", "not", "true", "false", "none")

# Each option's lines, by the index of a word in the launches' names and then by that word.
Axes = dict[int, dict[str, dict[Key, Line]]]


def find_matrices(specs: Sequence[Spec], names: LayerNames) -> Iterator[tuple[Spec, list[Spec]]]:
    """Yield each launch with a matrix that can be made, and the launches that it replaces."""
    done: set[str] = set()
    for same_words in range(3):
        groups: dict[object, list[Spec]] = {}
        for spec in (spec for spec in specs if spec.name not in done):
            words = _words(spec)
            groups.setdefault((len(words), *words[: 2 * same_words]), []).append(spec)
        for group in groups.values():
            if len(group) > 3 and (matrix := _as_matrix(group, names)):
                done.update(spec.name for spec in group)
                yield matrix, group


def _words(spec: Spec) -> list[str]:
    """Split the spec's name into words, keeping the separators at the odd indexes."""
    return re.split(r"([-_])", spec.name)


def _as_matrix(group: Sequence[Spec], names: LayerNames) -> Spec | None:
    first, rows = group[0], [_words(spec) for spec in group]
    columns = [dict.fromkeys(column) for column in zip(*rows, strict=True)]
    axes: Axes = {at: {word: {} for word in column} for at, column in enumerate(columns) if len(column) > 1}
    is_grid = len(axes) > 1 and math.prod(map(len, axes.values())) == len(group)
    if not is_grid or any(at % 2 or "" in axes[at] for at in axes) or len({s.unchecked for s in group}) > 1:
        return None
    lines = _split_by_axis(group, rows, axes)
    if lines is None or not all(any(options.values()) for options in axes.values()):
        return None
    fixed = [word for at, word in enumerate(rows[0]) if at not in axes and at % 2 == 0 and word]
    name = names.choose(["-".join(fixed) or "matrix"])
    matrix = Spec("launch", name, first.at, unchecked=first.unchecked, lines=lines, ordered=first.ordered)
    template = rows[0]
    for at, options in axes.items():
        key = min((key for option in options.values() for key in option), key=lambda key: key[0] == "targets")
        axis = "_".join(key_words(key[1])).replace(".", "_")
        if axis in (*RESERVED, *_JINJA_KEYWORDS, *matrix.matrix) or not axis[:1].isalpha():
            axis = f"axis_{len(matrix.matrix) + 1}"
        matrix.matrix[axis], template[at] = options, f"{{{{ {axis} }}}}"
    matrix.template = "".join(template)
    _keep_comments(group, matrix)
    return matrix


def _split_by_axis(group: Sequence[Spec], rows: Sequence[list[str]], axes: Axes) -> dict[Key, Line] | None:
    """Put each line that varies under the one axis that decides it, and return the common lines.

    Return None if no single axis decides some line, or if the order of keys would change.
    """
    common = {}
    for key in dict.fromkeys(key for spec in group for key in spec.lines):
        lines = [spec.lines.get(key) for spec in group]
        values = [line and fingerprint(line.data) for line in lines]
        if lines[0] and len(set(values)) == 1:
            common[key] = lines[0]
            continue
        cells = list(zip(rows, values, strict=True))
        deciding = (at for at in axes if len({(row[at], value) for row, value in cells}) == len(axes[at]))
        if not is_setting(key) or (at := next(deciding, None)) is None:
            return None
        for row, line in zip(rows, lines, strict=True):
            if line:
                axes[at][row[at]].setdefault(key, line)
        # A key that only options set would come last, so where order matters the launch sets it too.
        first = lines[0] if key[0] in group[0].ordered else None
        if first and all(line and can_override(key, first, line) for line in lines):
            common[key] = Line(first.data, first.at)
    for spec, row in zip(group, rows, strict=True):
        merged = dict.fromkeys((*common, *(key for at in axes for key in axes[at][row[at]])))
        if any(
            [k for k in merged if k[0] == s] != [k for k in spec.lines if k[0] == s] for s in spec.ordered
        ):
            return None
    return common


def _keep_comments(group: Sequence[Spec], matrix: Spec) -> None:
    """Give the matrix its launches' docs and comments. Those that only some have go in its footer."""
    matrix.header = [row for spec in group for row in spec.header]
    matrix.doc = group[0].doc if len({spec.doc for spec in group}) == 1 else ""
    layers = matrix.lines, *(option for options in matrix.matrix.values() for option in options.values())
    kept = {row for lines in layers for line in lines.values() for row in (*line.above, line.beside)}
    for spec in group:
        doc = [f"# {row}" for row in spec.doc.splitlines() if spec.doc != matrix.doc]
        remarks = (row for line in spec.lines.values() for row in (*line.above, line.beside))
        if rows := [*doc, *(row for row in (*remarks, *spec.footer) if row and row not in kept)]:
            matrix.footer += [f"# Of {spec.name}:", *rows]
