"""A container's command and environment. Start-time variables come from a Secret, or from `value-from`."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

from launchspec._rules import Rule
from launchspec.diagnostics import SpecError
from launchspec.load.parts import Parts, Variable, join_parts
from launchspec.render.snapshot import Snapshot
from launchspec.resolve._launch.model import Value

# The Secret's keys get this in front, so that one named HOME or PATH does not replace the image's.
PREFIX = "SECRET_"


class Process:
    def __init__(
        self, snapshot: Snapshot, secret: str, defaults_map: str, given: Collection[str] = ()
    ) -> None:
        """`given` are the variables that the container has already."""
        self._secret = secret
        self._target = snapshot.target
        self._sources = dict.fromkeys(given, "container") | snapshot.target.options.get("value-from", {})
        self._declared: set[str] = set()  # the variables of `value-from` whose entries are written
        self._early: set[str] = set()  # those that are read so far, whose entries have to come first
        self._required: dict[str, None] = {}
        self.defaults: dict[str, str] = {}  # the data of the ConfigMap `defaults_map`
        self._first_reads: dict[str, Value] = {}
        env = [entry for key, value in snapshot.env.items() if (entry := self._entry(key, value))]
        if self._sources:
            first = (
                name
                for name, source in self._sources.items()
                if isinstance(source, dict) and name not in self._declared
            )
            env[:0] = ({"name": name, "valueFrom": self._sources[name]} for name in first)
        self.fields: dict[str, Any] = {}
        if snapshot.launch.serve:
            spelling = snapshot.target.options.get("spelling", ())
            self.fields["args"] = [
                self._text(word, value)
                for value in snapshot.serve.values()
                for word in _spelt(value, spelling)
            ]
        for name in self._first_reads:
            if clash := snapshot.env.get(PREFIX + name):
                raise Rule.VARIABLE_CLASH.error(
                    f"the {self._target.name} target writes {PREFIX}{name} itself", clash.at, hint="rename it"
                )
        if self.defaults:
            # Of two sources, the later wins.
            self.fields["envFrom"] = [
                {"prefix": PREFIX, "configMapRef": {"name": defaults_map}},
                {"prefix": PREFIX, "secretRef": {"name": secret, "optional": True}},
            ]
        # $(NAME) sees only the entries above it.
        read = [
            self._from_secret(PREFIX + name, name) for name in self._first_reads if name in self._required
        ]
        if read or env:
            self.fields["env"] = read + env

    def usage(self) -> Iterator[str]:
        if self._required:
            yield f"It needs these keys in the Secret {self._secret}: {', '.join(self._required)}."
        if optional := [name for name in self.defaults if name not in self._required]:
            yield f"It reads these keys of the Secret {self._secret}, if there: {', '.join(optional)}."

    def _entry(self, key: str, value: Value) -> dict[str, Any] | None:
        if key in self._sources:
            return self._sourced_entry(key, value)
        match value.parts:
            case (Variable(name=name, default=None),) if name not in self._sources:
                self._required[name] = None
                return self._from_secret(key, name)
        return {"name": key, "value": self._text(value.parts, value)}

    def _sourced_entry(self, key: str, value: Value) -> dict[str, Any] | None:
        """The entry of a variable that has a source, which takes the place of any plain value."""
        source = self._sources[key]
        match value.parts:
            case (Variable(default=default),) if default and _is_optional(source):
                raise self._may_be_missing(key, value)
            case (_, _, *_) if any(isinstance(part, Variable) and part.name == key for part in value.parts):
                message = f"{key} comes from value-from, so it cannot be made from itself"
                raise Rule.VARIABLE_CLASH.error(message, value.at, hint="give the source another name")
        if key in self._early or not isinstance(source, dict):
            return None
        self._declared.add(key)
        return {"name": key, "valueFrom": source}

    def _may_be_missing(self, name: str, value: Value) -> SpecError:
        return Rule.TARGET_CANNOT_HOLD.error(
            f"the source of {name} is optional, and a pod has no default for it",
            value.at,
            hint="remove optional from its value-from",
        )

    def _from_secret(self, name: str, key: str) -> dict[str, Any]:
        return {"name": name, "valueFrom": {"secretKeyRef": {"name": self._secret, "key": key}}}

    def _text(self, parts: Parts, value: Value) -> str:
        return "".join([escape(p) if isinstance(p, str) else self._read(p, value) for p in parts])

    def _read(self, variable: Variable, value: Value) -> str:
        if variable.name in self._sources:
            if _is_optional(self._sources[variable.name]):
                raise self._may_be_missing(variable.name, value)
            self._early.add(variable.name)
            return f"$({variable.name})"
        first = self._first_reads.setdefault(variable.name, value)
        if variable.default is None:
            self._required[variable.name] = None
        elif self.defaults.setdefault(variable.name, variable.default) != variable.default:
            raise Rule.TARGET_CANNOT_HOLD.error(
                f"{variable.name} has two defaults, and the {self._target.name} target can give it only one",
                *dict.fromkeys((first.at, value.at)),
                hint="make them equal, or use two variables",
            )
        return f"$({PREFIX}{variable.name})"


def _is_optional(source: Any) -> bool:
    return isinstance(source, dict) and any(
        isinstance(one, dict) and one.get("optional") for one in source.values()
    )


def _spelt(value: Value, spelling: Collection[str]) -> tuple[Parts, ...]:
    """The words of one argument, in the target's `spelling`."""
    words = value.words
    if "model-flag" in spelling and words == (value.parts,):
        words = ("--model",), *words
    if "equals" in spelling and len(words) == 2:
        return (join_parts((*words[0], "=", *words[1])),)
    return words


def escape(text: str) -> str:
    """Literal text for the kubelet, which reads $(NAME) and $$ in commands and in the environment."""
    return text.replace("$", "$$")
