"""Defaults that read other variables, which only a shell and Compose can work out."""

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
            for variable in (one for one in setting.variables() if isinstance(one.default, NestedDefault)):
                reasons = [
                    _obstacle(target, subject.abilities(target.name), section, variable)
                    for target in launch.targets
                    if not Omissions(target).has(section, setting.key)
                ]
                if reason := next(filter(None, (_misuse(variable, launch), *reasons)), None):
                    message = f"the default of {variable.name} reads another variable, {reason}"
                    hint = "give it a plain default, or none"
                    report.add(Rule.TARGET_CANNOT_HOLD.problem(message, setting.at, hint=hint), launch)


def _misuse(variable: Variable, launch: Launch) -> str:
    if variable.in_json:
        return "which cannot be checked inside JSON"
    settled = [one.name for one in with_nested(variable) if one.name in launch.switches or one.name == ROOT]
    return f"and {settled[0]} cannot take part in that" if settled else ""


def _obstacle(target: Target, abilities: Abilities, section: str, variable: Variable) -> str:
    if not (abilities.switches or abilities.packs or abilities.reads_before_setting):
        return f"which the {target.name} target cannot do"
    if abilities.packs and (section == "serve" or (section == "env" and "pack" in target.options)):
        return "which cannot be checked among packed words"
    # The shell would end, where a sourced file is to return.
    if abilities.packs and abilities.switches and any(one.default is None for one in with_nested(variable)):
        return "which needs a default too in a file that is sourced"
    return ""
