"""Whether a compiled launch means what its input meant, however it is started."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from launchspec.base.late_text import Late
from launchspec.base.problems import Position, SpecError
from launchspec.base.rules import Rule
from launchspec.base.yaml_tree import map_leaves, spell
from launchspec.importer.draft import Draft, Key, value_at_start
from launchspec.pipeline.render.targets.registry import abilities_of
from launchspec.pipeline.resolve.launch.evaluate import evaluate
from launchspec.pipeline.resolve.launch.model import Guard, Launch
from launchspec.scan.arguments import parse_json, read_arguments
from launchspec.shell.scope import Text
from launchspec.shell.words import Word, map_texts, variables_in

Start = Mapping[str, str]
Meaning = dict[Key, Any]

_SIMPLIFY = "simplify the line, or import the file without it and add it to the spec"


def prove(draft: Draft, launch: Launch) -> None:
    """Raise an error unless the resolved launch means what the draft does, however it is started.

    A target with shell logic only quotes that launch, so its output needs no proof of its own.
    """
    _compare(draft, launch, lambda start: _of_launch(launch, start, draft))


def prove_output(draft: Draft, launch: Launch, reread: Draft) -> None:
    """Raise an error unless `reread`, the generated file read as an input, means what the draft does."""
    # The compose target writes `gpus` as a reservation under `deploy`.
    for key in (
        [("container", "gpus"), ("container", "deploy")] if ("container", "gpus") in draft.items else ()
    ):
        reread.items.pop(key, None)
        reread.items |= {key: draft.items[key]} if key in draft.items else {}
    _compare(draft, launch, lambda start: _of_draft(reread, start))


def _compare(draft: Draft, launch: Launch, actual: Callable[[Start], Meaning]) -> None:
    for label, start in _starts(draft, launch):
        wanted = _unless_refused(lambda start: _of_draft(draft, start, launch.switches), start)
        found = _unless_refused(actual, start)
        if wanted is None or found is None:
            if wanted is not found:
                what = "is refused, but would start" if wanted is None else "starts, but would be refused"
                needing = (
                    at
                    for text, at in draft.needs
                    if _unless_refused(partial(value_at_start, text), start) is None
                )
                raise Rule.CANNOT_IMPORT.error(
                    f"no spec can express this: {label}the launch {what}",
                    next(needing, draft.at),
                    hint=_SIMPLIFY,
                )
            continue
        for key in {**wanted, **found}:
            if wanted.get(key) != found.get(key):
                was, now = (_shown(meaning.get(key)) for meaning in (wanted, found))
                raise Rule.CANNOT_IMPORT.error(
                    f"no spec can express this: {label}{key[1]} is {was} here, "
                    f"but would be generated as {now}",
                    _position(draft, key),
                    hint=_SIMPLIFY,
                )


def _unless_refused(outcome: Callable[[Start], Any], start: Start) -> Any:
    """The outcome, or None where a variable is missing or a flag is left without its value."""
    with contextlib.suppress(KeyError, SpecError):
        return outcome(start)


def _starts(draft: Draft, launch: Launch) -> Iterator[tuple[str, Start]]:
    """The environments to try, each with a label. Variables interact, so each is tried alone as well."""
    variables = [variable for text, _ in draft.texts() for variable in variables_in(text)]
    samples = {variable.name: str(7000 + index) for index, variable in enumerate(variables)}
    required = {variable.name: samples[variable.name] for variable in variables if variable.default is None}
    yield "", required
    if samples:
        yield "with its variables set, ", samples
        yield "with its variables empty, ", dict.fromkeys(samples, "") | required
    for name in list(dict.fromkeys([*launch.switches, *required, *samples]))[:100]:
        yield f"with {name} set, ", required | {name: "7"}
        yield f"with {name} empty, ", required | {name: ""}
        yield f"with {name} unset, ", {other: value for other, value in samples.items() if other != name}


def _of_draft(draft: Draft, start: Start, switches: Collection[str] = ()) -> Meaning:
    for text, _ in draft.needs:
        value_at_start(text, start)
    meaning = {key: _in_section(key[0], item.data, start, draft) for key, item in draft.items.items()}
    words = [
        word
        for word in draft.words
        if (not word.when or value_at_start((word.when,), start))
        and (not word.bare or value_at_start(word.text, start))
    ]
    return {key: value for key, value in meaning.items() if value is not None} | _of_words(
        words, start, switches
    )


def _in_section(section: str, data: Any, start: Start, draft: Draft) -> Any:
    """A setting's value. One that the target leaves out cannot stop the start."""
    if section == "vars" and not abilities_of(draft.target).packs:
        return _unless_refused(partial(_settled, data), start)
    return _settled(data, start)


def _of_launch(launch: Launch, start: Start, draft: Draft) -> Meaning:
    # The guards are left out, so that any sample passes.
    unguarded = {name: switch._replace(guard=Guard()) for name, switch in launch.switches.items()}
    values = evaluate(
        replace(launch, switches=unguarded), {name: start[name] for name in unguarded if name in start}
    )
    options = launch.targets[0].options if launch.targets else {}
    shell = {**start, **values.switches}
    # A switch is a variable of the shell too.
    meaning: Meaning = {("vars", name): shell[name] for name in unguarded if ("vars", name) in draft.items}
    for section in "vars", "env":
        for name, value in getattr(values, section).items():
            meaning[section, name] = _in_section(section, value.parts, shell, draft)
    if "pack" in options:
        meaning["vars", options["pack"]] = " ".join(
            f"{name}={meaning.pop(('env', name))}" for name in values.env
        )
    if "args" in options:
        meaning["vars", options["args"]] = " ".join(_settled(word, shell) for word in values.arguments)
    else:
        meaning |= _of_words([Word(word, launch.at) for word in values.arguments], shell)
    return meaning | {
        ("container", name): _settled(_texts(value.data), start) for name, value in values.container.items()
    }


def _of_words(words: list[Word], start: Start, switches: Collection[str] = ()) -> Meaning:
    meaning: Meaning = {}
    for name, (data, _) in read_arguments(words).items():
        value = _settled(data, start, _canonical)
        # A switch that is off leaves its flag out. Import warns of that.
        if value != "" or len(data) != 1 or getattr(data[0], "name", "") not in switches:
            meaning["serve", name] = value
    return meaning


def _settled(data: Any, start: Start, finish: Callable[[str], Any] = str) -> Any:
    def settle(text: Text) -> Any:
        value = value_at_start(text, start)
        return None if value is None else finish(value)

    value = map_texts(data, settle)
    return (
        json.dumps(value)
        if isinstance(value, dict | list | bool)
        else value
        if value is None
        else spell(value)
    )


def _canonical(text: str) -> Any:
    """The data of a JSON text, which means the same however it is spaced. Other text stays."""
    with contextlib.suppress(ValueError):
        return parse_json(text) if text.lstrip()[:1] in ("{", "[") else text
    return text


def _texts(data: Any) -> Any:
    return map_leaves(data, lambda leaf: leaf.parts if isinstance(leaf, Late) else leaf)


def _shown(value: str | None) -> str:
    return "not set" if value is None else repr(value if len(value) <= 200 else f"{value[:200]}...")


def _position(draft: Draft, key: Key) -> Position:
    item = read_arguments(draft.words).get(key[1]) if key[0] == "serve" else draft.items.get(key)
    return item.at if item else draft.at
