"""Read `from:`, which starts a layer with the variables of an existing launch file."""

from __future__ import annotations

import re
from collections.abc import Iterator

from launchspec.base.late_text import Late, Parts
from launchspec.base.problems import Position, Report, suggest
from launchspec.base.rules import Rule
from launchspec.base.value_text import as_text, from_parts, split_parts
from launchspec.base.yaml_tree import Map
from launchspec.pipeline.load.documents import Document
from launchspec.pipeline.resolve.context import Context
from launchspec.pipeline.resolve.layers.edits import Edit
from launchspec.shell.env_dialects import read_variables

_ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)=")


def read_launch_file(layer: Map, document: Document, context: Context) -> Iterator[Edit]:
    options = layer["from"]
    if isinstance(options, Map):
        path, at = options["path"], options.value_at("path")
    else:
        path, at, options = options, layer.value_at("from"), {}
    file = context.read(document, path, at)
    context.warn_if_empty(file, at, "restore its lines; if it is meant to set nothing, put a comment in it")
    pack = options.get("pack")
    wanted = dict(options["take"].located()) if "take" in options else {}
    if pack:
        wanted.setdefault(pack, options.value_at("pack"))
    assigned = read_variables(file, options.get("dialect"), wanted if "take" in options else None)
    report = Report()
    for name in wanted:
        if name not in assigned:
            hint = suggest(name, re.findall(_ASSIGNMENT, file.text), "it sets no variable")
            report.add(Rule.BAD_ENV_FILE.problem(f"{file.name} does not set {name}", wanted[name], hint=hint))
    report.raise_if_errors()
    for name, variable in assigned.items():
        at = variable.at
        if name == pack:
            yield from _unpack(name, variable.parts, at)
        else:
            # With `take` or `pack`, the file's variables are the launcher's, exported or not.
            section = "env" if variable.exported and not wanted else "vars"
            yield Edit((section, name), "set", from_parts(variable.parts), at, at)


def _unpack(name: str, parts: Parts, at: Position) -> Iterator[Edit]:
    for word in split_parts(parts):
        found = _ASSIGNMENT.match(word[0]) if isinstance(word[0], str) else None
        if not found:
            raise Rule.BAD_ENV_FILE.error(
                f'{name} holds the word "{as_text(Late(word))[:60]}", which is not KEY=VALUE',
                at,
                hint="a packed value cannot hold a space",
            )
        column = f" {at.file.lines[at.line - 1]}".replace('"', " ").replace("'", " ").find(f" {found[0]}")
        here = at._replace(column=column + 1, length=len(found[1])) if column >= 0 else at
        yield Edit(("env", found[1]), "set", from_parts((found.string[found.end() :], *word[1:])), here, here)
