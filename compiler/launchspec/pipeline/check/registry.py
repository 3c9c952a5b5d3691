"""The table of checks, which every command that reads launches runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from launchspec.base.problems import Report, SpecError
from launchspec.base.rules import FINDINGS
from launchspec.pipeline.check import (
    glob_in_arguments,
    joined_by_spaces,
    kernel_choices,
    nested_defaults,
    nodes,
    target_options,
    too_long_to_start,
    variable_clashes,
    warmup_cases,
)
from launchspec.pipeline.check.deployment.run import check_starts
from launchspec.pipeline.check.model_fit import run as fit
from launchspec.pipeline.check.prefill_decode.run import check_pairs
from launchspec.pipeline.check.subject import Subject
from launchspec.pipeline.check.vllm import flags as vllm
from launchspec.pipeline.resolve.launch.model import Launch

Check = Callable[[Subject, Report], None]
# Its verdict depends on a launch's vLLM release, so `upgrade` asks it about the new one too.
ReleaseCheck = Callable[[Sequence[Launch], Report], None]

CHECKS: tuple[Check, ...] = (
    kernel_choices.check_sets,
    warmup_cases.check_tables,
    target_options.check_maps,
    target_options.check_omissions,
    variable_clashes.check_variables,
    nested_defaults.check_nested_defaults,
    joined_by_spaces.check_separators,
    glob_in_arguments.check_globs,
    too_long_to_start.check_lengths,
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
