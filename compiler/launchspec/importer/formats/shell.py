"""Shell text: a file of variables, a pasted `vllm serve` command, or a script of both."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from launchspec.base.late_text import Variable
from launchspec.base.phrases import first_few
from launchspec.base.problems import Position, SpecError
from launchspec.base.rules import Rule
from launchspec.base.secrets import PLACEHOLDER
from launchspec.importer.draft import Draft
from launchspec.importer.formats.script_guards import guard_of, refused_if_empty
from launchspec.importer.formats.script_sourcing import run_sourced, sourced_by
from launchspec.scan.arguments import setting_name
from launchspec.scan.command import program_length
from launchspec.shell.exact import Shell
from launchspec.shell.lexer import Token
from launchspec.shell.parser import Command, parse_script
from launchspec.shell.scope import (
    Choice,
    Comment,
    Plain,
    Reference,
    Scope,
    Segment,
    Text,
    join_text,
    known_text,
)
from launchspec.shell.syntax import expands_braces, name_of, split_assignments, unquoted_text, with_home
from launchspec.shell.words import Item, Word

_DEFAULT_PROGRAM: list[Text] = [("vllm",), ("serve",)]
# Every caller has exported these, so a plain assignment reaches the server too.
_ALWAYS_EXPORTED = ("PATH", "HOME")
_BARE_JSON = re.compile(r'(?:[-\w.]+=)?[{\[]+"')
_BLANKS = re.compile(r"[ \t\n]+")


def note_program(draft: Draft, words: Sequence[Word]) -> None:
    program = [word.text for word in words]
    if program[-1] == ("vllm.entrypoints.openai.api_server",):
        draft.warn("the spec starts this server as `vllm serve`, which takes the same flags", words[-1].at)
        *before, python = program[: -3 if program[-3] == ("-u",) else -2]
        # The vllm command of the same environment lies beside its Python.
        folder = re.match(r".*/(?=python)", known_text(python) or "")
        is_own = folder and not folder[0].startswith("/usr/bin/")
        program = [*before, (f"{folder[0] if folder and is_own else ''}vllm",), ("serve",)]
    draft.program = [] if program == _DEFAULT_PROGRAM else program


def read_script(scope: Scope, draft: Draft) -> bool:
    """Adds the script's variables and arguments to the draft. True if it starts vLLM."""
    shell, commands = Shell(scope), parse_script(scope, PLACEHOLDER)
    for index, command in enumerate(commands):
        inner = first_command(command)
        assignments, words = split_start(inner)
        if not program_length([word.raw for word in words]):
            run_commands(shell, [command], draft)
            continue
        if inner is not command or command.redirected:
            message = "a launch cannot say where the server's output goes, or run it in the background"
            hint = "remove the >, | or &, and add it where you start the launch"
            raise scope.error(message, words[0].offset, len(words[0].raw), hint)
        for later in commands[index + 1 :]:
            refuse_cut_off(later, scope)
            message, hint = "nothing may follow the vllm command", "move this to what starts the launch"
            raise scope.error(message, later.start.offset, len(later.start.raw), hint)
        read_server(words, 0, scope, draft)
        finish_script(shell, assignments, words, draft)
        return True
    add_variables(scope, draft)
    return False


def run_commands(shell: Shell, commands: Iterable[Command], draft: Draft) -> None:
    """Apply commands that come before the start."""
    scope = shell.scope
    for command in commands:
        if scope.file is draft.at.file and (sourced := sourced_by(command, scope.file)) is not None:
            run_sourced(shell, sourced)
            draft.sourced += dict(sourced)
        elif not add_guard(command, scope, draft):
            shell.run(command)
        _warn_of_bare_json(split_assignments(command.words[command.start.raw == "export" :])[0], scope, draft)


def _warn_of_bare_json(assignments: Iterable[Token], scope: Scope, draft: Draft) -> None:
    for word in assignments:
        if _BARE_JSON.match(word.raw):
            hint = "put it in single quotes"
            draft.warn("bash removes the quotes of this JSON", scope.at(word.offset), hint=hint)


def refuse_cut_off(command: Command, scope: Scope) -> None:
    """Raise an error if a command after the start is really more of its flags."""
    if command.start.raw.startswith("-"):
        hint = "end each line but the last with \\, with no space, comment or blank line after it"
        message = "the vllm command has ended before this line"
        raise scope.error(message, command.start.offset, len(command.start.raw), hint)


def first_command(command: Command) -> Command:
    """The command itself, or the first of a pipeline or a chain."""
    while command.kind in ("detached", "&&", "||"):
        command = command.blocks[0][0]
    return command


def split_start(command: Command) -> tuple[Sequence[Token], Sequence[Token]]:
    """The variables that a simple command sets for its program, and its words from that on."""
    # A pasted line may start with its prompt.
    assignments, words = split_assignments(command.words[command.start.raw == "$" :])
    while words[1:] and words[0].raw in ("exec", "env") and not words[1].raw.startswith("-"):
        more, words = split_assignments(words[1:])
        assignments = (*assignments, *more)
    return (assignments, words) if command.kind == "simple" else ((), ())


def read_server(words: Sequence[Token], wrapper: int, scope: Scope, draft: Draft) -> None:
    """Add the program and the arguments. The first `wrapper` words run the rest, as `srun` does."""
    length = wrapper + program_length([word.raw for word in words[wrapper:]])
    note_program(draft, read_words(words[:length], scope))
    if draft.program and draft.target != "compose":
        draft.options["command"] = [known_text(text) for text in draft.program]
        if None in draft.options["command"]:
            hint = "write it out, or put its folder on the path instead, as in export PATH=$VENV/bin:$PATH"
            message = "the program that a launch starts cannot depend on a variable"
            raise scope.error(message, words[0].offset, len(words[0].raw), hint)
    draft.words += read_words(words[length : len(words) - passes_arguments(words, draft)], scope)


def passes_arguments(words: Sequence[Token], draft: Draft) -> bool:
    """Whether a start ends with the script's own arguments, as that of a generated script does."""
    return words[-1].raw in ('"$@"', '"${@}"') and draft.target != "compose"


def read_words(tokens: Iterable[Token], scope: Scope) -> list[Word]:
    words: list[Word] = []
    for token in tokens:
        if token.raw.startswith("`#") and token.raw.count("`") == 2 and token.raw.endswith("`"):
            scope.comments.append(Comment(token.raw[1:-1], scope.at(token.offset)))
        else:
            words += _words(token, scope)
    return words


def finish_script(shell: Shell, assignments: Sequence[Token], words: Sequence[Token], draft: Draft) -> None:
    """Add the variables that the start gets: the script's, and the `assignments` before its `words`."""
    scope = shell.scope
    _warn_of_bare_json(assignments, scope, draft)
    for word in assignments:
        scope.assign(name_of(word), shell.value_of(word), word.offset, exported=True)
    _dissolve_helpers(scope, words, draft)
    add_variables(scope, draft)


def add_variables(scope: Scope, draft: Draft) -> None:
    errors = [*scope.effects]
    for name, (value, at, exported) in scope.entries.items():
        if isinstance(value, SpecError):
            errors.append(value)
        else:
            draft.items["env" if exported else "vars", name] = Item(value, at)
    if errors:
        raise SpecError(dict.fromkeys(problem for error in errors for problem in error.problems))
    draft.comments += scope.comments
    draft.needs += [Item(text, at) for text, at in scope.needs]


def add_guard(command: Command, scope: Scope, draft: Draft) -> bool:
    """Add a command that only refuses some values of a variable to the draft, and say whether it is one."""
    lenient = guard_of(command) if command.kind == "case" else None
    guard = lenient or (guard_of(command, empty=False) if command.kind == "case" else None)
    word = command.words[0] if guard else refused_if_empty(command)
    match scope.attempt(word.segments) if word else None:
        case [Variable(name, default, or_empty) as variable]:
            switch = Variable(name, default or "")
        case _:
            return False
    if guard and (switch in draft.guards or (lenient and default is None and not or_empty)):
        return False
    if guard:
        draft.guards[switch] = Item(guard, scope.at(command.start.offset, 4))
    filled = Variable(name, None, True)
    if lenient or or_empty:
        scope.note_need((variable,), command.start.offset)
    else:
        scope.note_need((Choice(variable, (), (filled,)) if default else filled,), command.start.offset)
    return True


def _words(token: Token, scope: Scope) -> Iterator[Word]:
    at = scope.at(token.offset, len(token.raw))
    if expands_braces(token) or _BARE_JSON.match(token.raw):
        harm = "splits this at its commas" if expands_braces(token) else "changes this"
        hint = "put it in single quotes; a Compose .env file may hold JSON bare"
        raise Rule.CANNOT_IMPORT.error(
            f"bash {harm} and removes its quotes, so vLLM never gets it as written", at, hint=hint
        )
    if "*" in unquoted_text(token):
        raise Rule.CANNOT_IMPORT.error("bash matches this against file names", at, hint="put it in quotes")
    segments = list(with_home(token.segments, token.offset, False))
    expanded = scope.expand(segments)
    scope.note_need(expanded, token.offset)
    match segments, expanded:
        case [Reference(operator=":+", quoted=False) as reference], [Choice(variable, _, ())]:
            with scope.assuming_set("" if variable.default else variable.name):
                words = _fields(reference.word, scope, at)
            yield from (word._replace(when=variable) for word in words)
        case _:
            yield from _fields(segments, scope, at)


def _fields(segments: Sequence[Segment], scope: Scope, at: Position) -> list[Word]:
    """The arguments that a word gives, since bash splits what it expands outside quotes."""
    fields: list[list[tuple[str | Variable | Choice, bool]]] = [[]]
    for piece, quoted in _pieces(segments, scope):
        if quoted or not isinstance(piece, str):
            fields[-1].append((piece, quoted))
            continue
        for index, text in enumerate(_BLANKS.split(piece)):
            fields += [[]] if index else []
            fields[-1] += [(text, False)] if text else []
    return [_word_of(field, at) for field in fields if field]


def _word_of(pieces: Sequence[tuple[str | Variable | Choice, bool]], at: Position) -> Word:
    """The argument that these pieces make, each of which comes with whether it is quoted."""
    bare = [not quoted and not isinstance(piece, str) for piece, quoted in pieces]
    return Word(join_text(piece for piece, _ in pieces), at, unquoted=any(bare), bare=all(bare))


def _pieces(segments: Sequence[Segment], scope: Scope) -> Iterator[tuple[str | Variable | Choice, bool]]:
    for segment in segments:
        text = scope.expand([segment])
        if isinstance(segment, Plain):
            yield segment.text, segment.quoted
        elif not isinstance(segment, Reference) or segment.quoted:
            yield from ((piece, True) for piece in text)
        elif any(isinstance(p, Variable) and _BLANKS.search(p.default_text or "") for p in text):
            raise scope.error(
                "bash splits this default into several arguments",
                segment.offset,
                hint="put it in double quotes",
            )
        elif segment.word and text == scope.attempt(segment.word) != scope.lookup(segment.name):
            yield from _pieces(segment.word, scope)
        else:
            yield from ((piece, False) for piece in text)


def _dissolve_helpers(scope: Scope, start: Sequence[Token], draft: Draft) -> None:
    """Drop each variable that only carries a value to the command. It lives on in that argument."""
    for name in scope.entries.keys() & _ALWAYS_EXPORTED:
        scope.entries[name] = scope.entries[name]._replace(exported=True)
    changed: dict[str, Position] = {}
    for name, entry in list(scope.entries.items()):
        match entry.value:
            case [Variable(own, default, or_empty)] if own == name:
                is_required, keeps_callers = default is None, default is None or not or_empty
            case _:
                is_required = keeps_callers = False
        if (
            (name in scope.read or is_required)
            and not entry.exported
            and not isinstance(entry.value, SpecError)
        ):
            del scope.entries[name]
            changed |= {} if keeps_callers else {name: entry.at}
            text = " ".join(word.raw for word in start)
            if entry.at.file not in draft.sourced and (use := re.search(rf"\$\{{?{name}\b", text)):
                draft.moved[entry.at.line] = "serve", setting_before(text, use.start())
    if changed:
        draft.warn(
            f"the launch does not set {first_few(list(changed), 8)}: where the caller exports "
            "such a variable, vLLM's environment now has the caller's value",
            next(iter(changed.values())),
            hint="the spec has the script's values wherever it used them; if vLLM reads one, add it to env",
        )
    for name, entry in scope.entries.items():
        if not entry.exported and name not in scope.read:
            hint = "it stays in vars, which the script leaves out; if vLLM needs it, move it to env"
            draft.warn(f"{name} is not exported, so vLLM does not get it", entry.at, hint=hint)


def setting_before(command: str, offset: int) -> str:
    """The setting whose value stands at this offset of a command line."""
    flags = re.findall(r"\s(--?[A-Za-z][\w-]*)", command[:offset])
    return setting_name(flags[-1]) if flags else "model"
