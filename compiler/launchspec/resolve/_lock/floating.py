"""What a launch would still start differently tomorrow."""

from __future__ import annotations

from collections.abc import Iterable

from launchspec._rules import Rule
from launchspec.diagnostics import Report
from launchspec.resolve._launch.model import Launch
from launchspec.resolve._lock.references import Reference, references


def report_floating(launches: Iterable[Launch], report: Report) -> None:
    for launch in launches:
        for one in references(launch):
            if not one.is_pinned:
                message = f"the {one.role} {one} is not pinned, so a later start may get another"
                report.add(Rule.FLOATING_REFERENCE.problem(message, one.at, hint=_hint(one, launch)), launch)


def _hint(reference: Reference, launch: Launch) -> str:
    locked = (resolved for role, name, resolved in launch.locked if (role, name) == reference[:2])
    commit, reason = next(locked, ""), reference.unknown or reference.unpinnable
    if commit:
        reason = reason or "vLLM would look for the same commit in the model that it drafts for"
        return f"{reason}; download it at {commit}, and name that folder"
    return f"no lock can pin it, since {reason}" if reason else "run launchspec lock"
