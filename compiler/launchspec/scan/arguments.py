"""The words after `vllm serve` as settings, grouped the way vLLM's parser groups them."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NoReturn

from launchspec.base.late_text import Variable
from launchspec.base.problems import Position
from launchspec.base.rules import Rule
from launchspec.base.yaml_reader import MAX_DEPTH, plain_scalar
from launchspec.catalog.model import Flag
from launchspec.catalog.store import load_catalog, releases
from launchspec.shell.scope import Text, join_text, known_text, spell_text
from launchspec.shell.words import Item, Word

_FLAG = re.compile(r"(--?)([A-Za-z][\w-]*)((?:\.[^=.\s]+)*)(=|\Z)")
_TYPESET = re.compile(r"[\xa0\u202f]--|^-[\w.-]+[\xa0\u202f]|^(-[\w.-]+=)?[\u2018\u201c]")
# A flag with a typeset dash, or the blank after a \, which a list would take for one more item.
_STRAY = re.compile(r"[\u2013\u2014]-?[a-z]|[ \t]+\Z")
_SIZE = re.compile(r"(\d{1,15}(?:\.\d{1,9})?)([kmgtKMGT])")


@cache
def find_flag(name: str) -> Flag | None:
    """The flag of this very spelling in the newest release that has one, or else the flag that it starts."""
    name = name.replace("_", "-")
    for release in reversed(releases()):
        if name in (catalog := load_catalog(release)).spellings:
            return catalog.flag(name)
    return load_catalog().flag(name)


def setting_name(spelling: str) -> str:
    """The key in `serve` that a flag belongs to, however it is spelled."""
    name = spelling.lstrip("-").partition(".")[0]
    flag = find_flag(name)
    name = name.replace("_", "-")
    if flag and not _negates(name, flag):
        return flag.name
    return flag.negates if flag and flag.negates else name.removeprefix("no-")


def _negates(name: str, flag: Flag | None) -> bool:
    """Whether the name turns a flag off. Only no-X counts, since releases disagree on disable-X."""
    return (flag.name if flag else name.replace("_", "-")).startswith("no-") and (
        not flag or bool(flag.negates)
    )


def read_arguments(words: Sequence[Word], warn: Callable[..., None] | None = None) -> dict[str, Item]:
    """The settings by name: each a boolean, a Text, a list of them, or parsed JSON whose text is `str`.

    With `warn`, these are a user's words, and what vLLM would pass over or stumble on is reported.
    """
    for word in words if warn else ():
        if _TYPESET.search(spell_text(word.text)):
            hint = "a web page or a word processor put it there: type it again"
            raise Rule.CANNOT_IMPORT.error(
                "this holds a no-break space or a curly quote, which is no syntax", word.at, hint=hint
            )
    settings: dict[str, Item] = {}
    dotted: dict[str, Item] = {}
    for word in words if warn else ():
        if warn and (head := _head(word)) and (dashes := _dashes(head[0][2])) not in ("", head[0][1]):
            wrong, name = head[0][1], head[0][2]
            warn(f"vLLM does not take {wrong}{name} for {dashes}{name}, but the spec does", word.at)
    for name, inside, values, at, attached in _groups(words):
        flag = find_flag(name) if name else None
        key = setting_name(name) if name else "model"
        if inside:
            # vLLM merges the dotted keys of each spelling apart, and the last spelling wins.
            tree = dotted.setdefault(name.replace("_", "-"), Item({}, at)).data
            _set_inside(tree, inside[1:], values[0], at)
            continue
        data = _data(name, flag, values, at, strict=bool(warn)) if name else values[0].text
        if warn and key == "config" and attached:
            hint = "the spec passes two arguments, so that the file is read"
            warn("vLLM ignores a file given as --config=FILE", at, hint=hint)
        if flag and flag.style == "repeated":
            data = [*(settings[key].data if key in settings else ()), data]
        elif key in settings and (key == "model" or settings[key].data != data):
            if key == "model":
                hint = "quote a value that holds spaces"
                raise Rule.CANNOT_IMPORT.error(
                    "these two words both name the model", settings[key].at, at, hint=hint
                )
            if warn:
                warn(
                    f"--{key} is given twice; vLLM takes the last, and so does the spec", settings[key].at, at
                )
        settings[key] = Item(data, at)
    for name, item in dotted.items():
        key = setting_name(name)
        if warn and key in settings:
            warn(f"vLLM drops this for the dotted keys of {name}, and so does the spec", settings[key].at)
        settings[key] = item
    return settings


@cache
def _dashes(name: str) -> str:
    """The dashes that vLLM wants before this spelling of a flag, or none where no catalog tells."""
    flag = find_flag(name)
    if flag is None:
        return "--" if len(name) > 4 else ""
    facts = (load_catalog(release).flags.get(flag.name, {}) for release in reversed(releases()))
    aliases = next((known.get("aliases", ()) for known in facts if known), ())
    return "-" if name == "O" or f"-{name}" in aliases else "--"


def _head(word: Word) -> tuple[re.Match[str], Text] | None:
    """The flag that a word starts with, and what follows its =."""
    first = word.text[0] if word.text and isinstance(word.text[0], str) else ""
    first = re.sub(r"^-O(?=[^=])", "-O=", first)
    match = _FLAG.match(first)
    if match is None or (not match[4] and len(word.text) > 1):
        return None
    return match, join_text((first[match.end() :], *word.text[1:]))


def _groups(words: Sequence[Word]) -> Iterator[tuple[str, str, list[Word], Position, bool]]:
    """Each flag's name, dotted part, values and place, and whether it has an =. The model has no name."""
    index, has_model = 0, False
    while index < len(words):
        word, index = words[index], index + 1
        head = _head(word)
        if head is None:
            text = spell_text(word.text)
            if text.startswith(("-", "\u2013", "\u2014")) or not text.strip():
                _refuse_stray(word)
            if has_model and known_text(word.text) is None:
                _refuse_open_ended(word)
            has_model = True
            yield "", "", [word], word.at, False
            continue
        (_, name, inside, equals), attached = head[0].groups(), head[1]
        flag = find_flag(name)
        has_model |= name == "model"
        values = [Word(attached, word.at)] if equals else []
        most = 0 if equals else 1 if inside else _most_values(flag)
        while len(values) < most and index < len(words) and _head(words[index]) is None:
            if values and _STRAY.match(spell_text(words[index].text)):
                _refuse_stray(words[index])
            if values and _may_hold_flags(words[index]):
                _refuse_open_ended(words[index])
            values.append(words[index])
            index += 1
        if not values and (inside or (flag and most and flag.nargs not in ("?", "*"))):
            raise Rule.CANNOT_IMPORT.error(f"{head[0][0]} needs a value", word.at)
        if values and flag and not _most_values(flag):
            hint = f"write --{name} alone" + (f", or --no-{name}" if flag.style == "negatable" else "")
            raise Rule.CANNOT_IMPORT.error(
                f"--{name} takes no value, so vLLM refuses this", word.at, hint=hint
            )
        following = words[index] if index < len(words) and not most and not equals else None
        if following and spell_text(following.text).lower() in ("true", "false"):
            hint = f"write --{name} alone, or --no-{name}"
            raise Rule.CANNOT_IMPORT.error(
                f"--{name} takes no value, so vLLM refuses this", following.at, hint=hint
            )
        yield name, inside, values, word.at, bool(equals)


def _most_values(flag: Flag | None) -> float:
    if flag is None or flag.style == "many":
        return flag.nargs if flag and isinstance(flag.nargs, int) else float("inf")
    return flag.style not in ("negatable", "store_true")


def _may_hold_flags(word: Word) -> bool:
    """Whether the word is only variables that might give flags, as $EXTRA_ARGS does, also under `set -u`."""
    return bool(word.text) and all(
        isinstance(p, Variable)
        and (word.unquoted and not p.or_empty if p.default_text is None else p.default_text[:1] in "-")
        for p in word.text
    )


def _refuse_stray(word: Word) -> NoReturn:
    hint = "a flag starts with two plain dashes, and nothing may follow a \\ at a line's end"
    raise Rule.CANNOT_IMPORT.error(
        f"vLLM cannot read the argument {spell_text(word.text)[:60]!r}", word.at, hint=hint
    )


def _refuse_open_ended(word: Word) -> NoReturn:
    raise Rule.CANNOT_IMPORT.error(
        f"cannot tell which arguments {spell_text(word.text)[:60]} will hold",
        word.at,
        hint="write the flags out; a variable can stand for one flag's value",
    )


def _data(name: str, flag: Flag | None, values: list[Word], at: Position, strict: bool) -> Any:
    if not values:
        return not _negates(name, flag)
    if len(values) > 1:
        return [value.text for value in values]
    text = known_text(values[0].text) or ""
    is_json = flag is not None and flag.style == "json"
    if text.lstrip().startswith(("{", "[") if is_json else "{") and (is_json or flag is None):
        try:
            return parse_json(text)
        except ValueError as error:
            if is_json and strict:
                hint = "a shell removes the quotes of JSON that is not itself in single quotes"
                raise Rule.CANNOT_IMPORT.error(
                    f"--{name} gets {text[:80]}, which is not JSON: {error}", at, hint=hint
                ) from None
    return values[0].text


def parse_json(text: str) -> Any:
    """The data of a JSON text, in which numbers keep their spelling."""

    def refuse(word: str) -> NoReturn:
        raise ValueError(f"{word} is no JSON number")

    if text.count("{") + text.count("[") > MAX_DEPTH // 2:
        depth = 0
        for bracket in re.findall(r"[][{}]", re.sub(r'"(?:[^"\\]|\\.)*+"', "", text)):
            depth += 1 if bracket in "[{" else -1
            if depth > MAX_DEPTH // 2:
                raise ValueError(f"it is nested more than {MAX_DEPTH // 2} levels deep")
    return json.loads(text, parse_float=plain_scalar, parse_int=plain_scalar, parse_constant=refuse)


def _set_inside(tree: dict[str, Any], path: str, word: Word, at: Position) -> None:
    text = known_text(word.text)
    if text is None:
        hint = "write the flag as one JSON argument"
        raise Rule.CANNOT_IMPORT.error(
            "vLLM guesses the type of a dotted key from its value, which is not known", at, hint=hint
        )
    value: Any = text.split(",") if path.endswith("+") else _dotted_value(text)
    keys = path.removesuffix("+").split(".")
    if len(keys) > MAX_DEPTH // 4:
        raise Rule.PAST_LIMIT.error(f"this key has more than {MAX_DEPTH // 4} parts", at)
    for key in reversed(keys):
        value = {key: value}
    _merge(tree, value)


def _dotted_value(text: str) -> Any:
    try:
        return parse_json(text)
    except ValueError:
        size = _SIZE.fullmatch(text)
        if size and (size[2].islower() or size[1].isdigit()):
            unit = (1000 if size[2].islower() else 1024) ** ("kmgt".index(size[2].lower()) + 1)
            return int(size[1]) * unit if size[1].isdigit() else int(float(size[1]) * unit)
        return int(text) if re.fullmatch(r"[-+]?\d{1,30}", text) else text


def _merge(tree: dict[str, Any], update: dict[str, Any]) -> None:
    for key, value in update.items():
        if isinstance(value, dict) and isinstance(tree.get(key), dict):
            _merge(tree[key], value)
        elif isinstance(value, list) and isinstance(tree.get(key), list):
            tree[key] += value
        else:
            tree[key] = value
