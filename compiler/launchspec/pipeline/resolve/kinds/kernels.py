"""Resolve `kind: kernels` documents, and select the choices that a launch refers to."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from launchspec.base.problems import Position, Report, suggest
from launchspec.base.rules import Rule
from launchspec.base.yaml_tree import Map, spell
from launchspec.pipeline.load.documents import Document
from launchspec.pipeline.resolve.context import Context
from launchspec.pipeline.resolve.kinds import kernel_model
from launchspec.pipeline.resolve.kinds.kernel_model import (
    Config,
    Kernel,
    KernelChoice,
    KernelEntry,
    KernelSet,
)
from launchspec.pipeline.validate.names import Names, unknown_name


def resolve(document: Document, context: Context) -> KernelSet:
    kernel_set = resolve_set(document.data, context.report)
    for choice in kernel_set:
        folders = context.kernel_folders.setdefault(choice.device.lower(), Names("model"))
        hint = f"both would be written to {choice.folder}; rename one"
        with context.report.catching():
            folders.claim(choice.model, choice.at, hint)
    return kernel_set


def resolve_set(data: Map, report: Report) -> KernelSet:
    """Resolve a validated document: give each model its shared entries, and each entry the defaults."""
    choices = []
    for device, section in data["devices"].items():
        with report.catching():
            kernel_model.check_device(device, data["devices"].key_at(device))
        for group in section.get("shared", ()):
            for name, at in group["models"].located():
                if name not in section["models"]:
                    report.add(unknown_name("model", name, at, section["models"]))
        for name in section["models"]:
            choices.append(_resolve_model(name, device, section, data.get("defaults", {}), report))
    return tuple(choices)


def key_of(entry: Mapping[str, Any]) -> list[Any] | None:
    """Return the full autotune key of a spec's entry, with its dtypes. The default entry has None."""
    if "key" not in entry and "dtypes" not in entry:
        return None
    return [*entry.get("key", ()), *(kernel_model.DTYPES[name] for name in entry.get("dtypes", ()))]


def _resolve_model(name: str, device: str, section: Map, defaults: Config, report: Report) -> KernelChoice:
    model = section["models"][name]
    groups = [group["kernels"] for group in section.get("shared", ()) if name in group["models"]]
    own = [model["kernels"]] if "kernels" in model else []
    shared_entries, own_entries = _entries(groups, defaults, report), _entries(own, defaults, report)
    places = {kernel: table.key_at(kernel) for table in groups + own for kernel in table}

    without_default = model.get("without-default", ())
    kernels = {}
    for kernel, at in places.items():
        entries = shared_entries.get(kernel, {}) | own_entries.get(kernel, {})
        stated = entries.pop(kernel_model.canonical(None), None)
        if stated and kernel in without_default:
            message = f"{kernel} is listed in without-default, but has an entry with no key"
            report.add(Rule.BAD_KERNELS.problem(message, stated.at))
        default = stated or (None if kernel in without_default else next(iter(entries.values())))
        kernels[kernel] = Kernel(tuple(entries.values()), default, at)
    for kernel, at in without_default.located() if without_default else ():
        if kernel not in kernels:
            message = f'"{name}" has no kernel "{kernel}"'
            report.add(Rule.UNKNOWN_NAME.problem(message, at, hint=suggest(kernel, kernels)))

    facts = {**section, **model}
    texts = {field: spell(facts[field]) for field in kernel_model.FACTS if field in facts}
    return KernelChoice(name, device, kernels, section["models"].key_at(name), **texts)


def _entries(tables: list[Map], defaults: Config, report: Report) -> dict[str, dict[str, KernelEntry]]:
    found: dict[str, dict[str, KernelEntry]] = {}
    for table in tables:
        for kernel, items in table.items():
            entries = found.setdefault(kernel, {})
            for item, at in items.located():
                stated = {field: item[field] for field in kernel_model.CONFIG_FIELDS if field in item}
                entry = KernelEntry(key_of(item), {**defaults, **stated}, at)
                first = entries.setdefault(kernel_model.canonical(entry.key), entry)
                if first is not entry:
                    what = "two defaults" if entry.key is None else "two entries for one key"
                    hint = "FLA would see only one; keep one"
                    report.add(Rule.BAD_KERNELS.problem(f"{kernel} has {what}", first.at, at, hint=hint))
    return found


def select(
    sets: Mapping[str, KernelSet], set_name: str | None, model: str | None, device: str | None, at: Position
) -> KernelChoice:
    """Return the one KernelChoice that a launch's `kernels` refers to. `model` is a name or a repository."""
    if not sets:
        raise Rule.UNKNOWN_NAME.error(
            "there is no `kind: kernels` spec", at, hint="make one with: launchspec kernels record"
        )
    if set_name is not None and set_name not in sets:
        raise Rule.UNKNOWN_NAME.error(f'unknown kernel set "{set_name}"', at, hint=suggest(set_name, sets))
    found = [choice for name in sets if set_name in (None, name) for choice in sets[name]]

    if model is not None:
        named = [choice for choice in found if choice.model == model]
        named = named or [choice for choice in found if choice.repo == model]
        if not named:
            hint = suggest(model, {choice.model for choice in found})
            raise Rule.UNKNOWN_NAME.error(f'no kernel choices for the model "{model}"', at, hint=hint)
        found = named
    if device is not None:
        recorded = sorted({choice.device for choice in found})
        found = [choice for choice in found if device in (choice.device, choice.device.replace(":", "-"))]
        if not found:
            hint = f"they were recorded on {', '.join(recorded)}; record them on {device} too"
            raise Rule.UNKNOWN_NAME.error(f"no kernel choices for the device class {device}", at, hint=hint)

    for field in "model", "device":
        if len(options := {getattr(choice, field) for choice in found}) > 1:
            raise Rule.BAD_KERNELS.error(
                f"kernels needs a {field}, since several fit", at, hint=suggest("", options)
            )
    return found[0]
