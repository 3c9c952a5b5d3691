"""A start's words, grouped under their flags by one release. A word that is open or wrong stops nothing."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from launchspec.base.problems import Problem
from launchspec.base.rules import Rule
from launchspec.base.secrets import PLACEHOLDER
from launchspec.catalog.model import Catalog, Flag
from launchspec.scan.model import FoundStart
from launchspec.shell.traced import GAP, Traced

_HEAD = re.compile(r"(--?)([A-Za-z][\w-]*)((?:\.[^=.\s]+)*)(=|\Z)")
# What a template or a person fills in before the file is used.
_TO_FILL_IN = re.compile(
    rf"{PLACEHOLDER.pattern}|\{{\{{.*?\}}\}}|\{{\w+\}}|<[\w ./|-]+>|\.\.\.|\u2026|__[A-Z_]+__|[@%][A-Z_]+[@%]"
    r"|^\[[A-Za-z_ .-]+\]$|^(?:YOUR|REPLACE|CHANGE|TODO)[\w-]*$"
)
_VARIABLE = re.compile(r"\$(?:\w+|\{[^}]*\}|\([^)]*\))")
_FLAG_AND_VALUE = re.compile(r"(--?[\w.-]+)\s+\S")


class Group(NamedTuple):
    """One use of a flag."""

    flag: Flag | None  # None where the release has none of this name
    word: Traced  # with its dashes and dotted keys
    name: Traced
    dotted_keys: str  # the dotted keys, with the dot before them
    values: Sequence[Traced]


class Arguments(NamedTuple):
    """All that a start's words say."""

    model: Traced | None
    groups: list[Group]
    is_incomplete: bool  # vLLM may get more of them
    problems: list[Problem]  # what no launch can hold


def unfilled(text: Traced, start: FoundStart) -> Traced:
    """The text with a gap for each placeholder. envsubst makes one of $NAME, but not in a Dockerfile."""
    text = text if start.kind == "Dockerfile" else text.sub(_VARIABLE, lambda _: GAP)
    return text.sub(_TO_FILL_IN, lambda _: GAP)


def read_groups(start: FoundStart, catalog: Catalog) -> Arguments:
    # The words before the first flag, and then each flag with those after it.
    runs: list[list[Traced]] = [[]]
    for word in (unfilled(word, start) for word in start.words):
        word = word.sub(r"^-O(?=\d)", lambda _: "-O=")
        runs += (
            [[]] if _HEAD.match(word.text) or re.match(rf"-\S*{GAP}|--$", word.text.partition("=")[0]) else []
        )
        runs[-1].append(word)
    groups, problems, is_incomplete = [], list[Problem](), start.partial
    loose = [runs[0]]
    for first, *rest in runs[1:]:
        if head := _HEAD.match(first.text):
            group, left = _group(first, head, rest, catalog, problems)
            groups += [group] if group else []
            loose.append(left)
            is_incomplete |= any(map(_is_gap, rest[1:]))
        else:
            is_incomplete = True
    models: list[Traced] = []
    for run in loose:
        for index, word in enumerate(run):
            is_incomplete |= _is_gap(word) and (bool(models) or not word.mentions("model"))
            # What follows a gap may be the value of a flag in it.
            models += [] if any(map(_is_gap, run[:index])) else [word]
    problems += _strays(start, [word for word in models if not _is_gap(word)], groups)
    return Arguments(models[0] if models else None, groups, is_incomplete, problems)


def _is_gap(word: Traced) -> bool:
    return bool(word.text) and not word.text.strip(GAP)


def _group(
    word: Traced, head: re.Match[str], rest: list[Traced], catalog: Catalog, problems: list[Problem]
) -> tuple[Group | None, list[Traced]]:
    """The flag's use, unless vLLM stumbles on its form, and the words after it that are not its values."""
    dashes, name, inside, equals = head.groups()
    written, flag = word[: head.end(3)], catalog.flag(name)
    group = Group(flag, written, word.group(head, 2), inside, [word[head.end() :]] if equals else rest)
    if flag is None:
        # argparse reads -qawq as -q awq.
        is_joined = dashes == "-" and _is_short(catalog, name[0]) and "-" not in name
        return None if is_joined else group, []
    if (dashes == "-") != _is_short(catalog, name):
        hint = f"write {'--' if dashes == '-' else '-'}{name}"
        message = f'vLLM {catalog.release} has no flag "{dashes}{name}"'
        problems.append(Rule.UNKNOWN_FLAG.problem(message, written.at, hint=hint))
        return None, []
    is_switch = not inside and flag.style in ("negatable", "store_true")
    most = 0 if is_switch else 1 if inside or flag.style != "many" else flag.nargs
    count = 0 if equals else most if isinstance(most, int) else len(rest)
    values, left = group.values if equals else rest[:count], rest[count:]
    if is_switch and (equals or (left and left[0].text.lower() in ("true", "false"))):
        hint = f"write --{name} alone" + (f", or --no-{name}" if flag.style == "negatable" else "")
        message = f"--{name} takes no value, so vLLM refuses this"
        problems.append(Rule.REFUSED_VALUE.problem(message, written.at, hint=hint))
        return None, []
    if not values and not is_switch and (inside or flag.nargs not in ("?", "*")):
        problems.append(Rule.REFUSED_VALUE.problem(f"{written.text} needs a value", written.at))
        return None, []
    # A list ends at a gap, which may hold the next flags.
    known = next((index for index, value in enumerate(values) if index and _is_gap(value)), len(values))
    if known < len(values) and isinstance(most, int):
        return None, []
    if values and _is_gap(values[-1]) and left:
        left = [values[-1], *left]
    return group._replace(values=values[:known]), left


def _is_short(catalog: Catalog, name: str) -> bool:
    flag = catalog.flag(name)
    facts = catalog.flags.get(flag.name, {}) if flag else {}
    return name == "O" or f"-{name}" in facts.get("aliases", ())


def _strays(start: FoundStart, loose: list[Traced], groups: list[Group]) -> list[Problem]:
    """The problems of the words that belong to no flag. One of them may be the model."""
    if start.misplaced:
        message = (
            f'the arguments begin with "{start.misplaced.text}", but the entrypoint is already "vllm serve"'
        )
        hint = "leave only the model and the flags, or replace the entrypoint"
        return [Rule.REPEATED_COMMAND.problem(message, start.misplaced.at, hint=hint)]
    for word in loose:
        if pair := _FLAG_AND_VALUE.match(word.text):
            message = f"{pair[1]} and its value are one argument, which vLLM does not take for a flag"
            hint = f"make them two, or write {pair[1]}=VALUE"
            return [Rule.REPEATED_COMMAND.problem(message, word.at, hint=hint)]
    # `vllm serve` moves the value of --model to the front, where it is the one model.
    is_serve = not start.program or start.program[-1].text == "serve"
    has_model = is_serve and any(group.word.text == "--model" for group in groups)
    odd = [word for word in loose if not word.text.strip() or word.text[0] in "-\u2013\u2014"]
    for word in (odd or loose[not has_model :])[:1]:
        hint = (
            "a flag starts with two plain dashes, and nothing may follow a \\ at a line's end"
            if odd
            else "the model is already named; quote a value that holds spaces"
        )
        message = f'vLLM takes no argument "{word.text[:60].replace(GAP, "...")}" here'
        return [Rule.UNKNOWN_FLAG.problem(message, word.at, hint=hint)]
    return []
