"""The table of checks, which every command that reads launches runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from launchspec._rules import FINDINGS
from launchspec.check import (
    _globs,
    _nested_defaults,
    _separators,
    _targets,
    _too_long,
    _variables,
    _warmup,
    nodes,
)
from launchspec.check._fit import launches as fit
from launchspec.check._kernels import choices
from launchspec.check._pairs.launches import check_pairs
from launchspec.check._starts.launches import check_starts
from launchspec.check._subject import Subject
from launchspec.check._vllm import launches as vllm
from launchspec.diagnostics import Report, SpecError
from launchspec.resolve._launch.model import Launch

Check = Callable[[Subject, Report], None]
# Its verdict depends on a launch's vLLM release, so `upgrade` asks it about the new one too.
ReleaseCheck = Callable[[Sequence[Launch], Report], None]

CHECKS: tuple[Check, ...] = (
    choices.check_sets,
    _warmup.check_tables,
    _targets.check_maps,
    _targets.check_omissions,
    _variables.check_variables,
    _nested_defaults.check_nested_defaults,
    _separators.check_separators,
    _globs.check_globs,
    _too_long.check_lengths,
    lambda subject, report: nodes.check_nodes(subject.project.launches.values(), report),
    check_starts,
)
RELEASE_CHECKS: tuple[ReleaseCheck, ...] = (vllm.check_launches, fit.check_launches, check_pairs)


def run_checks(subject: Subject, report: Report, check_vllm: bool = True) -> None:
    """Run every check. A finding that concerns no launch goes by the `allow` of the project document."""
    projects = (document.data for document in subject.documents if document.kind == "project")
    found = Report(allow=[rule for data in projects for rule in data.get("allow") or () if rule in FINDINGS])
    for check in CHECKS:
        check(subject, found)
    for release_check in RELEASE_CHECKS if check_vllm else ():
        release_check(subject.launches, found)
    report.absorb(SpecError(found.problems))
