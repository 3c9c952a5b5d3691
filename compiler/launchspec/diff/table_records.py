"""Read kernel choices, warmup tables and trace tables from generated files, and compare warmup tables."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

from launchspec.diff.value_changes import ABSENT, Change, compare_data, same
from launchspec.pipeline.render.tables.kernels import RECORD_FILE
from launchspec.pipeline.resolve.kinds.kernel_model import canonical

_CASE_LISTS = ("cases", "guesses")


def read_tables(files: Mapping[str, bytes]) -> dict[str, dict[str, Any]]:
    """Parse the tables among the generated files, and return them by kind and name."""
    tables: dict[str, dict[str, Any]] = {"kernels": {}, "warmup": {}, "trace": {}}
    for path, content in files.items():
        top = path.partition("/")[0]
        folder, base = posixpath.split(path)
        name = base.removesuffix(".json")
        if top == "fla" and base == RECORD_FILE:
            tables["kernels"].setdefault(folder, {})["recorded"] = _body(content.partition(b"\n")[2])
        elif top == "fla":
            tables["kernels"].setdefault(folder, {})[name] = _kernel(json.loads(content))
        elif top == "warmup":
            table = _body(content)
            tables[top][name] = table | {"groups": dict(map(_group, table["groups"]))}
        elif top == "trace":
            tables[top][name] = _body(content)
    return tables


def _body(content: bytes) -> dict[str, Any]:
    return {key: value for key, value in json.loads(content).items() if key not in ("format", "name")}


def _kernel(data: dict[str, Any]) -> dict[str, Any]:
    entries = data.get("autotune_entries", {}).values()
    default = {"default": data["default_config"]} if "default_config" in data else {}
    return {canonical(entry["autotune_key"]): entry["config"] for entry in entries} | default


def _group(data: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    lists = {field: [dict(case) for case in data[field]] for field in _CASE_LISTS}
    return str(data.pop("name")), data | lists | {"shared": dict(data["shared"])}


def compare_warmup(old: dict[str, Any], new: dict[str, Any]) -> Iterator[Change]:
    yield from compare_data(("backends",), old.get("backends", ABSENT), new.get("backends", ABSENT))
    before, after = old["groups"], new["groups"]
    for name in sorted({*before, *after}):
        if name in before and name in after:
            yield from _compare_group(("groups", name), before[name], after[name])
        else:
            yield from compare_data(("groups", name), before.get(name, ABSENT), after.get(name, ABSENT))


def _compare_group(path: tuple[str, ...], old: dict[str, Any], new: dict[str, Any]) -> Iterator[Change]:
    """Yield a group's changes. Cases have no order, and a parameter shared by all is compared once."""
    if same(old, new):
        return
    common = sorted(old["shared"].keys() & new["shared"].keys())
    for field in "adapter", "kernel":
        yield from compare_data((*path, field), old.get(field, ABSENT), new.get(field, ABSENT))
    for key in common:
        yield from compare_data((*path, "shared", key), old["shared"][key], new["shared"][key])
    for field in _CASE_LISTS:
        before, after = (_full_cases(group, field, common) for group in (old, new))
        if removed := [case for text, case in before.items() if text not in after]:
            yield Change((*path, field), "items-removed", old=removed)
        if added := [case for text, case in after.items() if text not in before]:
            yield Change((*path, field), "items-added", new=added)


def _full_cases(group: dict[str, Any], field: str, common: list[str]) -> dict[str, Any]:
    shared = {key: value for key, value in group["shared"].items() if key not in common}
    return {canonical(shared | case): shared | case for case in group[field]}
