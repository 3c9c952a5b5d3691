"""A launch's meaning as plain JSON data. Bundles store it, so its shape is a format.

Two spellings that give a process the same thing become the same data: 1 and "1", a list and its words,
a mapping and its JSON text. What is read at start is spelled as in a spec, {"$expand": text}, with
"quoted": false where JSON gets it without quotes.
"""

from __future__ import annotations

import hashlib
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from launchspec.base.late_text import Late, Parts, literal_text
from launchspec.base.problems import SpecError
from launchspec.base.value_text import to_json
from launchspec.base.yaml_tree import spell
from launchspec.catalog.gpus import find_cards
from launchspec.pipeline.resolve.launch.evaluate import bind, choose, switch_values
from launchspec.pipeline.resolve.launch.model import Gpu, Launch, Setting, Switch, Value
from launchspec.pipeline.resolve.launch.runtime_settings import TABLE_VARIABLES
from launchspec.pipeline.resolve.layers.reader import VALUE_SECTIONS
from launchspec.pipeline.resolve.sections import cache

EXPAND = "$expand"

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?").fullmatch
_MAX_NESTING = 100

_CASE = {
    "type": "object",
    "required": ["when"],
    "properties": {"when": {"type": "object", "additionalProperties": {"type": ["string", "null"]}}},
}
# What a comparison relies on. Everything else is compared as it comes.
SHAPE = {
    "type": "object",
    "required": ["switches", "switched", "kernels", "warmup"],
    "properties": {
        "switches": {"type": "object"},
        "switched": {
            "type": "object",
            "additionalProperties": {
                "type": "object",
                "additionalProperties": {"type": "array", "items": _CASE},
            },
        },
        **{section: {"type": "object"} for section in (*VALUE_SECTIONS, "kernels")},
        "warmup": {"type": "array", "items": {"type": "string"}},
    },
}
FORMAT = 1


def record_of(launch: Launch) -> dict[str, Any]:
    """The launch's record: each section as a plain start gives it, and under "switched" every case."""
    defaults = switch_values(launch, {})
    record: dict[str, Any] = {}
    switched: dict[str, dict[str, Any]] = {}
    for section in VALUE_SECTIONS:
        values = _started(getattr(launch, section), defaults)
        record[section] = {
            key: _value(section, value) for key, value in values if _has_effect(section, value)
        }
        for key, setting in getattr(launch, section).items() if launch.switches else ():
            if _is_switched(setting, launch.switches):
                switched.setdefault(section, {})[key] = _cases(section, setting)
    # These only repeat `kernels`, `warmup` and `cache`.
    for edit in (edit for layer in launch.layers if layer.kind == "tables" for edit in layer.edits):
        if edit.path[1] in (*TABLE_VARIABLES, *cache.VARIABLES):
            record["env"].pop(edit.path[1], None)
    if launch.cache:
        record["cache"] = launch.cache.to_json()
    if launch.gpu:
        record["gpu"] = _gpu(launch.gpu)
    # No argument shows these.
    if adapters := {name: commit for role, name, commit in launch.locked if role == "adapter"}:
        record["adapters"] = adapters
    if launch.pairs_with:
        record["pairs-with"] = launch.pairs_with.name
    choice, vllm = launch.kernels, launch.vllm
    return record | {
        "switches": {name: _switch(switch) for name, switch in launch.switches.items()},
        "switched": switched,
        "kernels": _given(folder=choice.folder, repo=choice.repo, revision=choice.revision) if choice else {},
        "warmup": list(launch.warmup),
        "vllm": _given(release=vllm.release) if vllm else {},
        "targets": {target.name: _tree(_given(**target.options)) for target in launch.targets},
    }


def _started(settings: Mapping[str, Setting], defaults: Mapping[str, str]) -> Iterator[tuple[str, Value]]:
    """The values of a plain start. One that refuses its switch's default stays as it is written."""
    for key, setting in settings.items():
        if (case := choose(setting, defaults)) and case.value:
            try:
                yield key, bind(case.value, defaults)
            except SpecError:
                yield key, case.value


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _gpu(gpu: Gpu) -> dict[str, Any]:
    """The card's name and count, and what the spec says of it beyond the table, which may be corrected."""
    facts = gpu.to_json()
    listed = [gpu._replace(card=card).to_json() for card in find_cards(gpu.card.name)]
    own = {
        key: facts[key] for key in ("memory_bytes", "capability") if all(f[key] != facts[key] for f in listed)
    }
    return _given(name=gpu.card.name, count=gpu.count, **own)


def _has_effect(section: str, value: Value) -> bool:
    """Whether a process gets the value. False for a flag that can only be on makes no word."""
    return section != "serve" or bool(value.words)


def _is_switched(setting: Setting, switches: Mapping[str, Switch]) -> bool:
    return any(case.when for case in setting.cases) or any(v.name in switches for v in setting.variables())


def _cases(section: str, setting: Setting) -> list[dict[str, Any]]:
    return [
        {
            "when": dict(when),
            **({"value": _value(section, value)} if value and _has_effect(section, value) else {}),
        }
        for when, value in setting.cases
    ]


def _switch(switch: Switch) -> dict[str, Any]:
    return {
        "default": _text(switch.default),
        **_given(
            choices=[_choice(choice) for choice in sorted(switch.guard.choices)] or None,
            pattern=switch.guard.pattern,
            needs=sorted(switch.needs) or None,
        ),
    }


def _choice(text: str) -> Any:
    """A guard compares text, also where that is JSON."""
    return text if text.startswith("{") else _text(text)


def _value(section: str, value: Value) -> Any:
    data = value.data
    if isinstance(data, dict) or (section == "container" and not isinstance(data, str)):
        return _tree(data)
    if section == "serve" and isinstance(data, bool):
        return data
    text = literal_text(value.parts)
    if isinstance(data, list) and section == "serve":
        if value.words[-1] == to_json(data) and len(value.words) == 2:
            return _tree(data)
        items = [_tree(item) if isinstance(item, dict | list | Late) else _text(spell(item)) for item in data]
        return items[0] if len(items) == 1 and not isinstance(items[0], list) else items
    return _expand(value.parts) if text is None else _text(text)


def _text(text: str) -> Any:
    """The text as data. It is a number only where that spells the same: to a shell, 1.10 is not 1.1."""
    if _NUMBER(text) and repr(number := json.loads(text)) == text:
        return number
    if text.startswith("{") and text.count("{") + text.count("[") <= _MAX_NESTING:
        try:
            return _tree(json.loads(text))
        except ValueError:
            return text
    return text


def _tree(data: Any) -> Any:
    if isinstance(data, dict):
        members = {key: _tree(item) for key, item in data.items()}
        return members if data.keys().isdisjoint((EXPAND, "$literal")) else {"$literal": members}
    return list(map(_tree, data)) if isinstance(data, list) else _leaf(data)


def _leaf(leaf: Any) -> Any:
    if isinstance(leaf, Late):
        return _expand(leaf.parts) | ({"quoted": False} if leaf.number else {})
    if isinstance(leaf, float):
        return float(leaf) if math.isfinite(leaf) else str(leaf)
    return leaf


def _expand(parts: Parts) -> dict[str, Any]:
    return {EXPAND: "".join(p.replace("$", "$$") if isinstance(p, str) else str(p) for p in parts)}


def encode_meaning(launches: Iterable[Launch], templates: Mapping[str, str]) -> bytes:
    """A bundle's launches.json, one launch a line. Its other files tell this only when they are run."""
    lines = ",\n".join(f"{json.dumps(each.stem)}: {json.dumps(record_of(each))}" for each in launches)
    digests = json.dumps(template_digests(templates))
    head = f'"format": {FORMAT}, "exact": true, "templates": {digests}'
    return f'{{{head}, "launches": {{\n{lines}\n}}}}\n'.encode()


def template_digests(templates: Mapping[str, str]) -> dict[str, Any]:
    return {name: text_digest(text.encode()) for name, text in sorted(templates.items())}


def text_digest(content: bytes) -> dict[str, str]:
    return {"text": f"sha256:{hashlib.sha256(content).hexdigest()[:16]}"}
