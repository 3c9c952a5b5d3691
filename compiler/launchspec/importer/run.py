"""Import files: plan their specs, and write all of them or none."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from launchspec.base.files import replace_files
from launchspec.base.problems import Problem, SourceFile, SpecError
from launchspec.base.rules import Rule
from launchspec.base.source import MAX_FILE_BYTES, decode, read_file
from launchspec.importer.kernels import import_kernels, is_kernel_choices
from launchspec.importer.plan import NewSpec, Plan, Planner, names_for


class Imported(NamedTuple):
    """What an import made, and what it refused."""

    specs: dict[str, NewSpec]  # by path
    refused: list[str]  # the sources
    problems: list[Problem]
    withheld: bool  # whether `keep_going` would have imported more


def import_files(
    sources: Sequence[str],
    specs: str,
    *,
    name: str | None = None,
    dialect: str | None = None,
    dry_run: bool = False,
    keep_going: bool = False,
    allow_commands: bool = False,
    strict: bool = False,
) -> Imported:
    """Write specs for the sources into the folder `specs`. Each is a path, a command's text, or - for stdin.

    A source that is refused raises nothing, but stops the others unless `keep_going`. With `strict`, a
    warning stops them all. Either leaves an error among the problems.
    """
    plan = _plan(list(dict.fromkeys(sources)), specs, name, dialect, allow_commands)
    refusals = [problem for found in plan.refused.values() for problem in found]
    if plan.refused and not keep_going:
        return Imported({}, list(plan.refused), refusals, withheld=bool(plan.specs))
    if strict and plan.warnings:
        hint = "nothing was written; put each right, or import without --strict"
        failure = Rule.STRICT.problem("--strict refuses a warning", hint=hint)
        return Imported({}, list(plan.refused), [*plan.warnings, *refusals, failure], withheld=False)
    by_path = {os.path.join(specs, f"{spec.name}.yaml"): spec for spec in plan.specs}
    if not dry_run:
        replace_files({path: spec.text.encode() for path, spec in by_path.items()}, exclusive=True)
    return Imported(by_path, list(plan.refused), [*plan.warnings, *refusals], withheld=False)


def _plan(sources: list[str], specs: str, given: str | None, dialect: str | None, commands: bool) -> Plan:
    if given is not None and len(sources) > 1:
        raise Rule.USAGE.error("--name names one spec, and there are several files", hint="leave it out")
    planner, names, files = Planner(specs, commands), names_for(sources), []
    for source in sources:
        pasted = source == "-" or (
            re.search(r"vllm( serve |\.entrypoints)", source) and not os.path.lexists(source)
        )
        name = given if given is not None else "imported" if pasted else names[source]
        try:
            if source == "-":
                files.append((decode("<stdin>", sys.stdin.buffer.read(MAX_FILE_BYTES + 1)), name))
            elif pasted:
                files.append((decode("<command>", os.fsencode(source)), name))
            elif is_kernel_choices(Path(source)):
                planner.claim(name, "kernels", source)
                text = import_kernels(Path(source), name)
                planner.plan.specs.append(NewSpec("kernels", name, text, source, "kernel choices"))
            else:
                files.append((_read(source), name))
        except SpecError as error:
            planner.refuse(source, error)
    planner.add_launches(files, dialect)
    return planner.plan


def _read(path: str) -> SourceFile:
    if os.path.isdir(path):
        raise Rule.USAGE.error(
            f"{path} is a folder", hint=f"name its files, as in {os.path.join(path, '*.env')}"
        )
    return read_file(path)
