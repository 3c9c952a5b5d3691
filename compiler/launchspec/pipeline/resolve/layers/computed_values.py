"""Read the computed forms: $template, $file, $command, $expand and $literal."""

from __future__ import annotations

import re
from typing import Any

from launchspec.base.late_text import Late, Part, Variable, default_of
from launchspec.base.problems import Position, SpecError
from launchspec.base.rules import Rule
from launchspec.base.value_text import from_parts
from launchspec.base.yaml_tree import Map, spell
from launchspec.pipeline.load.documents import Document
from launchspec.pipeline.resolve.context import Context
from launchspec.pipeline.resolve.dollar_template.evaluator import Template

MAX_INCLUDED = 256 * 2**20

_MAX_NESTED = 16

_EXPANSION = re.compile(r"\$\$|\$\{([A-Za-z_][A-Za-z0-9_]*)(?:\}|(:?)(\?\}|-))|\$[{A-Za-z_]|\}")


def is_form(data: Any) -> bool:
    return isinstance(data, Map) and any(key.startswith("$") for key in data)


def read_value(data: Any, document: Document, context: Context, may_be_empty: bool = False) -> Any:
    """Replace each form in the data with its result, or with a Template to evaluate later.

    With `may_be_empty`, an empty `$file` gets no warning.
    """
    if isinstance(data, list):
        return [read_value(item, document, context, may_be_empty) for item in data]
    if not isinstance(data, Map):
        return data
    if not is_form(data):
        return {key: read_value(item, document, context) for key, item in data.items()}
    form = next(key for key in data if key.startswith("$"))
    if len(data) > 1:
        raise Rule.BAD_SETTING.error(
            f"{form} must be the only key of its mapping", data.key_at(form), hint="remove the others"
        )
    argument, at = data[form], data.value_at(form)
    if form != "$literal" and isinstance(argument, str):
        argument = str(argument)  # a form's own text is never ambiguous
    match form:
        case "$template":
            return Template(argument, at)
        case "$expand":
            return parse_expand(argument, at)
        case "$file":
            file = context.read(document, argument, at)
            if not may_be_empty:
                context.warn_if_empty(file, at, 'restore its text, or write "" in place of $file')
            return _count_included(file.text.rstrip("\n"), at, context)
        case "$command":
            output = _command(tuple(map(spell, argument)), data.key_at(form), document, context)
            return _count_included(output, at, context)
    return argument


def _count_included(text: str, at: Position, context: Context) -> str:
    """Count the text against the limit and return it. YAML aliases can repeat a large form cheaply."""
    context.included += len(text)
    if context.included > MAX_INCLUDED:
        raise Rule.PAST_LIMIT.error(
            f"$file and $command give more than {MAX_INCLUDED >> 20} MiB of text in all", at
        )
    return text


def parse_expand(text: str, at: Position) -> str | Late:
    """Parse the text of `$expand` into literals and variables."""

    def unreadable(start: int) -> SpecError:
        return Rule.BAD_SETTING.error(
            f"$expand cannot read {text[start:][:30]!r}",
            at,
            hint="it knows ${X}, ${X:?}, ${X-default} and ${X:-default}; $$ is a dollar sign",
        )

    parts: list[Part] = []
    # Each variable whose default is being read, with the parts before it.
    opened: list[tuple[re.Match[str], list[Part]]] = []
    done = 0
    for found in _EXPANSION.finditer(text):
        name, colon, operator = found.groups()
        parts.append(text[done : found.start()])
        done = found.end()
        if operator == "-":
            if len(opened) == _MAX_NESTED:
                raise Rule.PAST_LIMIT.error(f"defaults are nested more than {_MAX_NESTED} deep", at)
            opened.append((found, parts))
            parts = []
        elif name:
            parts.append(Variable(name, None, bool(colon)))
        elif found[0] == "}" and opened:
            head, before = opened.pop()
            before.append(Variable(head[1], default_of(parts), bool(head[2])))
            parts = before
        elif found[0] in ("$$", "}"):
            parts.append(found[0][0])
        else:
            raise unreadable(found.start())
    if opened:
        raise unreadable(opened[0][0].start())
    return from_parts((*parts, text[done:]))


def _command(argv: tuple[str, ...], at: Position, document: Document, context: Context) -> str:
    if not context.allow_commands:
        raise Rule.BAD_COMMAND.error(
            "$command runs a program, which this run does not allow",
            at,
            hint="pass --allow-commands if you trust these specs, or save its output and use $file",
        )
    from launchspec.pipeline.resolve.layers.run_command import run_command

    key = context.source.folder_of(document.path), argv
    if key not in context.command_output:
        context.command_output[key] = run_command(argv, key[0], at)
    return context.command_output[key]
