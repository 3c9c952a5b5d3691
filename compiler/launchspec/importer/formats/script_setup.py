"""Decide which commands before a start stay shell, as the spec's `setup`, and which become settings.

A generated script runs its setup first. So an assignment becomes a setting only if it can be moved past all
the commands that stay.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from launchspec.base.problems import Position
from launchspec.importer.draft import Draft
from launchspec.importer.formats.script_guards import add_guard, is_message
from launchspec.importer.formats.script_sourcing import is_modelled, sourced_by
from launchspec.shell.lexer import NAME
from launchspec.shell.parser import Command
from launchspec.shell.scope import Scope
from launchspec.shell.syntax import DECLARES, option_after, side_effects_of, split_assignments
from launchspec.shell.words import variables_in

# No variable changes what these do, unless they name it.
_IGNORE_ENVIRONMENT = frozenset((
    "echo", "printf", "mkdir", "cd", "ulimit", "umask", "sleep", "touch", "rm", "ln", "chmod", "test", "[",
    "[[", "true", ":", "exit", "shift", "unset", "hostname", "nvidia-smi", "basename", "dirname", *DECLARES,
))  # fmt: skip
# These change the environment, but leave the script's other variables alone.
_ACTIVATES = re.compile(
    r"""(module|ml|conda|mamba|micromamba|spack) |(\.|source) \S*(activate|conda\.sh|/init/\w+)["']?(\s|$)"""
)
_SUBSTITUTED = re.compile(r"(?:\$\((?!\()|`)\s*([^\s)`]+)")
_READS = re.compile(rf"\$\{{?({NAME})")


@dataclass
class SetupStep:
    """One command before the start. The role `options` is for `set`, which both stays and is applied."""

    command: Command
    text: str
    role: Literal["setting", "options", "message", "shell"] = "shell"
    stays: bool = True
    # The variables that it sets or requires, and those of them that it exports.
    names: set[str] = field(default_factory=set)
    exported: set[str] = field(default_factory=set)
    # The variables that it only tests, as a guard does.
    tests: set[str] = field(default_factory=set)
    reads: set[str] = field(default_factory=set)
    # Which variables it may read or change without naming them.
    reach: Literal["", "exported", "all"] = ""


def describe_step(command: Command, text: str, probe: Scope, functions: set[str]) -> SetupStep:
    """Classify a command. `functions` holds those defined so far, and gets any that it defines."""
    step = SetupStep(command, text, reads=set(_READS.findall(text)))
    sourced = sourced_by(command, probe.file)
    probes = {file: Scope(file) for file in dict(sourced or ())}
    for file, inner in sourced or ():
        is_modelled(inner, probes[file])
        _note_names(step, probes[file])
        step.reads.update(name for word in inner.words for name in _READS.findall(word.raw))
    if sourced is not None:
        step.role = "setting"
    elif is_modelled(command, probe):
        _note_names(step, probe)
        bare = [word.raw for word in command.words[1:] if re.fullmatch(NAME, word.raw)]
        if command.start.raw in DECLARES:
            step.names.update(bare)
            step.exported.update(bare)
        step.role = "options" if command.start.raw == "set" else "setting"
    elif _is_guard(command, probe):
        step.role, step.names, step.tests = "setting", set(step.reads), step.reads
    else:
        step.role = "message" if is_message(command) and not command.redirected else "shell"
        _note_reach(step, functions)
    return step


def _note_names(step: SetupStep, probe: Scope) -> None:
    step.names.update(
        probe.entries, (variable.name for text, _ in probe.needs for variable in variables_in(text))
    )
    step.exported.update(name for name, entry in probe.entries.items() if entry.exported)


def _is_guard(command: Command, probe: Scope) -> bool:
    probe.entries.clear()
    probe.unknown_reason = None
    return add_guard(command, probe, Draft("", "", Position(probe.file), "script"))


def _note_reach(step: SetupStep, functions: set[str]) -> None:
    programs = set(_SUBSTITUTED.findall(step.text))
    for inner in step.command.walk(same_shell=False):
        reach = side_effects_of(inner, functions)
        step.names.update(reach.names, re.findall(rf"\$\{{({NAME}):?=", step.text))
        step.exported.update(reach.names if inner.start.raw == "export" else ())
        words = split_assignments(inner.words)[1] if inner.kind == "simple" else ()
        programs.update(word.raw for word in words[:1])
        if inner.kind == "function":
            functions.add(inner.start.raw)
        elif reach.anything and not _ACTIVATES.match(" ".join(word.raw for word in words)):
            step.reach = "all"
    step.reach = step.reach or ("" if programs <= _IGNORE_ENVIRONMENT else "exported")


def decide_what_stays(steps: Sequence[SetupStep], after: str, keeps_exports: bool) -> None:
    """Mark the steps that need not stay in `setup`. `after` is the shell that follows the start.

    With `keeps_exports`, exported variables are for the start's wrapper, and are no settings of the launch.
    """
    exports_all = any(step.role == "options" and option_after(step.text, "allexport") for step in steps)
    exported = {"PATH", "HOME"}.union(*(step.exported for step in steps))
    named = set() if exports_all else set(re.findall(NAME, after)) - exported
    changed: set[str] = set()
    reach = {"exported"} if keeps_exports else set()
    first_shell = next((index for index, step in enumerate(steps) if step.role == "shell"), len(steps))
    for index, step in reversed(list(enumerate(steps))):
        if step.role == "setting":
            is_exported = exports_all or not step.names.isdisjoint(exported)
            # A bare `export NAME` may be for a variable that only running the setup sets.
            exports_from_setup = index > first_shell and step.exported and "=" not in step.text
            step.stays = bool(
                "all" in reach
                or ("exported" in reach and (is_exported or step.reads & exported))
                or step.names & named
                or step.reads & changed
                or (exports_from_setup and step.command.start.raw in DECLARES)
            )
        if step.stays and step.role in ("setting", "shell"):
            named |= {*re.findall(NAME, step.text), *step.reads, *step.names, "PATH"}
            changed |= step.names
            reach.add(step.reach)
    moved: set[str] = set()
    for step in steps:
        moved |= set() if step.stays else step.names - step.tests
        # A message in the setup would print a variable before the launch has set it.
        step.stays &= step.role != "message" or step.reads.isdisjoint(moved)
