"""Record how a manifest spells its arguments, so that the generated one can spell them the same way."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping, Sequence

from launchspec.base.late_text import literal_text
from launchspec.base.value_text import to_json
from launchspec.scan.arguments import parse_json, setting_name
from launchspec.shell.scope import known_text, spell_text
from launchspec.shell.words import Item, Word

_FLAG = re.compile(r"(--?[a-z][\w-]*)(=|$)")


def spelling_of(words: Sequence[Word]) -> list[str]:
    """Return the option `spelling` for these arguments. It lists the flags up to the last unusual one."""
    heads = [_FLAG.match(spell_text(word.text)) for word in words]
    flags = [head for head in heads if head]
    # Each flag that has one value, and whether that follows an = or is a word of its own.
    valued = {
        head[0]: bool(head[2])
        for head, rest in ((head, heads[index + 1 : index + 3]) for index, head in enumerate(heads))
        if head and (head[2] or (rest[:1] == [None] and rest != [None, None]))
    }
    equals = 2 * sum(valued.values()) > len(valued)
    unusual = [
        index
        for index, flag in enumerate(flags, 1)
        if flag[1].replace("--no-", "--") != f"--{setting_name(flag[1])}"
        or valued.get(flag[0], equals) != equals
        or (flag[1] == "--model" and index > 1)
    ]
    listed = [flag[0].replace("--no-", "--") for flag in flags[: max(unusual, default=0)]]
    has_model_flag = not listed and any(flag[1] == "--model" for flag in flags)
    return [*["model-flag"] * has_model_flag, *["equals"] * equals, *listed]


def as_spaced(settings: Mapping[str, Item], words: Sequence[Word]) -> dict[str, Item]:
    """Keep JSON as its original text wherever a mapping would be written with other spacing."""
    texts = {}
    for text in (_FLAG.sub("", known_text(word.text) or "", 1) for word in words):
        with contextlib.suppress(ValueError):
            if text.lstrip()[:1] in ("{", "[") and literal_text(to_json(data := parse_json(text))) != text:
                texts[repr(data)] = (text,)
    return {key: item._replace(data=texts.get(repr(item.data), item.data)) for key, item in settings.items()}
