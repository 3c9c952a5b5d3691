"""Refuse kernel choices on which Triton or FLA would crash, or which FLA would ignore without a word."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator

from launchspec._rules import Rule
from launchspec.check._kernels.fla import check_against_fla
from launchspec.check._subject import Subject
from launchspec.diagnostics import Report
from launchspec.load.tree import Map
from launchspec.resolve._kinds.kernels_model import CONFIG_FIELDS, Config, KernelChoice, KernelSet
from launchspec.validate.names import Names

_NEEDED = ("kwargs", "num_warps", "num_stages", "num_ctas")
_KERNEL_NAME = re.compile(r"(?:\w+\.)?(?!\d)\w+", re.ASCII).fullmatch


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
