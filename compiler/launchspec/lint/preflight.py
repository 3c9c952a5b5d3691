"""Hand the starts that a file spells out in full to preflight."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from launchspec.base.problems import Problem, Report
from launchspec.base.rules import Rule
from launchspec.lint.run import Linted
from launchspec.preflight.dry_runner import Options
from launchspec.preflight.outcome import Outcome
from launchspec.preflight.run import Result, cases_of, preflight

_PARTLY = "the file does not spell out all of its arguments"


def preflight_starts(
    linted: Linted, options: Options, progress: Callable[[str], None]
) -> tuple[list[Result], list[Problem]]:
    """A result for each start, and the problems that lint has not found already."""
    results, whole, report = {}, [], Report()
    for index, one in enumerate(linted.starts):
        launch = replace(one.launch, node=None)
        errors = [problem for problem, _ in one.findings if problem.severity == "error"]
        if errors:
            outcome = Outcome("refused", errors[0].message)
        elif one.layer.arguments.is_open or "model" not in launch.serve:
            outcome = Outcome("unknown", _PARTLY)
            message = f"it is unknown whether the launch starts: {_PARTLY}"
            report.add(Rule.START_UNKNOWN.problem(message, one.start.at), launch)
        else:
            # As with a spec that names a fork, stock vLLM's refusal then settles nothing.
            is_stock = one.release.is_stock and not one.start.wrapped
            allowed = set() if is_stock else {str(Rule.UNKNOWN_FLAG)}
            whole.append((index, replace(launch, allow=launch.allow | allowed)))
            continue
        results[index] = Result(cases_of([launch], {})[0], outcome, one.release.name)
    cases = cases_of([launch for _, launch in whole], {})
    results |= zip(
        (index for index, _ in whole), preflight(cases, ".", options, report, progress), strict=True
    )
    places = {one.launch.name: one.start.at for one in linted.starts}
    problems = []
    for problem in report.problems:
        # The card is named on the command line, which is no place in the user's file.
        positions = tuple(at for at in problem.positions if at.file.name != "--gpu")
        hint = "" if problem.rule == str(Rule.START_UNKNOWN) else problem.hint
        problems.append(
            problem._replace(positions=positions or (places[problem.launches[0]],), hint=hint, launches=())
        )
    return [results[index] for index in sorted(results)], problems
