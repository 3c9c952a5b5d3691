"""A systemd unit: its start and its variables as settings, and its other directives as they stand."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import partial

from launchspec.base.late_text import Variable
from launchspec.base.problems import Position, SourceFile
from launchspec.base.rules import Rule
from launchspec.importer.draft import Draft
from launchspec.importer.formats.command_line import LINT_ONLY, cut_command, program_of
from launchspec.pipeline.render.quoting import shell
from launchspec.pipeline.render.quoting.systemd import quote
from launchspec.pipeline.render.targets.systemd import DEFAULT_DIRECTIVES
from launchspec.scan.command import MENTIONS_START
from launchspec.scan.formats.docker_run import ENGINES, read_docker_run
from launchspec.scan.formats.systemd import Unit, read_unit
from launchspec.shell.lexer import NAME
from launchspec.shell.scope import Comment, Text, known_text
from launchspec.shell.traced import Traced, split_words
from launchspec.shell.words import Item, variables_in

_READ = re.compile(rf"\$\$|\$\{{({NAME})\}}|%[%A-Za-z]")
# Each of these says that the unit is a template, or where its file lies.
_OWN_NAME = "fiIjJnNpPyY"


def read_unit_file(file: SourceFile, name: str) -> Draft:
    unit = read_unit(Traced.of(file))
    starts = unit.values("ExecStart")
    if not any(MENTIONS_START.search(line.text) for line in starts):
        hint = "if it runs a script that does, import that script"
        raise Rule.CANNOT_IMPORT.error("no ExecStart of this unit starts vLLM", Position(file), hint=hint)
    if len(starts) > 1 or starts[0].text[0] in "-@:+!|":
        message = "import reads one ExecStart, with no sign before its program"
        raise Rule.CANNOT_IMPORT.error(message, starts[-1].at, hint=LINT_ONLY)
    if ".service.d" in file.name or file.name.endswith("@.service"):
        raise Rule.CANNOT_IMPORT.error(
            f"import does not read a drop-in or a template; {LINT_ONLY}", Position(file)
        )
    draft = Draft(name, "a systemd unit", Position(file), "systemd")
    _read_directives(unit, draft)
    _read_variables(unit, draft)
    _read_start(starts[0], draft, bool(unit.values("EnvironmentFile")))
    draft.comments += (
        Comment(f"#{found[1]}", file.at_offset(found.start(1) - 1))
        for found in re.finditer(r"(?m)^[ \t]*[#;](.*)", file.text)
    )
    if (files := unit.values("EnvironmentFile")) and any(
        known_text(text) is None for text, _ in draft.texts()
    ):
        # Ours is read last too, and then changes nothing.
        draft.options["environment-file"] = files[-1].text.lstrip("-")
    for section in "unit", "service", "install":
        lines = {
            key: values[0] if len(values) == 1 else values for key, values in draft.options[section].items()
        }
        ours = {key: str(value) for key, value in DEFAULT_DIRECTIVES[section].items()}
        left_out: dict[str, list[str]] = {key: [] for key in ours}
        draft.options[section] = {k: v for k, v in (left_out | lines).items() if ours.get(k) != v}
    draft.options = {option: data for option, data in draft.options.items() if data}
    return draft


def _read_directives(unit: Unit, draft: Draft) -> None:
    draft.options |= {"command": [], "unit": {}, "service": {}, "install": {}}
    for section, key, value in unit.entries:
        if section not in ("Unit", "Service", "Install"):
            message = f"a launch has no place for the section [{section}]"
            raise Rule.CANNOT_IMPORT.error(message, key.at, hint="move it to a drop-in")
        if section != "Service" or key.text not in ("ExecStart", "Environment"):
            draft.options[section.lower()].setdefault(key.text, []).append(value.text)
            draft.places.setdefault((section.lower(), key.text), key.at)


def _read_variables(unit: Unit, draft: Draft) -> None:
    for word in (word for line in unit.values("Environment") for word in split_words(line, c_escapes=True)):
        name, value = word.partition("=")
        if value is None or not re.fullmatch(NAME, name.text):
            hint = 'put an assignment with blanks in quotes, as in Environment="A=b c"'
            draft.warn("systemd ignores this word, and so does the spec", word.at, hint=hint)
        else:
            text = value.sub("%[%A-Za-z]", partial(_specifier, at=value, draft=draft))
            draft.items["env", name.text] = Item(text.parts, name.at)


def _specifier(found: re.Match[str], at: Traced, draft: Draft) -> Traced | str:
    """What stands for a specifier such as %h: a variable, to which systemd then gives its value."""
    if (letter := found[0][1]) == "%":
        return "%"
    if letter in _OWN_NAME:
        message = f"%{letter} depends on the unit's own name or place, which would change"
        raise Rule.CANNOT_IMPORT.error(message, at.at, hint=f"write it out; {LINT_ONLY}")
    name, given = f"UNIT_{letter}", draft.options["service"].setdefault("Environment", [])
    given += [] if f"{name}=%{letter}" in given else [f"{name}=%{letter}"]
    return at.gap(Variable(name))


def _read_start(line: Traced, draft: Draft, has_files: bool) -> None:
    """With `has_files`, an EnvironmentFile may replace any variable of the unit."""

    def value_of(name: str, at: Traced) -> Traced:
        own = draft.items.get(("env", name))
        if own and has_files and (text := known_text(own.data)) is not None:
            del draft.items["env", name]
            # It stays a directive, since a launch cannot read at start what its `env` sets.
            draft.options["service"].setdefault("Environment", []).append(quote(f"{name}={text}", own.at))
        if own is None or has_files:
            return at.gap(Variable(name, ""))
        return at.join(at.with_text(part) if isinstance(part, str) else at.gap(part) for part in own.data)

    def read(found: re.Match[str], at: Traced) -> Traced | str:
        if found[0][0] == "%":
            return _specifier(found, at, draft)
        return value_of(found[1], at) if found[1] else "$"

    words, bare = list[Traced](), set()
    for word in split_words(line, c_escapes=True):
        if re.fullmatch(rf"\${NAME}", word.text):
            words += split_words(value_of(word.text[1:], word))
            bare.add(word.at[1:3])
        else:
            words.append(word.sub(_READ, partial(read, at=word)))
    words = _through_docker(words)
    command = cut_command(words)
    draft.words = [
        word._replace(unquoted=True, bare=True)
        if known_text(word.text) is None and word.at[1:3] in bare
        else word
        for word in command.arguments
    ]
    draft.options["command"] = _as_command(program_of(words, command, draft))
    # The journal would otherwise name the unit's lines after the launch.
    draft.options["service"].setdefault("SyslogIdentifier", [os.path.basename(words[0].text)])


def _through_docker(words: list[Traced]) -> list[Traced]:
    """The words, with the server named where `docker run` leaves that to the image."""
    run = read_docker_run(words) if os.path.basename(words[0].text) in ENGINES else None
    if run is None or run.entrypoint or cut_command(run.arguments, run.image.text).lead:
        return words
    options = words[: len(words) - len(run.arguments) - 1]
    return [
        *options,
        run.image.with_text("--entrypoint="),
        run.image,
        *map(run.image.with_text, ("vllm", "serve")),
        *run.arguments,
    ]


def _as_command(words: Sequence[Text]) -> list[str]:
    """The option `command`, which takes no variable, so a shell reads those."""
    if not any(True for word in words for _ in variables_in(word)):
        return [known_text(word) or "" for word in words]
    parts = (tuple(p for p in word if isinstance(p, str | Variable)) for word in words)
    return ["/bin/sh", "-c", f'exec {" ".join(map(shell.word, parts))} "$@"', "vllm"]
