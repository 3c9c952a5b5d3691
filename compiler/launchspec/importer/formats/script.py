"""A whole script: the start of vLLM in it, and the shell before and after, which the spec keeps as text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from launchspec.base.phrases import first_few
from launchspec.base.problems import Position, SourceFile
from launchspec.base.rules import Rule
from launchspec.base.secrets import PLACEHOLDER
from launchspec.importer.draft import Draft
from launchspec.importer.formats.command_line import LINT_ONLY
from launchspec.importer.formats.docker_run import read_container
from launchspec.importer.formats.script_setup import Step, decide, describe_step
from launchspec.importer.formats.shell import (
    add_variables,
    finish_script,
    first_command,
    passes_arguments,
    read_server,
    read_words,
    refuse_cut_off,
    run_commands,
    split_start,
)
from launchspec.importer.formats.slurm import read_directives
from launchspec.scan.command import MENTIONS_START, program_length
from launchspec.scan.detect import find_starts
from launchspec.scan.formats.docker_run import ENGINES
from launchspec.shell.exact import Shell
from launchspec.shell.lexer import Token
from launchspec.shell.parser import Command, parse_script
from launchspec.shell.scope import Scope
from launchspec.shell.words import variables_in

_DIRECTIVE = re.compile(r"^#(PBS|BSUB|COBALT|FLUX:|\$)[ \t]+-", re.MULTILINE)
_FIRST_LINE = re.compile(r"#![ \t]*(.*sh\b)[ \t]*(.*?)[ \t]*$", re.MULTILINE)
_BETWEEN_WORDS = re.compile(r"(?:[ \t]|\\\n)*")
_OWN_ARGUMENTS = re.compile(r"\$\{?[1-9@*#]|\b(shift|getopts)\b")
_OWN_PLACE = re.compile(r"\$\{?(0|BASH_SOURCE)")


class _Start(NamedTuple):
    """The command of a script that starts vLLM."""

    place: int  # among the script's commands
    command: Command
    assignments: Sequence[Token]
    words: Sequence[Token]
    wrapper: int  # how many words come before the program

    @property
    def is_container(self) -> bool:
        return _runs_container([word.raw for word in self.words[self.wrapper :]])


def _runs_container(words: Sequence[str]) -> bool:
    return bool(words[1:]) and words[0].rpartition("/")[2] in ENGINES and words[1] == "run"


def read_script_file(file: SourceFile, name: str) -> Draft | None:
    """The draft of a script, or None where it starts no vLLM."""
    # The same length, so that all keeps its place.
    scope = Scope(
        SourceFile(file.name, file.text.replace("$(pwd)", "${PWD}")) if "$(pwd)" in file.text else file
    )
    file = scope.file
    commands = parse_script(scope, PLACEHOLDER)
    start = _find_start(commands, scope)
    if start is None:
        return None
    draft = Draft(name, "a vllm serve command", Position(file), "script")
    if directive := _DIRECTIVE.search(file.text):
        raise Rule.CANNOT_IMPORT.error(
            f"a scheduler reads this #{directive[1]} line, and would ignore it in the generated file",
            scope.at(directive.start(), len(directive[1]) + 1),
            hint="keep these lines in a job that runs the generated script, and import the rest",
        )
    read_directives(scope, draft)
    if in_container := start.is_container:
        if draft.target == "slurm":
            message = f"import does not read a job that runs a container; {LINT_ONLY}"
            raise Rule.CANNOT_IMPORT.error(message, scope.at(start.words[0].offset))
        draft.kind, draft.target = "a docker run command", "docker-run"
    sequel = _sequel(commands, start, scope, draft)
    steps = _steps(commands, start, scope)
    decide(steps, sequel, keeps_exports=in_container)
    shell = Shell(scope)
    if first_line := _FIRST_LINE.match(file.text):
        shell.set_options(first_line[2].replace("l", ""))
    shell.export(name for step in steps if step.stays for name in step.exported)
    applied = [
        step for step in steps if step.role == "options" or (step.role == "setting" and not step.stays)
    ]
    run_commands(shell, [step.command for step in applied], draft)
    _keep_shell(steps, sequel, start, scope, draft)
    if in_container:
        _read_container(start, scope, draft)
    else:
        read_server(start.words, start.wrapper, scope, draft)
        finish_script(shell, start.assignments, start.words, draft)
    _refuse_split_setup_values(steps, draft)
    return draft


def _read_container(start: _Start, scope: Scope, draft: Draft) -> None:
    """Add the container. Of the script's variables, it gets only those that its words read."""
    if start.assignments:
        hint = "export it on a line of its own"
        raise scope.error("this is set for the client alone", start.assignments[0].offset, hint=hint)
    words = read_words(start.words[: len(start.words) - passes_arguments(start.words, draft)], scope)
    read_container(words, start.wrapper, draft)
    scope.entries.clear()
    add_variables(scope, draft)


def _find_start(commands: Sequence[Command], scope: Scope) -> _Start | None:
    """The one start among the commands. It is an error if there are more, or if logic decides on it."""
    found = [one for one in find_starts(SourceFile("a.sh", scope.file.text)).starts if not one.conditional]
    certain = {one.command.start.offset for one in found if one.command and not one.guessed}
    in_containers = {one.command.start.offset for one in found if one.command and one.run}
    starts = []
    for place, command in enumerate(commands):
        # As in `cd folder && vllm serve`.
        last = command.blocks[-1][0] if command.kind == "&&" else command
        for inner in dict.fromkeys((first_command(command), first_command(last))):
            assignments, words = split_start(inner)
            raw = [word.raw for word in words]
            tried = range(len(words) if inner.start.offset in certain else 1)
            leads = [at for at in tried if program_length(raw[at : at + 7])]
            if inner.start.offset in in_containers:
                leads[:0] = (at for at in range(len(raw)) if _runs_container(raw[at:]))
            if (wrapper := next(iter(leads), None)) is not None:
                starts.append(_Start(place, inner, assignments, words, wrapper))
    places = [scope.at(one.words[0].offset) for one in starts]
    if len(starts) < len(sure := [one for one in found if not one.guessed]):
        places = [one.at._replace(file=scope.file) for one in sure]
    if len(places) > 1:
        hint = f"import each command from a file of its own; {LINT_ONLY}"
        raise Rule.CANNOT_IMPORT.error(
            "a launch starts one server, and this is a second", places[1], hint=hint
        )
    if places and not starts:
        message = "import cannot follow a start inside a function, a condition, a variable or another shell"
        raise Rule.CANNOT_IMPORT.error(message, places[0], hint=LINT_ONLY)
    return starts[0] if starts else None


def _sequel(commands: Sequence[Command], start: _Start, scope: Scope, draft: Draft) -> str:
    """The shell from the end of the start's words on, unless it is only comments."""
    text, words = scope.file.text, start.command.words
    ends = [word.offset + len(word.raw) for word in words]
    for end, word in zip([start.command.start.offset, *ends], words, strict=False):
        if not _BETWEEN_WORDS.fullmatch(text, end, word.offset):
            raise scope.error("this redirection stands among the arguments", end, hint="move it to the end")
    later = commands[start.place + 1 :]
    for command in later:
        refuse_cut_off(command, scope)
    sequel = re.sub(r"\A(?:[ \t;]|\\\n)*", "", text[ends[-1] :]).strip()
    if not later and sequel[:1] in "#":
        return ""
    if later and words[0].raw == "exec":
        raise scope.error("this never runs, since it follows exec", later[0].start.offset, hint="remove it")
    last = scope.at(ends[-1])
    scope.comments[:] = [comment for comment in scope.comments if comment.at.line < last.line]
    if later and start.assignments:
        message = "the commands after the start now see the variables that were set for it alone"
        draft.warn(message, scope.at(start.assignments[0].offset))
    return sequel


def _steps(commands: Sequence[Command], start: _Start, scope: Scope) -> list[Step]:
    """The commands before the start, each with its text."""
    text, holder = scope.file.text, commands[start.place]
    before = commands[: start.place]
    offsets = [_offset(command, text) for command in (*before, holder)]
    probe, functions = Scope(scope.file), set[str]()
    steps = []
    for command, offset, end in zip(before, offsets, offsets[1:], strict=False):
        lines = text[offset:end].split("\n")
        while lines[-1].lstrip()[:1] in "#":
            lines.pop()
        steps.append(describe_step(command, "\n".join(lines).rstrip(" \t;"), probe, functions))
    if start.command.start.offset > offsets[-1]:
        chain = re.sub(r"[\s\\]*&&[\s\\]*\Z", " || exit", text[offsets[-1] : start.command.start.offset])
        steps.append(
            describe_step(holder._replace(kind="||", blocks=holder.blocks[:-1]), chain, probe, functions)
        )
    return steps


def _offset(command: Command, text: str) -> int:
    """Where a command begins. A function's first token is its name."""
    start = command.start.offset
    keyword = re.compile(r"function[ \t]+\Z").search(text, max(0, start - 40), start)
    return keyword.start() if keyword and command.kind == "function" else start


def _keep_shell(steps: Sequence[Step], sequel: str, start: _Start, scope: Scope, draft: Draft) -> None:
    """Give the draft's target the text of the steps that stay, and the sequel."""
    for step in steps:
        if step.role == "message" and not step.stays:
            draft.warn("this message is left out, since it prints what is now a setting", _place(step, scope))
    first_line = _FIRST_LINE.match(scope.file.text)
    kept = [step for step in steps if step.stays]
    if not sequel and all(step.role == "options" for step in kept):
        # A login shell reads the profile, which may be what puts vLLM on the path.
        draft.options |= {"shell": first_line[0][2:].strip()} if first_line and "l" in first_line[2] else {}
        return
    draft.options["shell"] = first_line[0][2:].strip() if first_line else "/bin/bash"
    lines = [line for step in kept for line in _with_comments(step, steps[0], scope)]
    setup = "\n".join(lines)
    if _OWN_ARGUMENTS.search(setup + sequel) and not passes_arguments(start.words, draft):
        if _OWN_ARGUMENTS.search(sequel):
            message = "what follows this start reads the script's arguments, which a launch gives to vLLM"
            raise scope.error(message, start.words[0].offset, hint="put them in variables at the top")
        setup += "\nset --  # They are not for vLLM."
    if not sequel and re.search(r"\btrap ", setup) and start.command.start.raw != "exec":
        sequel = "exit  # With no exec, so that the trap runs."
    draft.options |= {key: text for key, text in (("setup", setup), ("after", sequel)) if text}
    for step in kept:
        if step.command.start.raw == "$" or (MENTIONS_START.search(step.text) and step.role == "setting"):
            raise Rule.CANNOT_IMPORT.error(
                "import cannot follow this line", _place(step, scope), hint=LINT_ONLY
            )
        if _OWN_PLACE.search(step.text):
            draft.warn(
                "this reads the script's own path, which is now the generated file's", _place(step, scope)
            )
    if unchecked := {
        name: step for step in kept if step.role == "setting" for name in sorted(step.names - step.tests)
    }:
        draft.warn(
            f"the launch's own commands may use {first_few(list(unchecked), 4)}, so that stays in setup",
            _place(next(iter(unchecked.values())), scope),
            hint="nothing checks it there; move what they do not use to env or serve",
        )


def _with_comments(step: Step, first: Step, scope: Scope) -> list[str]:
    """A step's lines after the comments directly above it. All their comments leave the scope."""
    at, lines = _place(step, scope), scope.file.lines
    top = at.line
    while step is not first and at.column == 1 and lines[top - 2].startswith("#"):
        top -= 1
    # A longer comment above the first step is the launch's doc.
    if step is first and top > 3 and not lines[top - 3] and lines[top - 2].startswith("# "):
        top -= 1
    last = at.line + step.text.count("\n")
    scope.comments[:] = [comment for comment in scope.comments if not top <= comment.at.line <= last]
    return [*lines[top - 1 : at.line - 1], step.text]


def _place(step: Step, scope: Scope) -> Position:
    return scope.at(step.command.start.offset, len(step.command.start.raw))


def _refuse_split_setup_values(steps: Sequence[Step], draft: Draft) -> None:
    """Raise an error where an unquoted variable holds several arguments, since the setup gives it blanks."""
    texts = "\n".join(step.text for step in steps if step.stays)
    for word in draft.words:
        for variable in variables_in(word.text) if word.unquoted else ():
            if re.search(rf"""\b{variable.name}\+?=(\(|"(?!\$\()[^"]*\s|'[^']*\s|"?\$\{{?[@*])""", texts):
                message = f"{variable.name} holds several arguments, and other commands need it as it is"
                raise Rule.CANNOT_IMPORT.error(message, word.at, hint=f"write the flags out; {LINT_ONLY}")
