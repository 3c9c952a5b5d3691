"""A draft in the spec language: start-time variables become switches or $expand."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from launchspec.base.late_text import NestedDefault, Variable
from launchspec.base.problems import Position, Report
from launchspec.base.rules import Rule
from launchspec.base.yaml_reader import plain_scalar
from launchspec.base.yaml_tree import spell
from launchspec.importer.draft import Draft, Key
from launchspec.importer.formats.kubernetes_spelling import as_spaced
from launchspec.importer.spec_file import Line, Spec, _option_lines
from launchspec.importer.switches import find_switches, never_empty
from launchspec.pipeline.render.targets.registry import TARGETS
from launchspec.scan.arguments import read_arguments
from launchspec.scan.yaml_input import embedded
from launchspec.shell.scope import Choice, Text, join_text, known_text
from launchspec.shell.words import Item, Word, map_texts, texts_in, variables_in

# The others would fix a switch at its default, where $expand keeps it open.
TARGETS_WITH_SWITCHES = tuple(name for name, target in TARGETS.items() if target.abilities.switches)

_LONG = 100


def lower(draft: Draft) -> tuple[Spec, dict[int, Key]]:
    """The spec, and the key that each line of the input went to."""
    lowering = _Lowering(draft)
    report = Report()
    for key, item in draft.items.items():
        with report.catching():
            lowering.add(key, item)
    report.raise_if_errors()
    settings = read_arguments([word for word in draft.words if not word.when], draft.warn)
    for name, item in (as_spaced(settings, draft.words) if draft.objects else settings).items():
        lowering.add(("serve", name), item)
    for variable in dict.fromkeys(word.when for word in draft.words if word.when):
        words = [Word(("model",), draft.at), *(word for word in draft.words if word.when == variable)]
        for name, item in list(read_arguments(words, draft.warn).items())[1:]:
            lowering.add_while_on(variable, ("serve", name), item)
    omitted = [
        section for section in ("vars", "container") if any(key[0] == section for key in lowering.spec.lines)
    ]
    if draft.target == "script" and omitted:
        lowering.spec.lines["targets", "script"].data["omit"] = omitted
    return lowering.spec, draft.moved | lowering.went_to


class _Lowering:
    """A spec in the making, to which a draft's items are added one by one."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.went_to: dict[int, Key] = {}
        ordered = {"serve"} if "args" in draft.options else set()
        ordered |= {"env", "switches"} if "pack" in draft.options else set()
        ordered |= {"env", "serve"} if draft.objects else set()
        self.spec = Spec(
            "overlay" if draft.is_overlay else "launch", draft.name, draft.at, ordered=frozenset(ordered)
        )
        if not draft.is_overlay:
            options = map_texts(draft.options, self._scalar)
            self.spec.lines |= _option_lines(draft.target, options, draft.at, draft.places)
            self.went_to |= {
                line.at.line: key for key, line in self.spec.lines.items() if line.at != draft.at
            }
        self.never_empty = never_empty(draft)
        self.switches: dict[str, dict[str, Any]] = {}
        for name, (variable, at) in find_switches(draft).items():
            self.switches[name] = {"default": _typed(variable.default)} if variable.default else {}
            self.spec.lines["switches", name] = Line(self.switches[name], at)
        for variable, guard in draft.guards.items():
            fields = self._switch(variable, guard.at)
            fields |= {
                name: list(map(_typed, data)) if name == "choices" else data
                for name, data in guard.data.items()
            }
            self._went(guard.at, ("switches", variable.name))

    def _went(self, at: Position, key: Key) -> None:
        if at.file not in self.draft.sourced:
            self.went_to.setdefault(at.line, key)

    def add(self, key: Key, item: Item) -> None:
        data, at = item
        match data:
            case (Variable(name, _, False),) if (
                isinstance(data, tuple)
                and name in self.switches.keys() - self.never_empty
                and key[0] != "container"
            ):
                self._went(at, ("switches", name))
                # Off, a switch would unset an `env` key, where the input leaves it empty.
                if key[0] != "env":
                    if key != ("vars", name):
                        self._sets(name, key)
                    return
        choices = [piece for text in texts_in(data) for piece in text if isinstance(piece, Choice)]
        if choices:
            self._add_choices(key, item, choices)
        else:
            self.spec.lines[key] = Line(self._value(key, data, at), at)
            self._went(at, key)

    def add_while_on(self, variable: Variable, key: Key, item: Item, suffix: str = "") -> None:
        fields = self._switch(variable, item.at)
        if (
            item.data == (variable,)
            and not suffix
            and key not in self.spec.lines
            and key != ("vars", variable.name)
        ):
            self._sets(variable.name, key)
        else:
            value = self._value(key, item.data, item.at)
            fields.setdefault("also", {}).setdefault(key[0], {})[key[1] + suffix] = value
        self._went(item.at, ("switches", variable.name))

    def _sets(self, name: str, key: Key) -> None:
        fields, path = self.switches[name], ".".join(key)
        earlier = fields.get("sets", [])
        fields["sets"] = [*([earlier] if isinstance(earlier, str) else earlier), path] if earlier else path

    def _switch(self, variable: Variable, at: Position) -> dict[str, Any]:
        if variable.name in self.switches:
            return self.switches[variable.name]
        scope = embedded(f"${{{variable.name}", at)
        at = scope.at(0, len(scope.file.text))
        message = f"this depends on whether {variable.name} is empty, "
        if self.draft.target in TARGETS_WITH_SWITCHES:
            hint = f"read it everywhere as ${{{variable.name}-default}}, with one default"
            raise Rule.CANNOT_IMPORT.error(message + "but that cannot be a switch", at, hint=hint)
        hint = "write it with a default, as in ${NAME:-text}, and no :+"
        raise Rule.CANNOT_IMPORT.error(
            message + f"and the {self.draft.target} target has no switches", at, hint=hint
        )

    def _add_choices(self, key: Key, item: Item, choices: list[Choice]) -> None:
        data, at = item
        variable = choices[0].variable
        for choice in choices:
            self._switch(choice.variable, at)
        nested = any(
            isinstance(piece, Choice)
            for choice in choices
            for piece in (*(choice.on or ()), *(choice.off or ()))
        )
        if not nested and key[0] != "container" and all(choice.on is not None for choice in choices):
            if all(choice.variable == variable for choice in choices):
                if choices[0].off is not None:
                    self.add(key, Item(map_texts(data, lambda text: join_text(_branch(text, False))), at))
                self.add_while_on(
                    variable, key, Item(map_texts(data, lambda text: join_text(_branch(text, True))), at)
                )
                return
            if (
                key[0] != "serve"
                and data[-len(choices) :] == tuple(choices)
                and not any(c.off for c in choices)
            ):
                self.add(key, Item(data[: -len(choices)], at))
                for choice in choices:
                    self.add_while_on(choice.variable, key, Item(_trimmed(choice.on or ()), at), "+")
                return
        hint = "a switch can replace a value while it is on, or add words to its end"
        raise Rule.CANNOT_IMPORT.error(
            f"no switch can express how {key[1]} depends on {variable.name}", at, hint=hint
        )

    def _value(self, key: Key, data: Any, at: Position) -> Any:
        section = key[0]
        if section == "serve" and isinstance(data, dict | list) and not any(True for _ in texts_in(data)):
            return {"$literal": data} if _needs_literal(data) else data
        text = known_text(data) if isinstance(data, tuple) else None
        if (
            section in ("vars", "env")
            and text
            and len(text) > _LONG
            and " " in text
            and text.split() == text.split(" ")
        ):
            return list(map(_typed, text.split()))
        for variable in (variable for inner in texts_in(data) for variable in variables_in(inner)):
            if "}" in (variable.default or "") and variable.name not in self.switches:
                hint = f"write it as ${{{variable.name}-...}} in a bash file, which becomes a switch"
                raise Rule.CANNOT_IMPORT.error(
                    f"$expand cannot hold the }} in the default of {variable.name}", at, hint=hint
                )

        def typed(inner: Text) -> Any:
            scalar = self._scalar(inner)
            return _typed(scalar, booleans=section != "serve") if isinstance(scalar, str) else scalar

        return map_texts(data, self._scalar if section == "container" else typed)

    def _scalar(self, text: Text) -> Any:
        literal = known_text(text)
        return {"$expand": "".join(map(self._spelled, text))} if literal is None else literal

    def _spelled(self, piece: str | Variable | Choice) -> str:
        if not isinstance(piece, Variable):
            return str(piece).replace("$", "$$")
        if piece.default is None or (piece.name in self.switches and not piece.or_empty):
            return f"${{{piece.name}{':?' if piece.or_empty or piece.name in self.never_empty else ''}}}"
        default = piece.default.parts if isinstance(piece.default, NestedDefault) else (piece.default,)
        return f"${{{piece.name}{':' if piece.or_empty else ''}-{''.join(map(self._spelled, default))}}}"


def _typed(text: str, booleans: bool = False) -> Any:
    """The number or boolean that is spelled just as this text, or else the text."""
    value = plain_scalar(text)
    return (
        text if value is None or (isinstance(value, bool) and not booleans) or spell(value) != text else value
    )


def _branch(text: Text, on: bool) -> Iterator[str | Variable | Choice]:
    for piece in text:
        yield from ((piece.on if on else piece.off) or ()) if isinstance(piece, Choice) else (piece,)


def _trimmed(text: Text) -> Text:
    return join_text((text[0].lstrip(" "), *text[1:])) if text and isinstance(text[0], str) else text


def _needs_literal(data: Any) -> bool:
    """Whether the spec language would take something in this JSON for an instruction."""
    if isinstance(data, dict):
        return any(
            item is None or re.search(r"^\$|[+-]$", key) or _needs_literal(item) for key, item in data.items()
        )
    return isinstance(data, list) and any(map(_needs_literal, data))
