"""Read the two forms in which kernel choices are published: kernel_choices.json, and FLA's own folders."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

from launchspec.base.problems import Position, SpecError
from launchspec.base.rules import Rule
from launchspec.base.source import read_file
from launchspec.base.yaml_reader import read_documents
from launchspec.base.yaml_tree import Map
from launchspec.pipeline.render.tables.kernels import key_hash
from launchspec.pipeline.resolve.kinds import kernel_model
from launchspec.pipeline.resolve.kinds.kernel_model import Kernel, KernelChoice, KernelEntry, canonical
from launchspec.pipeline.validate.error_messages import schema_problems
from launchspec.pipeline.validate.schema import Schema, schema_of

_TEXT = {"type": "string"}
_CONFIG = dict(schema_of("kernels")["properties"]["defaults"])
_CONFIG["properties"] = {**_CONFIG["properties"], "kwargs": {"type": "object"}}


def _object(required: Iterable[str], **properties: Schema) -> Schema:
    return {"type": "object", "required": list(required), "properties": properties}


def _mapping_of(values: Schema) -> Schema:
    return {"type": "object", "additionalProperties": values}


_ENTRIES = {
    "type": "array",
    "minItems": 1,
    "items": _object(["key", "config"], key={"type": "array"}, config=_CONFIG),
}
_RECORDING = _object(["kernels"], fla=_TEXT, triton=_TEXT, kernels=_mapping_of(_ENTRIES))
_REPOS = {
    **_mapping_of(
        _object(["choices"], revision={"type": ["string", "null"]}, choices=_mapping_of({"type": "object"}))
    ),
    "minProperties": 1,
}
_KERNEL_FILE = _object(
    [],
    triton_version={"type": ["string", "null"]},
    default_config={**_CONFIG, "type": ["object", "null"]},
    autotune_entries={
        **_mapping_of(_object(["autotune_key", "config"], autotune_key={"type": "array"}, config=_CONFIG)),
        "type": ["object", "null"],
    },
)


def read_choices_file(path: Path) -> Map:
    """Read a kernel_choices.json: repo → {revision, choices → device class → a recording}."""
    return _validated(_REPOS, _read_json(path))


def choice_from(repos: Map, repo: str, device: str, model: str) -> KernelChoice:
    """Convert one recording of a kernel_choices.json to the choices of a model called `model`."""
    recordings = repos[repo]["choices"]
    kernel_model.check_device(device, recordings.key_at(device))
    recording = _validated(_RECORDING, recordings[device])
    kernels = {}
    for name, items in recording["kernels"].items():
        listed = [KernelEntry(item["key"], item["config"], item.value_at("config")) for item in items]
        entries = _without_duplicates(name, listed)
        kernels[name] = Kernel(entries, entries[0], recording["kernels"].key_at(name))
    versions = {field: recording.get(field) for field in ("fla", "triton")}
    revision = repos[repo].get("revision")
    return KernelChoice(model, device, kernels, repos.key_at(repo), **versions, repo=repo, revision=revision)


def read_kernel_files(files: list[Path], model: str) -> KernelChoice:
    """Read FLA's `<kernel>.json` files as one model's choices. The files name no device class."""
    kernels, tritons = {}, set()
    for file in files:
        data = _validated(_KERNEL_FILE, _read_json(file))
        name = file.stem
        if data.get("kernel_name") not in (None, name):
            raise Rule.BAD_KERNELS.error(
                f"kernel_name differs from the file's name, {file.name}, and FLA uses only the latter",
                data.value_at("kernel_name"),
                hint="make the two agree",
            )
        entries = []
        for digest, item in (data.get("autotune_entries") or {}).items():
            if digest != (expected := key_hash(item["autotune_key"])):
                raise Rule.BAD_KERNELS.error(
                    "this is not the hash of the entry's key, so FLA cannot look the entry up",
                    data["autotune_entries"].key_at(digest),
                    hint=f"the key's hash is {expected}",
                )
            entries.append(KernelEntry(item["autotune_key"], item["config"], item.value_at("config")))
        default = None
        if data.get("default_config") is not None:
            default = KernelEntry(None, data["default_config"], data.key_at("default_config"))
        elif "kwargs" in data and not entries:  # FLA's oldest form: the file is one config
            config = _validated({**_CONFIG, "additionalProperties": True}, data)
            known = {field: value for field, value in config.items() if field in _CONFIG["properties"]}
            default = KernelEntry(None, known, data.at)
        elif not entries:
            raise Rule.BAD_KERNELS.error(f"{file} has neither autotune_entries nor default_config", data.at)
        kernels[name] = Kernel(tuple(entries), default, data.at)
        tritons.add(data.get("triton_version"))
    tritons.discard(None)
    at = next(iter(kernels.values())).at
    triton = tritons.pop() if len(tritons) == 1 else None
    return KernelChoice(model, kernel_model.ANY_DEVICE, kernels, at, triton=triton)


def _without_duplicates(kernel: str, entries: list[KernelEntry]) -> tuple[KernelEntry, ...]:
    found: dict[str, KernelEntry] = {}
    for entry in entries:
        first = found.setdefault(canonical(entry.key), entry)
        if canonical(first.config) != canonical(entry.config):
            hint = "remove one of them, since FLA would use only one"
            raise Rule.BAD_KERNELS.error(
                f"{kernel} has two configs for one key", first.at, entry.at, hint=hint
            )
    return tuple(found.values())


def _validated(schema: Schema, data: Map) -> Map:
    if problems := list(schema_problems(schema, data)):
        raise SpecError(problems)
    return data


def _read_json(path: Path) -> Map:
    """Read a JSON object with its positions. Python's parser decides what is valid, as it does for FLA."""
    file = read_file(path)

    def refuse(word: str) -> NoReturn:
        raise Rule.BAD_KERNELS.error(f"{word} is not JSON", file.at_offset(file.text.find(word), len(word)))

    try:
        plain: Any = json.loads(file.text, parse_constant=refuse)
    except json.JSONDecodeError as error:
        raise Rule.BAD_KERNELS.error(
            f"not valid JSON: {error.msg}", Position(file, error.lineno, error.colno)
        ) from None
    except (ValueError, RecursionError):
        raise Rule.BAD_KERNELS.error(
            f"{path} is nested too deeply, or has a number that is too long"
        ) from None
    if not isinstance(plain, dict):
        raise Rule.BAD_KERNELS.error(f"{path} must contain a JSON object", Position(file))
    # Tabs around the outer braces are valid JSON but not valid YAML. JSON strings cannot contain a raw tab.
    file.text = file.text.replace("\t", " ")
    data: Map = read_documents(file)[0]
    if canonical(data) != canonical(plain):
        raise Rule.BAD_KERNELS.error(
            f"{path} has a value that no spec can express", Position(file), hint="escape unusual characters"
        )
    return data
