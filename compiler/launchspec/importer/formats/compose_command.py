"""The arguments of a Compose service that runs vLLM's server directly."""

from __future__ import annotations

import re
import shlex
from typing import NamedTuple

from launchspec.base.late_text import Variable
from launchspec.base.problems import Position, SpecError
from launchspec.base.rules import Rule
from launchspec.base.yaml_tree import Map, spell
from launchspec.catalog.images import is_official
from launchspec.importer.draft import Draft
from launchspec.importer.formats.shell import note_program, read_script
from launchspec.scan.arguments import find_flag, read_arguments
from launchspec.scan.command import program_length
from launchspec.scan.yaml_input import embedded
from launchspec.shell.scope import Choice, Text, join_text, spell_text
from launchspec.shell.words import Item, Word, variables_in

# Stands for one of Compose's variables while a text is split.
_MARK = "\U000f0000"
_QUOTED_OR_MARK = re.compile(rf"""'[^']*+'|"(?:[^"\\]|\\.)*+"|\\.|{_MARK}""", re.DOTALL)
_ALONE = re.compile(rf"[\s{_MARK}]{_MARK}++\s")


class _Marked(NamedTuple):
    """A variable within a text that is split into words."""

    piece: Variable | Choice
    quoted: bool
    # Nothing but other variables touches it.
    alone: bool


def lift_arguments(body: Map, draft: Draft) -> bool:
    """Turn the service's entrypoint and command into `serve`, and say whether that was possible."""
    words = [word for key in ("entrypoint", "command") for word in _words(body, key, draft)]
    spelled = [spell_text(word.text) for word in words]
    image = draft.items.get(("container", "image"))
    is_server = (
        ("container", "entrypoint") not in draft.items and image and is_official(spell_text(image.data))
    )
    lifted = Draft(draft.name, draft.kind, draft.at, draft.target)
    length = 0 if is_server else program_length(spelled)
    if is_server or length:
        _refuse_broken(words[length:], "the image's entrypoint" if is_server else "what stands before it")
    try:
        if is_server:
            lifted.words = words
        elif length:
            note_program(lifted, words[:length])
            lifted.words = words[length:]
        elif len(words) == 3 and re.fullmatch(r"(\S*/)?(ba)?sh -c", " ".join(spelled[:2])):
            _read_shell_command(words[2], lifted)
        for word in lifted.words:
            _refuse_splitting_default(word)
        read_arguments(lifted.words, lambda *_, **__: None)
    except SpecError as error:
        draft.warnings += [problem._replace(severity="warning") for problem in error.problems]
        return False
    if lifted.words:
        for key in "entrypoint", "command":
            draft.items.pop(("container", key), None)
        if lifted.program:
            draft.items["container", "entrypoint"] = Item(lifted.program, words[0].at)
        if "entrypoint" not in body and not is_server:
            hint = "if it prepares the container, put it first in container.entrypoint, before vllm, serve"
            message = "the launch starts vLLM directly, without any entrypoint that the image has"
            draft.warn(message, body.key_at("command"), hint=hint)
        draft.words += lifted.words
        draft.warnings += lifted.warnings
        draft.comments += lifted.comments
    return bool(lifted.words)


def _refuse_broken(arguments: list[Word], before: str) -> None:
    """Raise an error where the arguments of `vllm serve` are sure to be refused for their form."""
    spelled = [spell_text(word.text) for word in arguments]
    if program_length(" ".join(spelled[:4]).split()) or spelled[:1] == ["serve"]:
        raise Rule.REPEATED_COMMAND.error(
            f"{before} runs `vllm serve` already, so vLLM gets these words as arguments and stops",
            arguments[0].at,
            hint="start with the model",
        )
    for word, text in zip(arguments, spelled, strict=True):
        if (joined := re.match(r"(--?([\w-]+)[\w.-]*)\s+(\S+)", text)) and find_flag(joined[2]):
            raise Rule.REPEATED_COMMAND.error(
                f"{joined[1]} and what follows it are one argument, which vLLM does not take for a flag",
                word.at,
                hint="give each word an item of its own",
            )


def _refuse_splitting_default(word: Word) -> None:
    """Raise an error where a default is syntax, because it is filled in before the text is split."""
    for variable in variables_in(word.text) if word.unquoted else ():
        if re.search(r"""[\s'"\\]""", variable.default_text or ""):
            message = f"the blanks or quotes in the default of {variable.name} change how this is split"
            raise Rule.CANNOT_IMPORT.error(message, word.at, hint="write the command as a list")


def _read_shell_command(script: Word, draft: Draft) -> None:
    """Add a script's arguments to the draft, if the container's shell has nothing to do but split it."""
    text, variables = _marked(script.text, script.at)
    if re.match(r"\s*(exec )?\S*(vllm|python)", text) and not re.search(rf"[$~]|#.*{_MARK}", text):
        read_script(embedded(text, script.at), draft)
        draft.program = [_refilled(spell_text(text), variables, draft.at).text for text in draft.program]
        # An assignment before the command is more than splitting.
        words = [] if draft.items else draft.words
        draft.words = [_refilled(spell_text(word.text), variables, word.at) for word in words]


def _words(body: Map, key: str, draft: Draft) -> list[Word]:
    data = draft.items["container", key].data if ("container", key) in draft.items else []
    if isinstance(data, list):
        texts = [item if isinstance(item, tuple) else (spell(item),) for item in data]
        return [Word(text, body[key].item_at(index)) for index, text in enumerate(texts)]
    if not isinstance(data, tuple):
        return []
    # Compose splits a text like a shell, but expands and runs nothing.
    marked, variables = _marked(data, body.value_at(key))
    scope = embedded(marked, body.value_at(key))
    lexer = shlex.shlex(marked, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    words, offset = [], 0
    try:
        for text in lexer:
            offset = max(marked.find(text[:2], offset), offset)
            words.append(_refilled(text, variables, scope.at(offset, len(text))))
            offset = lexer.instream.tell()  # type: ignore[attr-defined]
    except ValueError as error:
        message = f"Compose cannot split this into words: {str(error).lower()}"
        raise Rule.CANNOT_IMPORT.error(message, body.value_at(key)) from None
    return words


def _marked(text: Text, at: Position) -> tuple[str, list[_Marked]]:
    """The text with a mark for each variable, and what the marks stand for."""
    if _MARK in spell_text(text):
        raise Rule.CANNOT_IMPORT.error("this holds the private character U+F0000", at)
    marked = "".join(piece if isinstance(piece, str) else _MARK for piece in text)
    pieces = [piece for piece in text if not isinstance(piece, str)]
    places = [
        (len(token[0]) > 1, token[0] == _MARK and _ALONE.match(f" {marked} ", token.start()) is not None)
        for token in _QUOTED_OR_MARK.finditer(marked)
        for _ in range(token[0].count(_MARK))
    ]
    return marked, [_Marked(piece, *place) for piece, place in zip(pieces, places, strict=True)]


def _refilled(text: str, variables: list[_Marked], at: Position) -> Word:
    first, *rest = text.split(_MARK)
    own = [variables.pop(0) for _ in rest]
    word = Word(
        join_text([first, *(p for one, after in zip(own, rest, strict=True) for p in (one.piece, after))]), at
    )
    if all(one.quoted for one in own):
        return word
    return word._replace(unquoted=True, bare=all(one.alone for one in own))
