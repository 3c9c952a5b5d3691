"""The arguments of a Compose service that runs vLLM's server directly."""

from __future__ import annotations

import re
import shlex
from typing import Any

from launchspec._rules import Rule
from launchspec.diagnostics import Position, SpecError
from launchspec.importing._readers.shell import note_program, program_length, read_script
from launchspec.importing._readers.yaml_input import embedded
from launchspec.importing.arguments import read_arguments
from launchspec.importing.draft import Draft, Item, Word
from launchspec.load._envfile.scope import Text, join_text, spell_text
from launchspec.load.tree import Map, spell

# The images whose own entrypoint is vLLM's server.
_SERVER_IMAGE = re.compile(r"(^|[/-])vllm/vllm-openai[\w-]*([:@}]|$)")
# Stands for one of Compose's variables while a text is split.
_MARK = "\U000f0000"


def lift_arguments(body: Map, draft: Draft) -> bool:
    """Turn the service's entrypoint and command into `serve`, and say whether that was possible."""
    words = [word for key in ("entrypoint", "command") for word in _words(body, key, draft)]
    spelled = [spell_text(word.text) for word in words]
    image = draft.items.get(("container", "image"))
    is_server = "entrypoint" not in body and image and _SERVER_IMAGE.search(spell_text(image.data))
    lifted = Draft(draft.name, draft.kind, draft.at, draft.target)
    try:
        if is_server:
            lifted.words = [] if program_length(spelled) else words
        elif length := program_length(spelled):
            note_program(lifted, words[:length])
            lifted.words = words[length:]
        elif len(words) == 3 and re.fullmatch(r"(\S*/)?(ba)?sh -c", " ".join(spelled[:2])):
            _read_shell_command(words[2], lifted)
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


def _read_shell_command(script: Word, draft: Draft) -> None:
    """Add a script's arguments to the draft, if the container's shell has nothing to do but split it."""
    text, variables = _marked(script.text, script.at)
    if re.match(r"\s*(exec )?\S*(vllm|python)", text) and not re.search(rf"[$~]|#.*{_MARK}", text):
        read_script(embedded(text, script.at), draft)
        draft.program = [_refilled(spell_text(text), variables) for text in draft.program]
        # An assignment before the command is more than splitting.
        words = [] if draft.items else draft.words
        draft.words = [word._replace(text=_refilled(spell_text(word.text), variables)) for word in words]


def _words(body: Map, key: str, draft: Draft) -> list[Word]:
    data = draft.items["container", key].data if key in body else []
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
            words.append(Word(_refilled(text, variables), scope.at(offset, len(text))))
            offset = lexer.instream.tell()  # type: ignore[attr-defined]
    except ValueError as error:
        message = f"Compose cannot split this into words: {str(error).lower()}"
        raise Rule.CANNOT_IMPORT.error(message, body.value_at(key)) from None
    return words


def _marked(text: Text, at: Position) -> tuple[str, list[Any]]:
    if _MARK in spell_text(text):
        raise Rule.CANNOT_IMPORT.error("this holds the private character U+F0000", at)
    marked = "".join(piece if isinstance(piece, str) else _MARK for piece in text)
    return marked, [piece for piece in text if not isinstance(piece, str)]


def _refilled(text: str, variables: list[Any]) -> Text:
    first, *rest = text.split(_MARK)
    return join_text([first, *(piece for after in rest for piece in (variables.pop(0), after))])
