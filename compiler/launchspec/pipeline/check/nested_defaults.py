"""Rule target-cannot-hold, for defaults such as ${A:-$B}, which only a shell and Compose can evaluate."""

from __future__ import annotations

from launchspec.base.late_text import NestedDefault, Variable, with_nested
from launchspec.base.problems import Report
from launchspec.base.rules import Rule
from launchspec.pipeline.check.subject import Abilities, Subject
from launchspec.pipeline.resolve.launch.model import ROOT, Launch, Target
from launchspec.pipeline.resolve.launch.target_options import Omissions


def check_nested_defaults(subject: Subject, report: Report) -> None:
    for launch in subject.launches:
        for section, setting in launch.late_settings:
            for variable in setting.variables():
                if not isinstance(variable.default, NestedDefault):
                    continue
                reasons = [
                    _why_target_cannot(target, subject.abilities(target.name), section, variable)
                    for target in launch.targets
                    if not Omissions(target).has(section, setting.key)
                ]
                if reason := next(filter(None, (_why_never_supported(variable, launch), *reasons)), None):
                    message = f"the default of {variable.name} reads another variable, {reason}"
                    hint = "give it a plain default, or none"
                    report.add(Rule.TARGET_CANNOT_HOLD.problem(message, setting.at, hint=hint), launch)


def _why_never_supported(variable: Variable, launch: Launch) -> str:
    if variable.in_json:
        return "which cannot be checked inside JSON"
    names = [read.name for read in with_nested(variable) if read.name in launch.switches or read.name == ROOT]
    return f"which is not supported for {names[0]}" if names else ""


def _why_target_cannot(target: Target, abilities: Abilities, section: str, variable: Variable) -> str:
    if not (abilities.switches or abilities.packs or abilities.reads_before_setting):
        return f"which the {target.name} target cannot do"
    if abilities.packs and (section == "serve" or (section == "env" and "pack" in target.options)):
        return "which cannot be checked among packed words"
    # A missing variable would exit the shell that sources the file.
    if abilities.packs and abilities.switches and any(v.default is None for v in with_nested(variable)):
        return "which needs a default too in a file that is sourced"
    return ""
