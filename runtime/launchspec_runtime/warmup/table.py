"""Read a generated warmup table and select the groups that apply."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

FORMAT = 1
MAX_BYTES = 64 * 2**20
SLOW_SECONDS = 2  # a table records the compile time of a group that takes this long

Parameters = dict[str, Any]

_RECORDED_TYPES = {
    "card": str,
    "vllm": str,
    "moe": dict,
    "inspection": dict,
    "engine-imports": list,
    "engine-imports-after-cuda": list,
    "engine-env": dict,
    "torch-compiled": list,
    "fewer-passes": str,
}


class WarmupError(Exception):
    """A table cannot be read, or a case cannot be warmed."""


class NoDeviceError(WarmupError):
    """There is no GPU to compile for."""


class WarmupCase(NamedTuple):
    parameters: Parameters
    # Similar to a recorded launch but never seen, so the kernel may not accept it.
    guessed: bool = False


class WarmupGroup(NamedTuple):
    name: str
    cases: tuple[WarmupCase, ...]
    # Exactly one is set: the runtime function that launches a case, or a Triton kernel's `module:name`.
    adapter: str | None = None
    kernel: str | None = None
    seconds: int = 0  # to compile its slowest case, where that was recorded


class BackendRule(NamedTuple):
    backends: tuple[str, ...]
    groups: tuple[str, ...]


class WarmupTable(NamedTuple):
    name: str
    groups: tuple[WarmupGroup, ...]
    rules: tuple[BackendRule, ...]
    recorded: Parameters  # facts about the start in which it was recorded

    def unconditional(self) -> list[WarmupGroup]:
        """Return the groups that no rule names, which run for every backend."""
        ruled = {name for rule in self.rules for name in rule.groups}
        return [group for group in self.groups if group.name not in ruled]

    def conditional(self, backends: Collection[str]) -> list[WarmupGroup]:
        """Return the groups of the first rule that matches any of these attention backends."""
        by_name = {group.name: group for group in self.groups}
        for rule in self.rules:
            if any(backend in backends for backend in rule.backends):
                return [by_name[name] for name in rule.groups]
        return []

    def select(self, backends: Collection[str]) -> list[WarmupGroup]:
        return self.unconditional() + self.conditional(backends)

    def select_or_all(self, backends: Collection[str]) -> list[WarmupGroup]:
        """Return the groups for these backends, or all groups if no backend is given."""
        return self.select(backends) if backends else list(self.groups)


def tables_from_environment() -> list[str]:
    return [path for path in os.environ.get("LAUNCHSPEC_WARMUP", "").split(":") if path]


def read_table(path: str | os.PathLike[str]) -> WarmupTable:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise WarmupError(f"cannot read {path}: {error.strerror}; `launchspec generate` writes it") from None
    if len(content) > MAX_BYTES:
        raise WarmupError(f"{path} is larger than {MAX_BYTES // 2**20} MiB, the limit for a warmup table")
    return parse_table(content, str(path))


def parse_table(content: bytes, origin: str) -> WarmupTable:
    try:
        data = json.loads(content)
        version = _field(data, "format", int)
        if version > FORMAT:
            raise WarmupError(
                f"{origin} has format {version}, and this runtime reads up to {FORMAT}; upgrade launchspec"
            )
        groups = tuple(_group(entry) for entry in _items(data, "groups", dict))
        rules = tuple(
            BackendRule(tuple(_items(rule, "match", str)), tuple(_items(rule, "run", str)))
            for rule in _items(data, "backends", dict)
        )
        unknown = {name for rule in rules for name in rule.groups} - {group.name for group in groups}
        if unknown:
            raise ValueError(f'a rule runs "{min(unknown)}", which is no group')
        return WarmupTable(_field(data, "name", str), groups, rules, _recorded(data))
    except (ValueError, RecursionError) as error:
        raise WarmupError(
            f"{origin} is not a warmup table ({error}); `launchspec generate` writes one from a spec"
        ) from None


def _group(data: Parameters) -> WarmupGroup:
    shared = _field(data, "shared", dict)

    def cases(key: str, guessed: bool) -> Iterator[WarmupCase]:
        return (WarmupCase({**shared, **case}, guessed) for case in _items(data, key, dict))

    kind = "kernel" if "kernel" in data else "adapter"
    listed = (*cases("cases", False), *cases("guesses", True))
    seconds = _field(data, "seconds", int) if "seconds" in data else 0
    return WarmupGroup(_field(data, "name", str), listed, seconds=seconds, **{kind: _field(data, kind, str)})


def _recorded(data: Parameters) -> Parameters:
    recorded: Parameters = _field(data, "recorded", dict) if "recorded" in data else {}
    for key, expected in _RECORDED_TYPES.items():
        if key in recorded:
            _field(recorded, key, expected)
    return recorded


def _field(data: Any, key: str, expected: type) -> Any:
    if not isinstance(data, dict) or type(data.get(key)) is not expected:
        raise ValueError(f'"{key}" is missing or has the wrong type')
    return data[key]


def _items(data: Any, key: str, expected: type) -> list[Any]:
    items: list[Any] = _field(data, key, list)
    if any(type(item) is not expected for item in items):
        raise ValueError(f'an item of "{key}" has the wrong type')
    return items
