"""systemd units and their drop-ins."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from launchspec.base.late_text import Variable
from launchspec.base.problems import SourceFile, SpecError
from launchspec.scan.command import follow
from launchspec.scan.formats.env_file import variables_in
from launchspec.scan.loose_arguments import follow_variables
from launchspec.scan.lost_arguments import report_flag_lines
from launchspec.scan.model import Clues, FoundStart, Search, Unit
from launchspec.scan.relevance import may_start_vllm
from launchspec.scan.templates import with_continued_lines
from launchspec.scan.yaml_node import YamlNode
from launchspec.shell.approximate import Reference, holds_flags
from launchspec.shell.lexer import NAME
from launchspec.shell.traced import Assignment, Traced, split_words

_SERVICE = re.compile(r"^\[Service\]", re.MULTILINE)
_COMMENT = re.compile(r"^[ \t]*[#;].*\n?", re.MULTILINE)
_LINE = re.compile(r"^[ \t]*(?:\[(.*)\]|([\w-]+)[ \t]*=[ \t]*(.*?))[ \t]*$", re.MULTILINE)
_VARIABLE = re.compile(rf"\$\$|\$\{{({NAME})\}}")


def matches(clues: Clues) -> bool:
    is_drop_in = clues.name.endswith(".conf") and ".service.d" in clues.path
    return clues.name.endswith(".service") or is_drop_in or bool(_SERVICE.search(clues.text))


def find(search: Search, content: YamlNode, outer: FoundStart) -> None:
    source = with_continued_lines(content.source)
    unit = read_unit(source)
    env = variables_of(search, unit)
    value_of = variable_reader(search, unit, env)
    start, found = outer._replace(kind="systemd unit", env=env), len(search.starts)
    for line in unit.values("ExecStart"):
        prefix = line.text.removesuffix(line.text.lstrip("-@:+!|"))
        words = list(unit_words(line[len(prefix) :]))
        # With @, the second word is the program's argv[0]. With :, nothing is expanded.
        del words[1 : 1 + ("@" in prefix)]
        if ":" not in prefix:
            words = [new for word in words for new in expand_word(word, value_of)]
        known = len(search.starts)
        follow(search, words, start)
        if search.uses and words and len(search.starts) == known and len(unit.values("ExecStart")) > 1:
            search.uses.other_commands += words
            search.uses.note_program(words[0], env)
    for _, key, value in unit.entries:
        if search.uses and key.text.startswith("Exec") and key.text != "ExecStart" and value.text:
            search.uses.note_program(value.find_all(r"[^\s@:+!|-]\S*|$")[0], env)
    if len(search.starts) == found:
        follow_variables(search, start)
    if may_start_vllm(content.source.text):
        report_flag_lines(search, _with_joined_lines(source), start)


def variables_of(search: Search, unit: Unit) -> dict[str, Assignment]:
    pairs = (word.partition("=") for line in unit.values("Environment") for word in unit_words(line))
    env = {name.text: Assignment(name, value) for name, value in pairs if value}
    for file in filter(None, _environment_files(search, unit)):
        with suppress(SpecError):
            env |= variables_in(Traced.of(search.file).adopted(Traced.of(file)), search.read)
    return env


def _environment_files(search: Search, unit: Unit) -> list[SourceFile | None]:
    """Return each EnvironmentFile, or None for one that the repository lacks."""
    repository, paths = search.takes_values, unit.values("EnvironmentFile")
    return [
        repository.find(search.file.name, path.text.lstrip("-")) if repository else None for path in paths
    ]


def variable_reader(
    search: Search, unit: Unit, env: dict[str, Assignment]
) -> Callable[[str, Traced], Traced]:
    """Return the function that gives a command's variable its value."""
    # An EnvironmentFile overrides Environment.
    is_replaceable = not all(_environment_files(search, unit))
    values = {name: value for name, (_, value) in env.items() if not is_replaceable or holds_flags(value)}

    def value_of(name: str, word: Traced) -> Traced:
        search.read.add(name)
        if search.uses:
            search.uses.references.append(Reference(word.decoded(name), values.get(name)))
        return values.get(name) or word.gap(Variable(name, ""))

    return value_of


def _with_joined_lines(source: Traced) -> Traced:
    text = source.sub(_COMMENT, lambda _: "")
    return text.sub(r"\\\\|\\[ \t]*\n", lambda found: found[0] if found[0] == "\\\\" else " ")


def read_unit(source: Traced) -> Unit:
    text = _with_joined_lines(source)
    section, entries = "", []
    for line in _LINE.finditer(text.text):
        if line[2]:
            entries.append((section, text.group(line, 2), text.group(line, 3)))
        else:
            section = line[1]
    return Unit(entries)


def unit_words(value: Traced, specifier: Callable[[Traced], Traced] = Traced.gap) -> Iterator[Traced]:
    """Split a value into words, and replace each specifier such as %i: by default, with a gap."""
    for word in split_words(value, "systemd"):
        yield _with_specifiers(word, specifier)


def _with_specifiers(word: Traced, specifier: Callable[[Traced], Traced]) -> Traced:
    return word.sub("%[%A-Za-z]", lambda found: "%" if found[0] == "%%" else specifier(word.group(found)))


def expand_word(word: Traced, value_of: Callable[[str, Traced], Traced]) -> list[Traced]:
    """Expand a word of a command: $NAME alone is split into words, and ${NAME} is filled in as it is."""
    if re.fullmatch(rf"\${NAME}", word.text):
        return split_words(value_of(word.text[1:], word))
    return [word.sub(_VARIABLE, lambda found: value_of(found[1], word) if found[1] else "$")]
