"""Check kernel choices against what Triton accepts and what each FLA release defines."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Container, Iterator
from typing import Any

from launchspec.base.problems import Report
from launchspec.base.rules import Rule
from launchspec.base.yaml_tree import Map
from launchspec.catalog.fla_kernels import Definition, catalog, releases
from launchspec.pipeline.check.subject import Subject
from launchspec.pipeline.resolve.kinds.kernel_model import (
    ANY_DEVICE,
    CONFIG_FIELDS,
    Config,
    Kernel,
    KernelChoice,
    KernelEntry,
    KernelSet,
)
from launchspec.pipeline.validate.names import Names

_NEEDED = ("kwargs", "num_warps", "num_stages", "num_ctas")
_KERNEL_NAME = re.compile(r"(?:\w+\.)?(?!\d)\w+", re.ASCII).fullmatch
_ROCM_OPTIONS = {"waves_per_eu", "matrix_instr_nonkdim", "kpack"}
# FLA gives these the configs of a surveyed class.
_TREATED_AS = {"sm89": "sm86", "sm103": "sm100", "sm121": "sm120"}
_FORK = "for a kernel of your own or of a fork, list it as unchecked"


def check_sets(subject: Subject, report: Report) -> None:
    for document in subject.documents:
        if document.kind == "kernels" and document.name in subject.project.kernels:
            check_set(subject.project.kernels[document.name], document.data, report)


def check_set(resolved: KernelSet, data: Map, report: Report) -> None:
    """Check each choice of a set. `data` is its document, which may exempt some kernels."""
    for choice in resolved.choices:
        check_choice(choice, report, data.get("unchecked", ()))


def check_choice(choice: KernelChoice, report: Report, unchecked: Container[str] = ()) -> None:
    if not choice.kernels:
        report.add(
            Rule.BAD_KERNELS.problem(
                f'"{choice.model}" has no kernel choices', choice.at, hint="record some, or remove it"
            )
        )
    files = Names("kernel")
    for name, kernel in choice.kernels.items():
        if not _KERNEL_NAME(name):
            hint = "write the function's name, or PACKAGE.NAME, without .json"
            report.add(
                Rule.BAD_KERNELS.problem(f"{name[:200]!r} cannot be a kernel's name", kernel.at, hint=hint)
            )
            continue
        with report.catching():
            files.claim(name, kernel.at)
        entries = [*kernel.entries, *([kernel.default] if kernel.default else [])]
        faults = [(entry.at, *fault) for entry in entries for fault in _faults(entry.config, choice.device)]
        for at, message, hint in faults:
            report.add(Rule.BAD_KERNELS.problem(f"this config of {name} {message}", at, hint=hint))
        if not faults and name not in unchecked:
            check_against_fla(name, kernel, choice.fla, choice.device, report)


def _faults(config: Config, device: str) -> Iterator[tuple[str, str]]:
    if missing := [field for field in _NEEDED if field not in config]:
        yield f"has no {', '.join(missing)}", f"FLA raises KeyError unless it has all of {', '.join(_NEEDED)}"
        return
    if config["num_warps"].bit_count() != 1:
        yield f"has num_warps {config['num_warps']}", "Triton takes only a power of two"
    for field in config["kwargs"].keys() & set(CONFIG_FIELDS):
        yield f"has {field} among its kwargs, where Triton ignores it", "move it out, beside kwargs"
    if config["num_ctas"] > 1 and re.fullmatch(r"cuda:sm[1-8]\d|rocm:gfx9\w+", device):
        yield f"has num_ctas {config['num_ctas']}", f"{device} has no block clusters, so it must be 1"
    if config.get("maxnreg") is not None and device.startswith("rocm:"):
        yield "sets maxnreg", "Triton's ROCm back end rejects it; set it to null"


def check_against_fla(name: str, kernel: Kernel, release: str | None, device: str, report: Report) -> None:
    """Report what FLA would ignore or refuse. For an unlisted release, any listed one may take it."""
    package, _, bare = name.rpartition(".")
    if package not in ("", "fla"):
        return
    known = release in releases()
    catalogs = [catalog(each) for each in releases() if each == release or not known]
    where = f"FLA {release}" if known else f"FLA {releases()[0]} to {releases()[-1]}"
    unlisted = not known and release is not None

    if not any(bare in each for each in catalogs):
        names = {other for each in catalogs for other in each}
        near = difflib.get_close_matches(bare.lower(), {other.lower() for other in names}, n=1, cutoff=0.85)
        message = f"{where} has no autotuned kernel {bare}, so its choices would be ignored"
        if near:
            meant = min(other for other in names if other.lower() == near[0])
            hint = f'did you mean "{name.removesuffix(bare)}{meant}"? Or, {_FORK}'
            report.add(Rule.UNKNOWN_KERNEL.problem(message, kernel.at, hint=hint, warning=unlisted))
        else:  # like none of FLA's names, so more likely the user's own kernel than a slip
            report.add(Rule.UNKNOWN_KERNEL.problem(message, kernel.at, hint=_FORK, warning=True))
        return

    definitions = [definition for each in catalogs for definition in each.get(bare, ())]
    fitting = [definition for definition in definitions if definition["loader"] == (not package)]
    if definitions and not fitting:
        if package:
            message, hint = f"{where} looks for this kernel as {bare}", "drop the prefix"
        else:
            message = f"in {where}, {bare} uses plain triton.autotune and ignores FLA_CONFIG_DIR"
            hint = f"name it fla.{bare}, which launchspec's runtime pins"
        report.add(Rule.KERNEL_MISMATCH.problem(message, kernel.at, hint=hint, warning=unlisted))
        return

    for entry in [*kernel.entries, *([kernel.default] if kernel.default else [])] if fitting else ():
        # Several kernels can have one name, and then one of them must take the entry.
        faults = [list(_fla_faults(entry, definition, device)) for definition in fitting]
        for message, hint in min(faults, key=len):
            message = f"in {where}, {bare} {message}"
            report.add(Rule.KERNEL_MISMATCH.problem(message, entry.at, hint=hint, warning=unlisted))
        if withheld := min((_withheld(entry, definition, device) for definition in fitting), key=len):
            message = (
                f"in {where}, {bare} does not offer {withheld} on {device}, though it does on other GPUs"
            )
            hint = "FLA leaves out what fails or gives wrong results there; record again on this GPU"
            report.add(Rule.CHOICE_NOT_OFFERED.problem(message, entry.at, hint=hint))
        if entry.key is not None and not any(_can_match(entry.key, definition) for definition in fitting):
            message = f"in {where}, no call of {bare} has a key like this one"
            hint = f"its key is [{', '.join(fitting[-1].get('key', ()))}], then the dtype of each tensor"
            report.add(Rule.UNMATCHED_KERNEL_KEY.problem(message, entry.at, hint=hint))


def _fla_faults(entry: KernelEntry, definition: Definition, device: str) -> Iterator[tuple[str, str]]:
    kwargs, tunes = entry.config["kwargs"], definition.get("tunes", [])
    allowed = {*tunes, *(_ROCM_OPTIONS if device.startswith(("rocm:", ANY_DEVICE)) else ())}
    takes = f"it tunes {', '.join(tunes) or 'no argument'}, and any other set of kwargs fails at launch"
    if missing := [name for name in tunes if name not in kwargs and name not in _ROCM_OPTIONS]:
        yield f"needs {', '.join(missing)} in kwargs", takes
    if extra := [name for name in kwargs if name not in allowed]:
        yield f"does not take {', '.join(extra)} in kwargs", takes
    for name in definition.get("ranges", ()):
        value = kwargs.get(name, 1)
        if type(value) is not int or value < 1 or value.bit_count() != 1:
            yield f"cannot compile with {name} {json.dumps(value)}", "a block size must be a power of two"
    arguments = dict(zip(definition.get("key", ()), entry.key or (), strict=False))
    for block, argument, size, limit in definition.get("pruned", ()):
        value, given = kwargs.get(block), arguments.get(argument)
        if type(value) is int and type(given) is int and given <= size and value > limit:
            yield (
                f"drops a pin with {block} {value} when {argument} is {given}, and times the kernel instead",
                f"set {block} to {limit} or less, or record again with this release",
            )
            break


def _withheld(entry: KernelEntry, definition: Definition, device: str) -> str:
    """The entry's values that the kernel offers only on other GPUs, in words."""
    capability = device.removeprefix("cuda:")
    withheld = definition.get("withheld", {}).get(_TREATED_AS.get(capability, capability), {})
    chosen = {**entry.config, **entry.config["kwargs"]}
    return " and ".join(f"{name} {chosen[name]}" for name in withheld if chosen.get(name) in withheld[name])


def _can_match(key: list[Any], definition: Definition) -> bool:
    tail = key[len(definition.get("key", ())) :]
    return bool(tail) and all(isinstance(item, str) and item.startswith("torch.") for item in tail)
