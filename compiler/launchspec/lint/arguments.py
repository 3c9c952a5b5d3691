"""Read a found start's flags for one release, allowing for placeholders and unknown values."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from launchspec.base.known_values import is_random
from launchspec.base.problems import Problem
from launchspec.base.rules import Rule
from launchspec.base.secrets import PLACEHOLDER, looks_secret
from launchspec.catalog.images import MODULE_ENTRYPOINT
from launchspec.catalog.model import Catalog, Flag
from launchspec.catalog.traits import Trait
from launchspec.scan.arguments import (
    STRAY_HINT,
    FlagWords,
    group_by_flag,
    is_flag,
    is_short,
    most_values,
    short_o,
)
from launchspec.scan.model import FoundStart
from launchspec.scan.server_command import command_problems, runs_module
from launchspec.shell.traced import GAP, Traced

# Text that a template or a person fills in before the file is used.
_TO_FILL_IN = re.compile(
    rf"{PLACEHOLDER.pattern}|\{{\{{.*?\}}\}}|\{{\w+\}}|<[\w ./|-]+>|\.\.\.|\u2026|__[A-Z_]+__|[@%][A-Z_]+[@%]"
    r"|^\[[A-Za-z_ .-]+\]$|^(?:YOUR|REPLACE|CHANGE|TODO)[\w-]*$"
)
_PLAIN = re.compile(r"[a-z0-9/=-]*(?:[._][a-z0-9/=-]+)*").fullmatch
_VARIABLE = re.compile(r"\$(?:\w+|\{[^}]*\}|\([^)]*\))")
_UNKNOWN_FLAG = re.compile(rf"-[^\s=]*{GAP}|--(=|$)")
_FLAG_AND_VALUE = re.compile(r"(--?[\w.-]+)\s+\S")


class FlagUse(NamedTuple):
    """One use of a flag."""

    flag: Flag | None  # None where the release has none of this name
    word: Traced  # with its dashes and dotted keys
    name: Traced
    dotted_keys: str  # with the dot before them
    values: Sequence[Traced]
    is_attached: bool  # the value follows an =


class Arguments(NamedTuple):
    """The arguments of a start."""

    model: Traced | None
    groups: list[FlagUse]
    is_incomplete: bool  # vLLM may get more of them
    problems: list[Problem]  # with arguments that a launch cannot represent
    valued_switches: list[FlagUse]  # each is refused for its value, which an old release may take

    @property
    def flag_names(self) -> set[str]:
        return {use.flag.name for use in self.groups if use.flag}


def with_placeholder_gaps(text: Traced, start: FoundStart) -> Traced:
    """Replace each placeholder with a gap. $NAME is one for envsubst, except in a Dockerfile."""
    if _PLAIN(text.text):
        return text
    text = text if start.kind == "Dockerfile" else text.sub(_VARIABLE, _gap_unless_key)
    return text.sub(_TO_FILL_IN, lambda _: GAP)


def _gap_unless_key(variable: re.Match[str]) -> str:
    """Keep a random text that merely starts with a dollar sign, so that it is reported as a secret."""
    return variable[0] if re.fullmatch(r"\$[^\W_]{12,}", variable[0]) and is_random(variable[0]) else GAP


def read_flags(start: FoundStart, catalog: Catalog) -> Arguments:
    words, is_skipping = [], False
    for word in (with_placeholder_gaps(word, start) for word in start.words):
        # Skip a flag such as --$NAME, and its values.
        is_skipping = (is_skipping or bool(_UNKNOWN_FLAG.match(word.text))) and not is_flag(word.text)
        words += [] if is_skipping else [word]
    leading, groups = group_by_flag(words, [word.text for word in words], catalog.flag)
    switches = [
        FlagUse(
            flag,
            word[: head.end(3)],
            word.group(head, 2),
            "",
            [word[head.end() :]] if is_attached else extra[:1],
            is_attached,
        )
        for word, head, flag, is_attached, _, extra, problem in groups
        if problem and flag and most_values(flag) == 0 and not head[3]
    ]
    uses, problems, loose = [], list(_secrets_read_as_flags(words)), [leading]
    is_incomplete = start.partial or len(words) < len(start.words)
    for group in groups:
        use, extra = _use_of(group, catalog, problems)
        uses += [use] if use else []
        loose.append(extra)
        is_incomplete |= any(map(_is_gap, [*group.values, *group.extra][1:]))
    models: list[Traced] = []
    for run in loose:
        for index, word in enumerate(run):
            is_incomplete |= _is_gap(word) and (bool(models) or not word.mentions("model"))
            # A word after a gap may be the value of a flag in that gap.
            models += [] if any(map(_is_gap, run[:index])) else [word]
    problems += _stray_problems(start, [word for word in models if not _is_gap(word)], uses, catalog)
    problems += command_problems(start, words, catalog)
    return Arguments(models[0] if models else None, uses, is_incomplete, problems, switches)


def _secrets_read_as_flags(words: Sequence[Traced]) -> Iterator[Problem]:
    """Report each secret that starts with a dash, which the launch holds as a flag and not as a value."""
    for flag, value in pairwise(words):
        is_dashed = (
            flag.text.startswith("--") and "=" not in flag.text and re.match(r"-[^\s=]{12,}=*$", value.text)
        )
        if is_dashed and looks_secret(flag.text, value.text) and is_random(value.text):
            yield Rule.LITERAL_SECRET.problem(f"{flag.text} holds a secret as plain text", value.at)


def _is_gap(word: Traced) -> bool:
    return bool(word.text) and not word.text.strip(GAP)


def _use_of(
    group: FlagWords[Traced], catalog: Catalog, problems: list[Problem]
) -> tuple[FlagUse | None, Sequence[Traced]]:
    """Return the flag's use, unless its form is invalid, and the following words that are not its values."""
    word, head, flag, has_attached_value, values, extra, problem = group
    dashes, name, dotted_keys, _ = head.groups()
    values = [word[head.end() :]] if has_attached_value else values
    use = FlagUse(flag, word[: head.end(3)], word.group(head, 2), dotted_keys, values, has_attached_value)
    if flag is None:
        # argparse reads -qawq as -q awq.
        is_joined = dashes == "-" and name != "O" and is_short(catalog, name[0]) and "-" not in name
        return None if is_joined else use, []
    if dashes + name == "-O":
        flag, dotted_keys = short_o(catalog, dotted_keys, values[0].text if values else "")
        use = use._replace(flag=flag, dotted_keys=dotted_keys)
    if head[3] and Trait.DOTTED_KEYS.of(catalog) is False:
        message = f"vLLM {catalog.release} takes no dotted keys, as in {use.word.text}"
        problem = Rule.UNKNOWN_FLAG.problem(message, use.word.at, hint="give the flag one JSON value")
    elif (dashes == "-") != is_short(catalog, name):
        hint = f"write {'--' if dashes == '-' else '-'}{name}"
        message = f'vLLM {catalog.release} has no flag "{dashes}{name}"'
        problem = Rule.UNKNOWN_FLAG.problem(message, use.word.at, hint=hint)
    if problem:
        problems.append(problem)
        return None, []
    # A list ends at a gap, which may hold the next flags.
    known = next((index for index, value in enumerate(values) if index and _is_gap(value)), len(values))
    if known < len(values) and most_values(flag) is not None:
        return None, []
    if values and _is_gap(values[-1]) and extra:
        extra = [values[-1], *extra]
    return use._replace(values=values[:known]), extra


def _stray_problems(
    start: FoundStart, loose: list[Traced], uses: list[FlagUse], catalog: Catalog
) -> list[Problem]:
    """Check the words that belong to no flag. One of them may be the model."""
    is_module = runs_module(start._replace(program=(), by_image=True) if start.misplaced else start, catalog)
    has_model_flag = any(use.word.text == "--model" for use in uses)
    if word := start.misplaced:
        # The module may take `serve` for a positional model, which it ignores.
        is_ignored = is_module and word.text == "serve" and has_model_flag and not loose
        if is_ignored and not Trait.MODULE_LACKS_SERVE_ARGUMENTS.of(catalog):
            return []
        entrypoint = MODULE_ENTRYPOINT if is_module else "vllm serve"
        message = f'the arguments begin with "{word.text}", but the entrypoint is already "{entrypoint}"'
        hint = "leave only the model and the flags, or replace the entrypoint"
        return [Rule.REPEATED_COMMAND.problem(message, word.at, hint=hint)]
    for word in loose:
        if pair := _FLAG_AND_VALUE.match(word.text):
            message = f"{pair[1]} and its value are one argument, which vLLM does not take for a flag"
            hint = f"make them two, or write {pair[1]}=VALUE"
            return [Rule.REPEATED_COMMAND.problem(message, word.at, hint=hint)]
    # `vllm serve` moves the value of --model to the front, where it is the one model.
    is_serve = start.program[-1].text == "serve" if start.program else not is_module
    has_model = is_serve and has_model_flag and not Trait.SERVE_REFUSES_MODEL_FLAG.of(catalog)
    malformed = [word for word in loose if not word.text.strip() or word.text[0] in "-\u2013\u2014"]
    for word in (malformed or loose[not has_model :])[:1]:
        hint = STRAY_HINT if malformed else "the model is already named; quote a value that holds spaces"
        message = f'vLLM takes no argument "{word.text[:60].replace(GAP, "...")}" here'
        return [Rule.UNKNOWN_FLAG.problem(message, word.at, hint=hint)]
    return []
