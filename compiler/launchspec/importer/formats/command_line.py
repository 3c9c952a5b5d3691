"""Where vLLM's arguments stand in the command of a container or a unit, which may be within `sh -c`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from launchspec.base.problems import SpecError
from launchspec.base.rules import Rule
from launchspec.catalog.images import is_official, may_serve
from launchspec.importer.draft import Draft
from launchspec.importer.formats.shell import first_command, note_program, read_words, split_start
from launchspec.scan.command import program_length
from launchspec.scan.vllm_names import look_like_arguments
from launchspec.scan.yaml_input import embedded
from launchspec.shell.lexer import Token
from launchspec.shell.parser import Command, parse_script
from launchspec.shell.scope import Text, join_text, known_text
from launchspec.shell.traced import GAP, Traced
from launchspec.shell.words import Word

LINT_ONLY = "`launchspec lint` checks it as it is"

_SHELL = re.compile(r"(\S*/)?(ba|da|z)?sh")
_TAKES_SCRIPT = re.compile(r"-[a-z]*c[a-z]*")


class Script(NamedTuple):
    """The text of `sh -c`, cut at vLLM's program and its arguments."""

    before: Traced
    program: Traced
    between: str  # what stands before the last flag
    after: Traced


class CommandLine(NamedTuple):
    """A command that starts vLLM."""

    # How many of its words come before the arguments, or before the script that holds them.
    lead: int
    program: list[Word]  # empty where the image has it
    arguments: list[Word]
    script: Script | None = None


def cut_command(words: Sequence[Traced], image: str | None = None) -> CommandLine:
    """The parts of a command. With `image`, that image's own entrypoint comes before the words."""
    texts = [word.text for word in words]
    if image is not None and is_official(image):
        if texts[:1] == ["serve"] or program_length(texts):
            message = "the image's entrypoint runs `vllm serve` already, so vLLM gets this as an argument"
            raise Rule.REPEATED_COMMAND.error(message, words[0].at)
        return CommandLine(0, [], [word.word() for word in words])
    for index, text in enumerate(texts):
        if length := program_length(texts[index:]):
            end, found = index + length, [word.word() for word in words]
            return CommandLine(end, found[index:end], found[end:])
        if index and _SHELL.fullmatch(texts[0]) and _TAKES_SCRIPT.fullmatch(texts[index - 1]) and text:
            return _within_script(words[index], index)
    if image and may_serve(image) and look_like_arguments(words, require_vllm_only_flag=False):
        return CommandLine(0, [], [word.word() for word in words])
    raise Rule.CANNOT_IMPORT.error("import does not see vLLM's arguments here", *[w.at for w in words[:1]])


def _within_script(script: Traced, lead: int) -> CommandLine:
    scope = embedded(script.text, script.at)
    starts = list(_starts(parse_script(scope)))
    if len(starts) != 1:
        raise Rule.CANNOT_IMPORT.error("import cannot follow how this script starts vLLM", script.at)
    tokens = starts[0]
    length = program_length([token.raw for token in tokens])
    spans = [script[token.offset : token.offset + len(token.raw)] for token in tokens]
    words = []
    for token, span in zip(tokens, spans, strict=True):
        texts = [known_text(word.text) for word in read_words([token], scope)]
        if len(texts) != 1 or texts[0] is None:
            raise Rule.CANNOT_IMPORT.error("only the script's shell knows this value", span.at)
        variables = [gap.variable for _, gap in span.gaps()]
        first, *rest = texts[0].split(GAP)
        pieces = (piece for pair in zip(variables, rest, strict=True) for piece in pair)
        words.append(Word(join_text([first, *pieces]), span.at))
    ends = [token.offset + len(token.raw) for token in tokens]
    blanks = [script.text[end : token.offset] for end, token in zip(ends, tokens[1:], strict=False)]
    if length == len(tokens) or any(blank.strip(" \t\\\n") for blank in blanks):
        raise Rule.CANNOT_IMPORT.error("import cannot follow these arguments", spans[0].at)
    flags = [blank for blank, token in zip(blanks, tokens[1:], strict=True) if token.raw.startswith("--")]
    before, program = script[: tokens[0].offset], script[tokens[0].offset : tokens[length].offset]
    cut = Script(before, program, flags[-1] if flags else " ", script[ends[-1] :])
    return CommandLine(lead, words[:length], words[length:], cut)


def _starts(commands: Sequence[Command]) -> Iterator[Sequence[Token]]:
    """The words of each command that starts vLLM, from its program on."""
    for command in commands:
        if command.kind in ("&&", "||"):
            yield from _starts([inner for block in command.blocks for inner in block])
        words = split_start(first_command(command))[1] if command.kind not in ("&&", "||") else ()
        if program_length([word.raw for word in words]):
            yield words


def program_of(words: Sequence[Traced], line: CommandLine, draft: Draft) -> list[Text]:
    """The words that the arguments can follow. A script gets them as its own."""
    note_program(draft, line.program)
    program = draft.program or [("vllm",), ("serve",)]
    if line.script is None:
        return [*(word.parts for word in words[: line.lead - len(line.program)]), *program]
    before, written, _, after = line.script
    if words[line.lead + 1 :] or re.search(r"\$\{?[0-9@*#]", before.text + after.text):
        raise Rule.CANNOT_IMPORT.error("this script has arguments of its own", before.at, hint=LINT_ONLY)
    start = written.parts if "serve" in written.text.split() else [p for w in program for p in (*w, " ")]
    script = join_text((*before.parts, *start, '"$@"', *after.parts))
    return [*(word.parts for word in words[: line.lead]), script, ("vllm",)]


def warn_of_unread_arguments(draft: Draft, error: SpecError) -> None:
    reason = error.problems[0]
    draft.warn(
        f"the command stays as it is written, and its flags are not checked, since {reason.message}",
        *reason.positions,
        hint="`launchspec lint` checks them in the generated file; or move them to serve",
    )
