"""Unpack a variable that holds many settings in one string, so that each can be checked and shared."""

from __future__ import annotations

import re

from launchspec.base.value_text import split_parts
from launchspec.importer.draft import Draft, Key
from launchspec.pipeline.render.targets.registry import abilities_of
from launchspec.scan.arguments import find_flag
from launchspec.shell.words import Choice, Item, Text, Word, join_text, known_text

_PAIR = re.compile(r"([A-Z_][A-Za-z0-9_]*)=")


def unpack_arguments(draft: Draft) -> Draft | None:
    """Copy the draft with a variable like EXTRA_ARGS="--dtype auto" as arguments. None if it has none."""
    for (section, name), (data, at) in draft.items.items() if abilities_of(draft.target).packs else ():
        words = (known_text(data) or "").split()
        flags = [word[2:].partition("=")[0].partition(".")[0] for word in words if word.startswith("--")]
        if (
            section == "vars"
            and flags
            and words[0].startswith("--")
            and "DOCKER" not in name
            and 2 * sum(find_flag(flag) is not None for flag in flags) > len(flags)
        ):
            unpacked = _with_packing_option(draft, (section, name), "args")
            unpacked.words = [Word((word,), at) for word in words]
            return unpacked
    return None


def unpack_environment(draft: Draft) -> Draft | None:
    """Copy the draft with a variable like DOCKER_ENV="A=1${X:+ B=$X}" as `env`. None if it has none."""
    abilities = abilities_of(draft.target)
    if not (abilities.packs and abilities.switches) or any(section == "env" for section, _ in draft.items):
        return None
    for key, (data, at) in draft.items.items():
        first_choice = next(
            (index for index, piece in enumerate(data) if isinstance(piece, Choice)), len(data)
        )
        pairs = _assignments(data[:first_choice])
        for piece in data[first_choice:]:
            if not isinstance(piece, Choice) or piece.off != () or not (more := _assignments(piece.on or ())):
                break
            pairs += [(name, (Choice(piece.variable, value, None),)) for name, value in more]
        else:
            if len(pairs) > 1:
                unpacked = _with_packing_option(draft, key, "pack")
                unpacked.items |= {("env", name): Item(value, at) for name, value in pairs}
                return unpacked
    return None


def _assignments(text: Text) -> list[tuple[str, Text]]:
    """Split the text into names and values. Return nothing unless every word is NAME=value."""
    pairs = []
    for first, *rest in split_parts(tuple(piece for piece in text if not isinstance(piece, Choice))):
        if not isinstance(first, str) or not (head := _PAIR.match(first)):
            return []
        pairs.append((head[1], join_text((first[head.end() :], *rest))))
    return pairs


def _with_packing_option(draft: Draft, key: Key, option: str) -> Draft:
    """Copy the draft without this variable, and with the target option that packs it again."""
    unpacked = draft.copy()
    del unpacked.items[key]
    unpacked.options[option] = key[1]
    return unpacked
