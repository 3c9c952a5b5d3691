"""Python programs and notebooks: calls of vLLM's engine classes, and commands for `subprocess`."""

from __future__ import annotations

import ast
import json
import re
import warnings

from launchspec.catalog.classes import ENGINE_KWARGS
from launchspec.scan.command import follow_branches
from launchspec.scan.model import Call, Clues, FoundStart, Keyword, Search
from launchspec.scan.python.program import ClassCall, Command, Program
from launchspec.scan.repository import pins_in
from launchspec.scan.shell_script import follow_script
from launchspec.scan.vllm_names import are_flags
from launchspec.scan.yaml_node import YamlNode
from launchspec.shell.approximate import spellings, variants, without_options
from launchspec.shell.traced import Traced

_STARTS_AS_PYTHON = re.compile(r"\A#!.*python|^(?:from [\w.]+ import |import \w[\w., ]*$)", re.MULTILINE)
MAY_START = re.compile(
    r"""\bLLM\b|EngineArgs|engine_kwargs|["'\s]serve["']|vllm[\s\\]+serve|vllm-openai|\.api_server|cli\.main"""
)
_JSON_STRING = r'"(?:[^"\\]|\\.)*+"'
_CODE_CELL = re.compile(
    rf'"cell_type": *"code",(?:{_JSON_STRING}|[^"])*?"source": *'
    rf"(\[(?:\s*{_JSON_STRING},?)*\s*\]|{_JSON_STRING})"
)
_MAGIC = re.compile(r"\A%%(?:bash|sh)\b.*\n(?s:.*)|^[ \t]*[!%](?:.*\\\n)*.*", re.MULTILINE)


def matches(clues: Clues) -> bool:
    is_script = clues.text.startswith("#!") or "<<" not in clues.text
    return clues.name.endswith((".py", ".ipynb")) or (
        is_script and bool(_STARTS_AS_PYTHON.search(clues.text))
    )


def find(search: Search, content: YamlNode, outer: FoundStart) -> None:
    source = content.source
    if not (("vllm" in source.text or ENGINE_KWARGS in source.text) and MAY_START.search(source.text)):
        return
    outer = outer._replace(kind="Python")
    if source.file.name.endswith(".ipynb"):
        source = _code_of_notebook(search, source, outer)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source.text)
    except (SyntaxError, ValueError, MemoryError) as error:
        lines = source.text.split("\n")[: (getattr(error, "lineno", None) or 1) - 1]
        at = source[sum(len(line) + 1 for line in lines) :][:1].at
        hint = "if its syntax is newer than launchspec's Python, run lint with a later one"
        search.give_up(f"this is not valid Python: {getattr(error, 'msg', error)}", at, hint)
        return
    program = Program(search, source, tree)
    start = outer._replace(env=program.env)
    if pins := pins_in(
        "\n".join(
            [*program.strings, re.sub(r"(?m)^# ", "", source.text[:2000]) * ("# /// script" in source.text)]
        )
    ):
        start = start._replace(reinstalled=True, pinned=min(pins) if len(pins) == 1 else None)
    for call in program.calls:
        _add_call(search, call, start)
    for command in program.commands.values():
        _follow_command(search, command, start)


def _add_call(search: Search, call: ClassCall, start: FoundStart) -> None:
    items = call.keywords.data
    if call.name != ENGINE_KWARGS or are_flags(items, 0.5):
        keywords = [
            Keyword(item.key, item.value.plain, item.value.text, item.is_sure and not call.is_guarded)
            for item in items.values()
        ]
        # Python's values are not parsed as the command line's are, so few refusals of a flag are certain.
        start = start._replace(at=call.written.at, guessed=True, partial=call.keywords.is_open)
        search.starts.append(start._replace(call=Call(call.name, keywords)))


def _follow_command(search: Search, command: Command, start: FoundStart) -> None:
    text = command.value.text
    if not command.is_run:
        if search.is_prose(text.start) or not any("--" in one for one in spellings(text)):
            return
        start = start._replace(guessed=True, partial=True)
    if command.value.kind == "list":
        follow_branches(search, text, start)
        return
    found, known = len(search.starts), len(search.problems)
    follow_script(search, without_options(text), start)
    start = start._replace(conditional=len(search.starts) > found)
    for variant in variants(text):
        follow_script(search, variant, start)
    # A string that is not seen to be run may be only a piece of a script.
    del search.problems[len(search.problems) if command.is_run else known :]


def _code_of_notebook(search: Search, source: Traced, outer: FoundStart) -> Traced:
    """Follow the notebook's lines of shell, and return its Python."""
    cells, done = [], 0
    for found in _CODE_CELL.finditer(source.text):
        search.note_prose(source[done : found.start(1)])
        lines, done = source.group(found, 1).find_all(_JSON_STRING), found.end()
        cell = source.join(line.decoded(json.loads(line.text, strict=False)) for line in lines)
        for shell in cell.find_all(_MAGIC):
            if "vllm" in shell.text:
                outer = outer.after(shell.text)
                follow_script(
                    search, shell.sub(r"\A\s*(%%\w+.*|[!%])", lambda _: ""), outer._replace(guessed=True)
                )
        cells.append(cell.sub(_MAGIC, lambda one: f"{re.split('[!%]', one[0])[0]}pass"))
    search.note_prose(source[done:])
    return source.join(cells, "\n")
