"""Makefiles and justfiles. Each command goes to the shell reader, with its variables filled in."""

from __future__ import annotations

import re

from launchspec.base.late_text import Variable
from launchspec.scan.model import Clues, FoundStart, Search
from launchspec.scan.shell_script import follow_script
from launchspec.scan.yaml_node import YamlNode
from launchspec.shell.approximate import MAX_VALUE, merge, variants, without_options
from launchspec.shell.traced import GAP, Traced

_NAME = re.compile(r"^(gnu)?makefile|^\.?justfile$|\.(mk|just)$")
_LINE = re.compile(r"^define (\w+).*\n((?s:.*?))\nendef|(?:.*\\\n)*.+", re.MULTILINE)
_ASSIGNMENT = re.compile(r"(?:[\w./-]+: +)?\s*(?:export |override )?(\w+)[ \t]*([?:+]{0,2})=[ \t]*")
_REFERENCE = re.compile(r"\$\$|\$\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|\$\{[^{}]*\}|\$[@<^*?]")
_IN_JUST = re.compile(r"\{\{.*?\}\}")
_MAX_DEPTH = 12


def matches(clues: Clues) -> bool:
    return bool(_NAME.search(clues.name))


def find(search: Search, content: YamlNode, outer: FoundStart) -> None:
    source, is_just = content.source, "just" in search.file.name.lower().rpartition("/")[2]
    values: dict[str, Traced] = {}
    commands, depth = list[Traced](), 0
    for found in _LINE.finditer(source.text):
        line = source.group(found)
        if found[1]:
            values[found[1]] = source.group(found, 2)
        elif line.text.startswith(("\t", " ") if is_just else "\t") and not (depth and _is_assignment(line)):
            commands.append(line.sub(r"\A\s*[@+-]*", lambda _: ""))
        elif head := _ASSIGNMENT.match(line.text):
            value = (
                line[head.end() :]
                .sub(r"[ \t]*\\\n\s*", lambda _: " ")
                .sub(r"\s*(?<!\\)#.*|\s+$", lambda _: "")
            )
            value = value.sub(r"""\A["']|["']\Z""", lambda _: "") if is_just else value
            _assign(values, head[1], head[2], value, is_conditional=depth > 0 or ": " in head[0])
        else:
            depth += bool(re.match(r"\s*ifn?(eq|def)\b", line.text)) - line.text.strip().startswith("endif")
    start = outer._replace(kind="Makefile")
    for command in commands:
        script = _expanded(search, command, values, _IN_JUST if is_just else _REFERENCE, 0)
        if "vllm" not in script.text.lower() and not any("vllm" in one.text for one in variants(script)):
            continue
        known = len(search.starts)
        follow_script(search, without_options(script), start)
        is_sure = len(search.starts) > known
        for variant in variants(script):
            follow_script(search, variant, start._replace(conditional=is_sure))


def _is_assignment(line: Traced) -> bool:
    return bool(re.match(r"\s*\w+ +[?:+]?= ", line.text))


def _assign(values: dict[str, Traced], name: str, kind: str, value: Traced, is_conditional: bool) -> None:
    earlier = values.get(name)
    if earlier is not None and kind == "?":
        return
    if earlier is not None:
        value = value.sub(rf"\$[({{]{name}[)}}]", lambda _: earlier)
        value = earlier + " " + value if kind == "+" else value
    value = merge(name, [earlier or value[:0], value]) if is_conditional else value
    values[name] = value if value.weight <= MAX_VALUE else value.gap()


def _expanded(
    search: Search, text: Traced, values: dict[str, Traced], reference: re.Pattern[str], depth: int
) -> Traced:
    def value_of(found: re.Match[str]) -> Traced | str:
        name = found[0].strip("$(){} ")
        if found[0] == "$$":
            return "$"
        if name not in values or depth > _MAX_DEPTH:
            return text.group(found).gap(Variable(name)) if name.isidentifier() else GAP
        search.read.add(name)
        return _expanded(search, values[name], values, reference, depth + 1)

    def filled(index: int) -> Traced:
        cell = text.cells[index]
        options = () if isinstance(cell, int) else cell.options
        inner = [_expanded(search, option, values, reference, depth + 1) for option in options]
        return text[index : index + 1] if isinstance(cell, int) else text[index:].gap(cell.variable, inner)

    search.spend(len(text.text))
    text = text.sub(GAP, lambda found: filled(found.start()))
    return text.sub(reference, value_of)
