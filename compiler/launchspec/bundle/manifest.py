"""manifest.json, and SHA256SUMS, which covers it and every other file but the signature."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from launchspec.base.rules import Rule
from launchspec.bundle.contents import MANIFEST, SIGNATURE, SUMS, is_safe, printable
from launchspec.pipeline.validate.validator import Validator

FORMAT = 1
LATEST_TIME = 2**33 - 1  # what a tar header holds

_TEXT_OR_NULL = {"type": ["string", "null"]}


def _record(**fields: object) -> dict[str, Any]:
    return {"type": "object", "required": list(fields), "properties": fields}


def _mapping(values: object) -> dict[str, Any]:
    return {"type": "object", "additionalProperties": values}


_SHAPE = _record(
    name={"type": "string"},
    version={"type": "string"},
    doc={"type": "string"},
    commit=_TEXT_OR_NULL,
    commit_time={"type": ["integer", "null"], "minimum": 0, "maximum": LATEST_TIME},
    dirty={"type": "boolean"},
    launchspec={"type": "string"},
    launches=_mapping(
        _record(
            **dict.fromkeys(("vllm", "fla", "triton", "device"), _TEXT_OR_NULL),
            models=_mapping(_TEXT_OR_NULL),
        )
    ),
    files=_mapping(
        _record(sha256={"type": "string", "pattern": "^[0-9a-f]{64}$"}, executable={"type": "boolean"})
    ),
)


class Manifest(NamedTuple):
    """A bundle's name and origin, what its launches need, and each file's checksum."""

    name: str
    version: str
    doc: str
    commit: str | None
    commit_time: int | None
    dirty: bool  # the commit does not hold these specs
    launchspec: str
    launches: Mapping[str, Mapping[str, Any]]
    files: Mapping[str, Mapping[str, Any]]

    @property
    def title(self) -> str:
        return printable(f"{self.name} {self.version}")

    @property
    def origin(self) -> str:
        if self.commit is None:
            return "no commit"
        return f"commit {printable(self.commit[:12])}{' with uncommitted changes' if self.dirty else ''}"

    def summary(self) -> dict[str, Any]:
        return {"name": self.name, "version": self.version, "commit": self.commit, "dirty": self.dirty}

    def encode(self) -> bytes:
        return f"{json.dumps({'format': FORMAT, **self._asdict()}, indent=2)}\n".encode()

    def sums(self, encoded: bytes) -> bytes:
        """SHA256SUMS, given this manifest's own bytes."""
        digests = {path: entry["sha256"] for path, entry in self.files.items()} | {MANIFEST: sha256(encoded)}
        return "".join(f"{digests[path]}  {path}\n" for path in sorted(digests)).encode()


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def listed_manifest_digest(sums: bytes) -> str | None:
    found = re.search(rb"^([0-9a-f]{64})  manifest\.json$", sums, re.MULTILINE)
    return found[1].decode() if found else None


def parse_manifest(content: bytes, bundle: str) -> Manifest:
    try:
        data = json.loads(content)
    except (ValueError, RecursionError):
        data = None
    version = data.get("format") if isinstance(data, dict) else None
    if type(version) is int and version > FORMAT:
        raise Rule.NEWER_FORMAT.error(
            f"{bundle} is a bundle of format {version}, and this launchspec reads format {FORMAT}",
            hint="upgrade launchspec",
        )
    if version != FORMAT or not Validator(_SHAPE).is_valid(data):
        raise Rule.BAD_BUNDLE.error(
            f"{bundle} is no bundle: its {MANIFEST} is not one that launchspec writes"
        )
    for path in data["files"]:
        if not is_safe(path) or not path.isprintable() or path in (MANIFEST, SUMS, SIGNATURE):
            raise Rule.BAD_BUNDLE.error(
                f"{bundle} is refused: its manifest lists the path {printable(path[:200])}"
            )
    return Manifest(*(data[field] for field in Manifest._fields))
