"""One side of a comparison, in the same terms whether it is a project or a bundle."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from launchspec.base.rules import Rule
from launchspec.bundle import launch_records
from launchspec.bundle.launch_records import FORMAT, template_digests, text_digest
from launchspec.diff import old_bundles, table_records
from launchspec.pipeline.render.output import Output
from launchspec.pipeline.resolve.project import Project
from launchspec.pipeline.validate.validator import Validator

_SHAPE = {
    "type": "object",
    "required": ["format", "launches", "templates"],
    "properties": {
        "format": {"const": FORMAT},
        "launches": {"type": "object", "additionalProperties": launch_records.SHAPE},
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
        "launch": {stem: launch_records.record_of(launch) for stem, launch in project.launches.items()},
        **table_records.read_tables(files),
        "template": template_digests(templates),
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
        launches = data["launches"] if data.get("exact") else old_bundles.marked(data["launches"])
        things = {"launch": launches, **table_records.read_tables(files), "template": data["templates"]}
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Rule.BAD_BUNDLE.error(
            f"{name} holds launches or tables that launchspec did not write"
        ) from None
    if code := [content for path, content in sorted(files.items()) if path.startswith("runtime/")]:
        things["runtime"] = {
            "launchspec_runtime": {"version": runtime_version, **text_digest(b"\0".join(code))}
        }
    return Snapshot(things, files)
