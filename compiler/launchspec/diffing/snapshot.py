"""One side of a comparison, in the same terms whether it is a project or a bundle."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from launchspec._rules import Rule
from launchspec.diffing import _coarse, records, tables
from launchspec.render.output import Output
from launchspec.resolve._launch.model import Launch
from launchspec.resolve._project import Project
from launchspec.validate._validator import Validator

FORMAT = 1

_SHAPE = {
    "type": "object",
    "required": ["format", "launches", "templates"],
    "properties": {
        "format": {"const": FORMAT},
        "launches": {"type": "object", "additionalProperties": records.SHAPE},
        "templates": {"type": "object", "additionalProperties": {"type": "object"}},
    },
}


class Snapshot(NamedTuple):
    """The meaning of a project or a bundle as plain data, with its generated files."""

    things: dict[str, dict[str, Any]]  # by kind and name
    files: Mapping[str, bytes]  # the generated ones


EMPTY = Snapshot({}, {})


def of_project(project: Project, outputs: Sequence[Output], templates: Mapping[str, str]) -> Snapshot:
    files = {output.path: output.content for output in outputs}
    things = {
        "launch": {stem: records.record_of(launch) for stem, launch in project.launches.items()},
        **tables.read_tables(files),
        "template": _digests(templates),
        "bundle": {
            name: {"version": bundle.version, "launches": list(bundle.launches)}
            for name, bundle in project.bundles.items()
        },
    }
    return Snapshot(things, files)


def of_bundle(name: str, meaning: bytes, files: Mapping[str, bytes], runtime_version: str) -> Snapshot:
    """The snapshot of a bundle. `meaning` is what `encode_meaning` wrote."""
    try:
        data = json.loads(meaning)
        if type(data["format"]) is int and data["format"] > FORMAT:
            raise Rule.NEWER_FORMAT.error(
                f"{name} has launches of format {data['format']}, and this launchspec reads format {FORMAT}",
                hint="upgrade launchspec",
            )
        if not Validator(_SHAPE).is_valid(data):
            raise ValueError
        launches = data["launches"] if data.get("exact") else _coarse.marked(data["launches"])
        things = {"launch": launches, **tables.read_tables(files), "template": data["templates"]}
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Rule.BAD_BUNDLE.error(
            f"{name} holds launches or tables that launchspec did not write"
        ) from None
    if code := [content for path, content in sorted(files.items()) if path.startswith("runtime/")]:
        things["runtime"] = {"launchspec_runtime": {"version": runtime_version, **_digest(b"\0".join(code))}}
    return Snapshot(things, files)


def encode_meaning(launches: Iterable[Launch], templates: Mapping[str, str]) -> bytes:
    """A bundle's launches.json, one launch a line. Its other files tell this only when they are run."""
    lines = ",\n".join(f"{json.dumps(each.stem)}: {json.dumps(records.record_of(each))}" for each in launches)
    digests = json.dumps(_digests(templates))
    head = f'"format": {FORMAT}, "exact": true, "templates": {digests}'
    return f'{{{head}, "launches": {{\n{lines}\n}}}}\n'.encode()


def _digests(templates: Mapping[str, str]) -> dict[str, Any]:
    return {name: _digest(text.encode()) for name, text in sorted(templates.items())}


def _digest(content: bytes) -> dict[str, str]:
    return {"text": f"sha256:{hashlib.sha256(content).hexdigest()[:16]}"}
