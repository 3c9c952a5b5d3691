"""A systemd unit: its lines, and the starts among its commands."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from launchspec.base.late_text import Variable
from launchspec.scan.command import follow
from launchspec.scan.formats.env_file import follow_variables
from launchspec.scan.model import Assignment, FoundStart, Search
from launchspec.shell.approximate import holds_flags
from launchspec.shell.lexer import NAME
from launchspec.shell.traced import GAP, Traced, split_words

_COMMENT = re.compile(r"^[ \t]*[#;].*\n?", re.MULTILINE)
_LINE = re.compile(r"^[ \t]*(?:\[(.*)\]|([\w-]+)[ \t]*=[ \t]*(.*?))[ \t]*$", re.MULTILINE)
_VARIABLE = re.compile(rf"\$\$|\$\{{({NAME})\}}")


class Entry(NamedTuple):
    """One `Key=value`, with its continued lines joined."""

    section: str
    key: Traced
    value: Traced


class Unit(NamedTuple):
    """A unit file or a drop-in."""

    entries: Sequence[Entry]

    def values(self, key: str) -> list[Traced]:
        """The values of a key of [Service] since the last empty one, which clears them."""
        found: list[Traced] = []
        for entry in self.entries:
            if (entry.section, entry.key.text) == ("Service", key):
                found = [*found, entry.value] if entry.value.text else []
        return found


def read_unit(source: Traced) -> Unit:
    text = source.sub(_COMMENT, lambda _: "").sub(
        r"\\\\|\\[ \t]*\n", lambda m: m[0] if m[0] == "\\\\" else " "
    )
    section, entries = "", []
    for line in _LINE.finditer(text.text):
        if line[2]:
            entries.append(Entry(section, text.group(line, 2), text.group(line, 3)))
        else:
            section = line[1]
    return Unit(entries)


def unit_words(value: Traced) -> list[Traced]:
    """The words of a value, with a gap for each specifier such as %i."""
    return split_words(value.sub("%[%A-Za-z]", lambda m: "%" if m[0] == "%%" else GAP), c_escapes=True)


def follow_unit(search: Search, source: Traced, outer: FoundStart) -> None:
    unit, env = read_unit(source), {}
    for name, value in (
        word.partition("=") for line in unit.values("Environment") for word in unit_words(line)
    ):
        if value:
            env[name.text] = Assignment(name, value)
    # What an EnvironmentFile sets comes before what Environment does.
    replaceable = bool(unit.values("EnvironmentFile"))
    values = {name: one.value for name, one in env.items() if not replaceable or holds_flags(one.value)}
    start, found = outer._replace(kind="systemd unit", env=env, unit=unit), len(search.starts)
    for line in unit.values("ExecStart"):
        prefix = re.match(r"[-@:+!|]*", line.text)
        marks = prefix[0] if prefix else ""
        words = unit_words(line[len(marks) :])
        del words[1 : 1 + ("@" in marks)]
        if ":" not in marks:
            words = [new for word in words for new in _expanded(word, values, search)]
        follow(search, words, start)
    if len(search.starts) == found:
        follow_variables(search, start)


def _expanded(word: Traced, values: dict[str, Traced], search: Search) -> list[Traced]:
    def value_of(name: str) -> Traced:
        search.read.add(name)
        return values.get(name) or word.gap(Variable(name, ""))

    if re.fullmatch(rf"\${NAME}", word.text):
        return split_words(value_of(word.text[1:]))
    return [word.sub(_VARIABLE, lambda found: value_of(found[1]) if found[1] else "$")]
