"""Convert kernel choices to the text of a spec that states each repeated entry once, and back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from launchspec.base.problems import Report, SourceFile
from launchspec.base.yaml_reader import read_documents
from launchspec.base.yaml_tree import Map
from launchspec.edit.yaml_writer import Inline, document
from launchspec.pipeline.check.kernel_choices import check_set
from launchspec.pipeline.load.documents import Document
from launchspec.pipeline.resolve.kinds import kernel_model
from launchspec.pipeline.resolve.kinds.kernel_model import CONFIG_FIELDS, Config, KernelChoice, canonical
from launchspec.pipeline.resolve.kinds.kernels import resolve_set
from launchspec.pipeline.validate.documents import validate_documents

_SHORT_DTYPES = {full: short for short, full in kernel_model.DTYPES.items()}


def write_spec(name: str, choices: Sequence[KernelChoice], comment: Iterable[str] = ()) -> str:
    """Return the text of a new `kind: kernels` spec with these choices."""
    defaults = _defaults(choices)
    devices = {
        device: describe_device([choice for choice in choices if choice.device == device], defaults)
        for device in dict.fromkeys(choice.device for choice in choices)
    }
    data = {"kind": "kernels", "name": name, "defaults": defaults, "devices": devices}
    return document(data, [f"# {line}" for line in comment])


def read_spec(file: SourceFile, name: str) -> tuple[Map, kernel_model.KernelSet]:
    """Read and check the file's kernel set of that name, as `generate` would."""
    report = Report()
    data = next(
        data
        for data in read_documents(file)
        if isinstance(data, Map) and (data.get("kind"), data.get("name")) == ("kernels", name)
    )
    validate_documents([Document("kernels", name, data, file.name)], report)
    report.raise_if_errors()
    resolved = resolve_set(data, report)
    check_set(resolved, data, report)
    report.raise_if_errors()
    return data, resolved


def meaning(choice: KernelChoice) -> str:
    """Return a text that is equal for choices that FLA and the runtime cannot tell apart."""
    kernels = {
        name: [
            {canonical(entry.key): entry.config for entry in kernel.entries},
            kernel.default and kernel.default.config,
        ]
        for name, kernel in choice.kernels.items()
    }
    return canonical({**choice._asdict(), "kernels": kernels, "at": None})


def describe_entry(key: list[Any] | None, config: Config, defaults: Config) -> Inline:
    """Return an entry as a spec states it: with short dtypes, and without the fields at their defaults."""
    entry = Inline()
    if key is not None:
        cut = len(key)
        while cut and isinstance(key[cut - 1], str) and key[cut - 1] in _SHORT_DTYPES:
            cut -= 1
        entry["key"] = key[:cut]
        if key[cut:]:
            entry["dtypes"] = [_SHORT_DTYPES[dtype] for dtype in key[cut:]]
    for field in (field for field in CONFIG_FIELDS if field in config):
        if field not in defaults or canonical(config[field]) != canonical(defaults[field]):
            entry[field] = config[field]
    return entry


def describe_device(choices: Sequence[KernelChoice], defaults: Config) -> dict[str, Any]:
    """Return a device's section of a spec. Entries that several models have go under `shared`."""
    section: dict[str, Any] = {}
    for field in kernel_model.VERSIONS:
        versions = {getattr(choice, field) for choice in choices}
        if len(versions) == 1 and None not in versions:
            section[field] = versions.pop()

    # Each distinct entry, and the models that have it.
    owners: dict[str, tuple[str, Inline, list[str]]] = {}
    for choice in choices:
        for name, kernel in choice.kernels.items():
            for entry in kernel.entries:
                line = describe_entry(entry.key, entry.config, defaults)
                owners.setdefault(canonical([name, line]), (name, line, []))[2].append(choice.model)
    tables: dict[tuple[str, ...], dict[str, list[Inline]]] = {}
    for name, line, models in owners.values():
        tables.setdefault(tuple(models), {}).setdefault(name, []).append(line)

    shared = [{"models": list(models), "kernels": table} for models, table in tables.items() if models[1:]]
    if shared:
        section["shared"] = shared
    section["models"] = {
        choice.model: describe_model(choice, section, tables.get((choice.model,), {}), defaults)
        for choice in choices
    }
    return section


def describe_model(
    choice: KernelChoice, section: dict[str, Any], own: dict[str, list[Inline]], defaults: Config
) -> dict[str, Any]:
    """Return a model's part of a device's `section`. `own` has the entries that it does not share."""
    facts = {field: getattr(choice, field) for field in kernel_model.FACTS}
    model = {field: value for field, value in facts.items() if value not in (None, section.get(field))}
    if without_default := [name for name, kernel in choice.kernels.items() if kernel.default is None]:
        model["without-default"] = without_default

    tables = [group["kernels"] for group in section.get("shared", ()) if choice.model in group["models"]]
    for name, kernel in choice.kernels.items():
        if kernel.default is not None:
            default = describe_entry(None, kernel.default.config, defaults)
            first = next((table[name][0] for table in [*tables, own] if name in table), None)
            config = first and {field: value for field, value in first.items() if field in CONFIG_FIELDS}
            if canonical(config) != canonical(default):
                own.setdefault(name, []).insert(0, default)
    if own:
        model["kernels"] = own
    return model


def _defaults(choices: Sequence[KernelChoice]) -> Inline:
    """Find the most common value of each field that every config has, except block sizes and warps."""
    kernels = (kernel for choice in choices for kernel in choice.kernels.values())
    configs = [entry.config for kernel in kernels for entry in kernel.entries_and_default]
    defaults = Inline(kwargs={})
    for field in CONFIG_FIELDS[2:]:
        if all(field in config for config in configs):
            defaults[field] = Counter(config[field] for config in configs).most_common(1)[0][0]
    return defaults
