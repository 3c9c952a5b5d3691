"""Run preflight on each start whose arguments are all known."""

from __future__ import annotations

import re
from dataclasses import replace

from launchspec.base.problems import Problem, Report
from launchspec.base.rules import Rule
from launchspec.lint.run import LintResult
from launchspec.pipeline.resolve.launch.model import ImpliedRelease
from launchspec.preflight.cases import Result, cases_of
from launchspec.preflight.options import PreflightOptions
from launchspec.preflight.outcome import Outcome
from launchspec.preflight.run import ACCEPT_UNKNOWN, preflight

_INCOMPLETE = "some of its arguments cannot be read from the file"
_ALLOW = "to accept that, pass --allow start-unknown"
# These parts of preflight's hints speak of specs, or of an option that lint lacks.
_FOR_SPECS = re.compile(r"give it with --set[^;]*|`launchspec import`[^;]*")


def preflight_starts(linted: LintResult, options: PreflightOptions) -> tuple[list[Result], list[Problem]]:
    """Return a result for each start, and the problems that lint has not already reported."""
    results, complete, report = {}, {}, Report()
    for index, checked in enumerate(linted.starts):
        assert checked.launch
        launch = replace(checked.launch, node=None)
        if checked.release.name and not checked.release.is_exact:
            # It was checked against the nearest catalog, and must not be tried on that release.
            implied = ImpliedRelease(checked.release.name, checked.start.at, checked.release.is_stock)
            launch = replace(launch, vllm=None, uncatalogued=implied)
        errors = [problem for problem, _ in checked.findings if problem.severity == "error"]
        if launch.gpu is None:
            hint = "name the card with --gpu, as in --gpu H100"
            raise Rule.USAGE.error(
                f"--preflight needs a GPU, and {checked.start.at.file.name} names none", hint=hint
            )
        if errors:
            outcome = Outcome("refused", errors[0].message)
        elif checked.layer.arguments.is_incomplete or "model" not in launch.serve:
            outcome = Outcome("unknown", _INCOMPLETE)
            message = f"it is unknown whether the launch starts: {_INCOMPLETE}"
            report.add(Rule.START_UNKNOWN.problem(message, checked.start.at), launch)
        else:
            # A fork or a wrapper may accept a flag that stock vLLM refuses, as with a spec that names a fork.
            is_pinned = checked.start.pinned and checked.release.is_exact
            is_stock = (checked.release.is_stock or is_pinned) and not checked.start.wrapped
            allowed = set() if is_stock else {str(Rule.UNKNOWN_FLAG)}
            complete[index] = replace(launch, allow=launch.allow | allowed)
            continue
        results[index] = Result(cases_of([launch], {})[0], outcome, checked.release.name)
    cases = cases_of(list(complete.values()), {})
    results |= zip(complete, preflight(cases, ".", options, report), strict=True)
    places = {checked.launch.name: checked.start.at for checked in linted.starts if checked.launch}
    problems = []
    for problem in report.problems:
        # The GPU is named on the command line, and a problem should point into the user's file.
        positions = tuple(at for at in problem.positions if not at.file.name.startswith("--"))
        hint = problem.hint
        if problem.rule == str(Rule.START_UNKNOWN):
            hint = re.sub(
                "name a copy of its config[^;]*", "name its config with --model-config NAME=PATH", hint
            )
            parts = _FOR_SPECS.sub("", hint.removesuffix(ACCEPT_UNKNOWN)).split("; ")
            hint = "; ".join(filter(None, (*parts, _ALLOW)))
        problems.append(
            problem._replace(positions=positions or (places[problem.launches[0]],), hint=hint, launches=())
        )
    return [results[index] for index in sorted(results)], problems
