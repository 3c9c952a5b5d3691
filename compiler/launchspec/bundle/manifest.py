"""Write and parse manifest.json, and SHA256SUMS, which lists every file but itself and the signature."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from launchspec.base.rules import Rule, refuse_newer_format
from launchspec.base.value_text import as_mapping
from launchspec.bundle.contents import MANIFEST, SIGNATURE, SUMS, is_safe_path, printable, sha256
from launchspec.pipeline.validate.validator import Validator

FORMAT = 1
LATEST_TIME = 2**33 - 1  # the largest time that fits in a tar header

TEXT_OR_NULL = {"type": ["string", "null"]}


def object_shape(**fields: object) -> dict[str, Any]:
    """Return the JSON Schema of an object that has all these fields."""
    return {"type": "object", "required": list(fields), "properties": fields}


def mapping_shape(values: object) -> dict[str, Any]:
    return {"type": "object", "additionalProperties": values}


_SHAPE = object_shape(
    name={"type": "string"},
    version={"type": "string"},
    doc={"type": "string"},
    commit=TEXT_OR_NULL,
    commit_time={"type": ["integer", "null"], "minimum": 0, "maximum": LATEST_TIME},
    dirty={"type": "boolean"},
    launchspec={"type": "string"},
    launches=mapping_shape(
        object_shape(
            **dict.fromkeys(("vllm", "fla", "triton", "device"), TEXT_OR_NULL),
            models=mapping_shape(TEXT_OR_NULL),
        )
    ),
    files=mapping_shape(
        object_shape(sha256={"type": "string", "pattern": "^[0-9a-f]{64}$"}, executable={"type": "boolean"})
    ),
)


class Manifest(NamedTuple):
    """A bundle's name and origin, what its launches need, and each file's checksum."""

    name: str
    version: str
    doc: str
    commit: str | None
    commit_time: int | None
    dirty: bool  # the specs were not committed
    launchspec: str
    launches: Mapping[str, dict[str, Any]]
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
        """Return the content of SHA256SUMS, given the manifest's own bytes."""
        digests = {path: entry["sha256"] for path, entry in self.files.items()} | {MANIFEST: sha256(encoded)}
        return "".join(f"{digests[path]}  {path}\n" for path in sorted(digests)).encode()


def listed_manifest_digest(sums: bytes) -> str | None:
    """Find the manifest's checksum in SHA256SUMS."""
    found = re.search(rb"^([0-9a-f]{64})  manifest\.json$", sums, re.MULTILINE)
    return found[1].decode() if found else None


def parse_manifest(content: bytes, bundle: str) -> Manifest:
    data = as_mapping(content)
    version = data.get("format")
    refuse_newer_format(f"{bundle} is a bundle of", version, FORMAT)
    if version != FORMAT or not Validator(_SHAPE).is_valid(data):
        raise Rule.BAD_BUNDLE.error(
            f"{bundle} is not a bundle: its {MANIFEST} is not one that launchspec writes"
        )
    for path in data["files"]:
        if not is_safe_path(path) or not path.isprintable() or path in (MANIFEST, SUMS, SIGNATURE):
            raise Rule.BAD_BUNDLE.error(
                f"{bundle} is refused: its manifest lists the path {printable(path[:200])}"
            )
    return Manifest(*(data[field] for field in Manifest._fields))
