"""Check kernel choices against what Triton accepts, and then against what each FLA release defines.

Rules: bad-kernels, unknown-kernel, kernel-mismatch, choice-not-offered, unmatched-kernel-key.
"""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Container, Iterator
from typing import Any

from launchspec.base.problems import Problem, Report
from launchspec.base.rules import Rule
from launchspec.base.yaml_tree import Map
from launchspec.catalog.fla_kernels import Definition, catalog, releases
from launchspec.pipeline.check.subject import Subject
from launchspec.pipeline.resolve.kinds import kernel_model
from launchspec.pipeline.resolve.kinds.kernel_model import Kernel, KernelChoice, KernelEntry, KernelSet
from launchspec.pipeline.validate.names import Names

_REQUIRED = ("kwargs", "num_warps", "num_stages", "num_ctas")
_KERNEL_NAME = re.compile(r"(?:\w+\.)?(?!\d)\w+", re.ASCII).fullmatch
_ROCM_OPTIONS = {"waves_per_eu", "matrix_instr_nonkdim", "kpack"}
# FLA offers these GPUs the same configs as another compute capability, which the catalog has.
_TREATED_AS = {"sm89": "sm86", "sm103": "sm100", "sm121": "sm120"}
_FORK_HINT = "for a kernel of your own or of a fork, list it as unchecked"


def check_sets(subject: Subject, report: Report) -> None:
    for document in subject.documents:
        if document.kind == "kernels" and document.name in subject.project.kernels:
            check_set(subject.project.kernels[document.name], document.data, report)


def check_set(resolved: KernelSet, data: Map, report: Report) -> None:
    """Check each choice of a set. `data` is its document, which may list kernels as `unchecked`."""
    for choice in resolved:
        check_choice(choice, report, data.get("unchecked", ()))


def check_choice(choice: KernelChoice, report: Report, unchecked: Container[str] = ()) -> None:
    """Check the kernels of one model on one device. Those in `unchecked` are not compared with FLA."""
    if not choice.kernels:
        message = f'"{choice.model}" has no kernel choices'
        report.add(Rule.BAD_KERNELS.problem(message, choice.at, hint="record some, or remove it"))
    file_names = Names("kernel")
    for name, kernel in choice.kernels.items():
        if not _KERNEL_NAME(name):
            message = f"{name[:200]!r} cannot be a kernel's name"
            hint = "write the function's name, or PACKAGE.NAME, without .json"
            report.add(Rule.BAD_KERNELS.problem(message, kernel.at, hint=hint))
            continue
        with report.catching():
            file_names.claim(name, kernel.at)
        problems = [
            Rule.BAD_KERNELS.problem(f"this config of {name} {message}", entry.at, hint=hint)
            for entry in kernel.entries_and_default
            for message, hint in _triton_faults(entry.config, choice.device)
        ]
        if not problems and name not in unchecked:
            problems += _fla_problems(name, kernel, choice.fla, choice.device)
        report.extend(problems)


def _triton_faults(config: kernel_model.Config, device: str) -> Iterator[tuple[str, str]]:
    """Yield a message and a hint for each part of the config that no kernel accepts."""
    if missing := [field for field in _REQUIRED if field not in config]:
        hint = f"FLA raises KeyError unless it has all of {', '.join(_REQUIRED)}"
        yield f"has no {', '.join(missing)}", hint
        return
    if config["num_warps"].bit_count() != 1:
        yield f"has num_warps {config['num_warps']}", "Triton takes only a power of two"
    for field in config["kwargs"].keys() & set(kernel_model.CONFIG_FIELDS):
        yield f"has {field} among its kwargs, where Triton ignores it", "move it out, beside kwargs"
    if config["num_ctas"] > 1 and re.fullmatch(r"cuda:sm[1-8]\d|rocm:gfx9\w+", device):
        yield f"has num_ctas {config['num_ctas']}", f"{device} has no block clusters, so it must be 1"
    if config.get("maxnreg") is not None and device.startswith("rocm:"):
        yield "sets maxnreg", "Triton's ROCm back end rejects it; set it to null"


def _fla_problems(name: str, kernel: Kernel, release: str | None, device: str) -> Iterator[Problem]:
    """Find what FLA would ignore or refuse. An unlisted release is taken to be like any listed one."""
    package, _, bare = name.rpartition(".")
    if package not in ("", "fla"):
        return
    listed = release in releases()
    catalogs = [catalog(each) for each in releases() if each == release or not listed]
    where = f"FLA {release}" if listed else f"FLA {releases()[0]} to {releases()[-1]}"
    unlisted = not listed and release is not None

    if not any(bare in each for each in catalogs):
        message = f"{where} has no autotuned kernel {bare}, so its choices would be ignored"
        meant = _closest_name(bare, {other for each in catalogs for other in each})
        hint = f'did you mean "{name.removesuffix(bare)}{meant}"? Or, {_FORK_HINT}' if meant else _FORK_HINT
        # A name unlike any of FLA's is more likely the user's own kernel than a typo.
        yield Rule.UNKNOWN_KERNEL.problem(message, kernel.at, hint=hint, warning=unlisted or not meant)
        return

    # FLA's own loader reads a bare name. The runtime pins the other kernels, which have the prefix.
    same_name = [definition for each in catalogs for definition in each.get(bare, ())]
    definitions = [definition for definition in same_name if definition["loader"] == (not package)]
    if same_name and not definitions:
        if package:
            message, hint = f"{where} looks for this kernel as {bare}", "drop the prefix"
        else:
            message = f"in {where}, {bare} uses plain triton.autotune and ignores FLA_CONFIG_DIR"
            hint = f"name it fla.{bare}, which launchspec's runtime pins"
        yield Rule.KERNEL_MISMATCH.problem(message, kernel.at, hint=hint, warning=unlisted)

    # Several kernels can share a name. An entry passes if one of them accepts it.
    for entry in kernel.entries_and_default if definitions else ():
        faults = [list(_fla_faults(entry, definition, device)) for definition in definitions]
        for message, hint in min(faults, key=len):
            message = f"in {where}, {bare} {message}"
            yield Rule.KERNEL_MISMATCH.problem(message, entry.at, hint=hint, warning=unlisted)
        if values := min((_not_offered(entry, definition, device) for definition in definitions), key=len):
            message = f"in {where}, {bare} does not offer {values} on {device}, though it does on other GPUs"
            hint = "FLA leaves out what fails or gives wrong results there; record again on this GPU"
            yield Rule.CHOICE_NOT_OFFERED.problem(message, entry.at, hint=hint)
        if entry.key is not None and not any(_can_match(entry.key, definition) for definition in definitions):
            message = f"in {where}, no call of {bare} has a key like this one"
            hint = f"its key is [{', '.join(definitions[-1].get('key', ()))}], then the dtype of each tensor"
            yield Rule.UNMATCHED_KERNEL_KEY.problem(message, entry.at, hint=hint)


def _closest_name(name: str, names: set[str]) -> str | None:
    close = difflib.get_close_matches(name.lower(), {other.lower() for other in names}, n=1, cutoff=0.85)
    return min(other for other in names if other.lower() == close[0]) if close else None


def _fla_faults(entry: KernelEntry, definition: Definition, device: str) -> Iterator[tuple[str, str]]:
    """Yield a message and a hint for each part of the entry that this kernel does not accept."""
    kwargs, tunes = entry.config["kwargs"], definition.get("tunes", [])
    allowed = {*tunes, *(_ROCM_OPTIONS if device.startswith(("rocm:", kernel_model.ANY_DEVICE)) else ())}
    hint = f"it tunes {', '.join(tunes) or 'no argument'}, and any other set of kwargs fails at launch"
    if missing := [name for name in tunes if name not in kwargs and name not in _ROCM_OPTIONS]:
        yield f"needs {', '.join(missing)} in kwargs", hint
    if extra := [name for name in kwargs if name not in allowed]:
        yield f"does not take {', '.join(extra)} in kwargs", hint
    for name in definition.get("ranges", ()):
        value = kwargs.get(name, 1)
        if type(value) is not int or value < 1 or value.bit_count() != 1:
            yield f"cannot compile with {name} {json.dumps(value)}", "a block size must be a power of two"
    arguments = dict(zip(definition.get("key", ()), entry.key or (), strict=False))
    for block, argument, size, limit in definition.get("pruned", ()):
        value, actual = kwargs.get(block), arguments.get(argument)
        if type(value) is int and type(actual) is int and actual <= size and value > limit:
            yield (
                f"drops a pin with {block} {value} when {argument} is {actual}, and times the kernel instead",
                f"set {block} to {limit} or less, or record again with this release",
            )
            break


def _not_offered(entry: KernelEntry, definition: Definition, device: str) -> str:
    """Describe the entry's values that the kernel offers only on other GPUs."""
    capability = device.removeprefix("cuda:")
    withheld = definition.get("withheld", {}).get(_TREATED_AS.get(capability, capability), {})
    chosen = {**entry.config, **entry.config["kwargs"]}
    return " and ".join(f"{name} {chosen[name]}" for name in withheld if chosen.get(name) in withheld[name])


def _can_match(key: list[Any], definition: Definition) -> bool:
    """Check that the key ends in tensor dtypes, after the kernel's key arguments, as Triton's do."""
    tail = key[len(definition.get("key", ())) :]
    return bool(tail) and all(isinstance(item, str) and item.startswith("torch.") for item in tail)
