"""Write and read a bundle as an OCI image layout: an ordinary image whose root is the bundle's folder."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import tarfile
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NoReturn

from launchspec.base.files import replace_files, replacing
from launchspec.base.problems import SpecError
from launchspec.base.rules import Rule
from launchspec.base.source import read_file
from launchspec.bundle.contents import File, Files, is_cached, printable, sha256
from launchspec.bundle.manifest import Manifest
from launchspec.bundle.pack import pack
from launchspec.bundle.read import read_layers

_MARKER, _INDEX = "oci-layout", "index.json"
_TYPE = "application/vnd.oci.image"
_MANIFEST, _LAYER = f"{_TYPE}.manifest.v1+json", f"{_TYPE}.layer.v1.tar+gzip"
_ANNOTATION = "org.opencontainers.image"
_TAG, _TITLE = f"{_ANNOTATION}.ref.name", f"{_ANNOTATION}.title"
# An image with this annotation is a bundle.
_BUNDLE_ANNOTATION = "dev.launchspec.version"
_IS_DIGEST = re.compile(r"sha256:[0-9a-f]{64}").fullmatch
NO_DATE = 946684800  # 2000-01-01; tar warns of 1970

_Json = dict[str, Any]


def tag_of(version: str) -> str:
    return version.replace("+", "_")


def check_destination(folder: str) -> None:
    """Check that the folder is new, empty, or an image layout with a valid index."""
    if os.path.isfile(Path(folder, _MARKER)):
        _index_entries(folder)
    elif os.path.lexists(folder) and not (os.path.isdir(folder) and not os.listdir(folder)):
        message = f"{folder} already exists, and is not an image layout"
        raise Rule.FILE_IN_THE_WAY.error(message, hint="name a new or an empty folder")


def write_layout(folder: str, manifest: Manifest, files: Files, time: int, architecture: str) -> str:
    """Write the image, replacing an earlier one with the same name or tag, and return its digest."""
    if not Path(folder, _MARKER).exists():
        marker = _encode({"imageLayoutVersion": "1.0.0"})
        replace_files({Path(folder, _INDEX): _index([]), Path(folder, _MARKER): marker})
    # The cache is the lowest layer and has a fixed date, so that releases with the same cache share it.
    parts = [({path: file for path, file in files.items() if is_cached(path)}, NO_DATE)]
    parts.append(({path: file for path, file in files.items() if not is_cached(path)}, time))
    layers, plain = zip(*(_write_layer(folder, *part) for part in parts if part[0]), strict=True)
    created = datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    facts = {"title": manifest.name, "version": manifest.version, "created": created}
    facts |= {"revision": manifest.commit or "", "description": manifest.doc.strip()}
    labels = {f"{_ANNOTATION}.{key}": text for key, text in facts.items() if text}
    labels[_BUNDLE_ANNOTATION] = manifest.launchspec
    config: _Json = {"created": created, "architecture": architecture, "os": "linux"}
    config |= {"config": {"Labels": labels}, "rootfs": {"type": "layers", "diff_ids": plain}}
    config_entry = _write_json(folder, f"{_TYPE}.config.v1+json", config)
    image = {"schemaVersion": 2, "mediaType": _MANIFEST, "config": config_entry, "layers": layers}
    entry = _write_json(folder, _MANIFEST, image | {"annotations": labels})
    entry["annotations"] = {_TAG: tag_of(manifest.version)}
    entries, bundles = _index_entries(folder), _bundle_images(folder)
    replaced = [old for old, image in bundles if image["annotations"].get(_TITLE) == manifest.name]
    others = [old for old in entries if old not in replaced and _tag(old) != _tag(entry)]
    replace_files({Path(folder, _INDEX): _index([*others, entry])})
    # Another image may share a blob, so old blobs are removed only if there is no other image.
    if not others:
        old_blobs = [blob for old, image in bundles for blob in (old, image["config"], *image["layers"])]
        for digest in _digests(old_blobs) - _digests([entry, config_entry, *layers]):
            _blob(folder, digest).unlink(missing_ok=True)
    return str(entry["digest"])


def _write_layer(folder: str, files: Files, time: int) -> tuple[_Json, str]:
    """Write a layer, and return its descriptor and the digest of its uncompressed tar."""
    path = Path(folder, "blobs/sha256/.layer")
    with replacing(path) as out:
        sums, size = pack(out, "", files, time), out.tell()
    digest = f"sha256:{sums.packed.hexdigest()}"
    path.replace(_blob(folder, digest))
    return {"mediaType": _LAYER, "digest": digest, "size": size}, f"sha256:{sums.plain.hexdigest()}"


def _write_json(folder: str, kind: str, data: _Json) -> _Json:
    content = _encode(data)
    digest = f"sha256:{sha256(content)}"
    replace_files({_blob(folder, digest): content})
    return {"mediaType": kind, "digest": digest, "size": len(content)}


def _index(entries: list[_Json]) -> bytes:
    return _encode({"schemaVersion": 2, "mediaType": f"{_TYPE}.index.v1+json", "manifests": entries})


def _encode(data: _Json) -> bytes:
    return json.dumps(data, separators=(",", ":")).encode()


def split_layout(name: str) -> tuple[str, str] | None:
    """Split FOLDER, FOLDER:TAG or FOLDER@DIGEST in two, or return None if FOLDER is not an image layout."""
    for folder, _, rest in ((name, "", ""), name.rpartition("@"), name.rpartition(":")):
        if folder and os.path.isfile(Path(folder, _MARKER)):
            return folder, rest
    return None


def read_layout(folder: str, wanted: str) -> tuple[Files, list[str]]:
    """Read the bundle with this tag or digest. Return its files, or else the paths of its damaged blobs."""
    bundles = _bundle_images(folder, wanted)
    if len(_digests([entry for entry, _ in bundles])) != 1:
        named = [entry for entry in _index_entries(folder) if _has_name(entry, wanted)]
        if damaged := _damaged_blobs(folder, named):
            return {}, damaged
        tags = ", ".join(printable(_tag(entry) or entry["digest"]) for entry, _ in _bundle_images(folder))
        cause = "several bundles" if bundles else f"no bundle {wanted}".strip()
        raise Rule.BAD_BUNDLE.error(
            f"{folder} holds {cause}", hint=tags and f"write {folder}:TAG, with one of {tags}"
        )
    entry, image = bundles[0]
    if damaged := _damaged_blobs(folder, [entry, image["config"], *image["layers"]]):
        return {}, damaged
    if any(layer.get("mediaType") != _LAYER for layer in image["layers"]):
        _refuse(folder, "a layer is not tar+gzip")
    return read_layers(folder, [str(_blob(folder, layer["digest"])) for layer in image["layers"]]), []


def unpack_layout(name: str, into: str) -> None:
    """Unpack a bundle that has been verified into a new folder."""
    if not (layout := split_layout(name)):
        raise Rule.USAGE.error("--unpack takes an image layout", hint="unpack an archive with tar -xzf")
    if os.path.lexists(into):
        raise Rule.FILE_IN_THE_WAY.error(f"{into} already exists", hint="name a new folder")
    with tempfile.TemporaryDirectory(dir=Path(into).parent, prefix=".launchspec-") as scratch:
        for layer in _bundle_images(*layout)[0][1]["layers"]:
            with tarfile.open(_blob(layout[0], layer["digest"]), "r:gz") as archive:
                for entry in archive:
                    if source := archive.extractfile(entry):
                        path = Path(scratch, "root", entry.name)
                        path.parent.mkdir(parents=True, exist_ok=True)
                        with open(path, "xb") as file:
                            shutil.copyfileobj(source, file)
                        path.chmod(entry.mode & 0o755)
        Path(scratch, "root").rename(into)


def _damaged_blobs(folder: str, descriptors: list[_Json]) -> list[str]:
    def is_intact(path: Path) -> bool:
        return path.is_file() and File.on_disk(path).digest == path.name

    paths = (_blob(folder, descriptor["digest"]) for descriptor in descriptors)
    return [os.path.relpath(path, folder) for path in paths if not is_intact(path)]


def _bundle_images(folder: str, wanted: str = "") -> list[tuple[_Json, _Json]]:
    """Return the index entries that are bundles, each with its image manifest."""
    found = []
    for entry in _index_entries(folder):
        path = _blob(folder, entry["digest"])
        image: Any = _read_json(path) if _has_name(entry, wanted) and path.is_file() else None
        match image:
            case {"annotations": dict(annotations), "config": config, "layers": list(layers)}:
                if _BUNDLE_ANNOTATION in annotations and all(map(_is_descriptor, (config, *layers))):
                    found.append((entry, image))
    return found


def _index_entries(folder: str) -> list[_Json]:
    match _read_json(Path(folder, _INDEX)):
        case {"manifests": list(entries)} if all(map(_is_descriptor, entries)):
            return entries
    _refuse(folder, f"its {_INDEX} is damaged")


def _digests(descriptors: list[_Json]) -> set[str]:
    return {descriptor["digest"] for descriptor in descriptors}


def _is_descriptor(data: Any) -> bool:
    has_digest = isinstance(data, dict) and _IS_DIGEST(str(data.get("digest")))
    return bool(has_digest) and isinstance(data.get("annotations", {}), dict)


def _has_name(entry: _Json, wanted: str) -> bool:
    return wanted in ("", _tag(entry), entry["digest"])


def _tag(entry: _Json) -> str:
    return str(entry.get("annotations", {}).get(_TAG, ""))


def _read_json(path: Path) -> Any:
    with contextlib.suppress(ValueError, RecursionError, SpecError):
        return json.loads(read_file(path).text)


def _blob(folder: str, digest: str) -> Path:
    return Path(folder, "blobs", *digest.split(":"))


def _refuse(folder: str, reason: str) -> NoReturn:
    raise Rule.BAD_BUNDLE.error(f"{folder} is refused: {reason}", hint="fetch it again")
