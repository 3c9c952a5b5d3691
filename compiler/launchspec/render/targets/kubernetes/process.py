"""A container's command and environment. Start-time variables come from a Secret."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from launchspec._rules import Rule
from launchspec.load.parts import Parts, Variable
from launchspec.render.snapshot import Snapshot
from launchspec.resolve._launch.model import Value

# The Secret's keys get this in front, so that one named HOME or PATH does not replace the image's.
PREFIX = "SECRET_"


class Process:
    def __init__(self, snapshot: Snapshot, secret: str, defaults_map: str) -> None:
        self._secret = secret
        self._required: dict[str, None] = {}
        self.defaults: dict[str, str] = {}  # the data of the ConfigMap `defaults_map`
        self._first_reads: dict[str, Value] = {}
        env = [self._entry(key, value) for key, value in snapshot.env.items()]
        self.fields: dict[str, Any] = {}
        if snapshot.launch.serve:
            self.fields["args"] = [self._text(w, v) for v in snapshot.serve.values() for w in v.words]
        for name in self._first_reads:
            if clash := snapshot.env.get(PREFIX + name):
                raise Rule.VARIABLE_CLASH.error(
                    f"the kubernetes target writes {PREFIX}{name} itself", clash.at, hint="rename it"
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

    def _entry(self, key: str, value: Value) -> dict[str, Any]:
        match value.parts:
            case (Variable(name=name, default=None),):
                self._required[name] = None
                return self._from_secret(key, name)
        return {"name": key, "value": self._text(value.parts, value)}

    def _from_secret(self, name: str, key: str) -> dict[str, Any]:
        return {"name": name, "valueFrom": {"secretKeyRef": {"name": self._secret, "key": key}}}

    def _text(self, parts: Parts, value: Value) -> str:
        return "".join([escape(p) if isinstance(p, str) else self._read(p, value) for p in parts])

    def _read(self, variable: Variable, value: Value) -> str:
        first = self._first_reads.setdefault(variable.name, value)
        if variable.default is None:
            self._required[variable.name] = None
        elif self.defaults.setdefault(variable.name, variable.default) != variable.default:
            raise Rule.TARGET_CANNOT_HOLD.error(
                f"{variable.name} has two defaults, and the kubernetes target can give it only one",
                *dict.fromkeys((first.at, value.at)),
                hint="make them equal, or use two variables",
            )
        return f"$({PREFIX}{variable.name})"


def escape(text: str) -> str:
    """Literal text for the kubelet, which reads $(NAME) and $$ in commands and in the environment."""
    return text.replace("$", "$$")
