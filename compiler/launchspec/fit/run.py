"""Run `fit`: search, take each plan's own spec through preflight, and say what else would fit."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from operator import call
from pathlib import Path
from typing import NamedTuple

from launchspec.base.child_process import cores
from launchspec.base.phrases import count
from launchspec.base.problems import Problem, Report
from launchspec.base.progress import Step
from launchspec.base.rules import Rule
from launchspec.catalog.known_releases import KnownReleases
from launchspec.fit.reasons import reasons_for
from launchspec.fit.search import MODELS_LIMIT, MOST_GPUS, Candidate, Goal, Search, gpu_counts
from launchspec.fit.spec import Subject
from launchspec.preflight.cases import Result, cases_of
from launchspec.preflight.dry_input import DryRunInput, dry_run_input
from launchspec.preflight.dry_runner import DryRunner
from launchspec.preflight.options import PreflightOptions
from launchspec.preflight.outcome import NoVerdictError, Outcome
from launchspec.preflight.run import run_cases
from launchspec.preflight.trials import in_parallel


class Plan(NamedTuple):
    """A candidate whose spec has passed preflight."""

    candidate: Candidate
    result: Result
    reasons: dict[str, str]


class Fit(NamedTuple):
    """The result of `fit`."""

    goal: Goal
    plans: Sequence[Plan] = ()  # the best first
    alternatives: Sequence[Plan] = ()  # which are lossy, use more GPUs than allowed, or miss the goal
    parsers: Mapping[str, Sequence[str]] | None = None  # those that passed the round trip, by flag
    problems: Sequence[Problem] = ()


def fit(
    subject: Subject, goal: Goal, most_gpus: int, lossy: bool, options: PreflightOptions, known: KnownReleases
) -> Fit:
    jobs, report = options.jobs or cores(), Report()
    with (
        subject.compiled(1, {}, known, report) as (launch, specs),
        closing(DryRunner(options, jobs)) as runner,
    ):
        try:
            start = dry_run_input(launch, cases_of([launch], {})[0].values, Path(specs), bool(options.python))
            # With a tokenizer, the API server is most of a dry start's time. Only the plans go through it.
            start = start._replace(stops_at_server=runner.models(start)[start.model].has_template)
        except NoVerdictError as error:
            return Fit(goal, problems=[_failure(Outcome("unknown", error.reason, error.hint))])
        counts = gpu_counts(most_gpus, goal)
        search = Search(start, goal, _with_progress(runner.outcome, counts, options.progress), jobs)
        if limit := MODELS_LIMIT.search(search.first.reason):
            message = f"the model takes at most {int(limit[1]):,} tokens, and --context is {goal.context:,}"
            return Fit(goal, problems=[Rule.START_REFUSED.problem(message, hint="ask for a shorter context")])
        return _Fitting(subject, start, search, runner, options, known, lossy).run(counts)


def _with_progress(
    run: Callable[[DryRunInput], Outcome], counts: Sequence[int], progress: Callable[[str], None]
) -> Callable[[DryRunInput], Outcome]:
    shown = set()

    def run_and_show(start: DryRunInput) -> Outcome:
        gpus = start.gpus or 1
        doing = " ".join([f"trying {count(gpus, 'GPU')}", *start.arguments[1:]])
        if doing not in shown:
            shown.add(doing)
            progress(Step(sum(one <= gpus for one in counts), len(counts), doing))
        return run(start)

    return run_and_show


class _Fitting(NamedTuple):
    subject: Subject
    start: DryRunInput
    search: Search
    runner: DryRunner
    options: PreflightOptions
    known: KnownReleases
    lossy: bool

    def run(self, counts: Sequence[int]) -> Fit:
        search, choices = self.search, self.search.lossy_choices
        if search.goal.is_given:
            found = [search.fewest(counts, choices if self.lossy else ())]
        else:
            found = search.each(counts, choices[-1] if self.lossy else {})
        chosen = [one for one in found if one.meets_goal]
        others = self._alternatives(chosen[0] if chosen else found[-1], counts)
        specs = [(one, index == 0 and bool(chosen)) for index, one in enumerate((*chosen, *others))]
        verified = in_parallel(lambda spec: self._verified(*spec), specs, self.options.jobs or cores())
        plans = [plan for plan, _ in verified[: len(chosen)] if plan]
        report = Report()
        report.extend(problem for _, problems in verified[: len(chosen)] for problem in problems)
        problems = [problem._replace(launches=()) for problem in report.problems]
        if not plans and not report.failed:
            problems.append(self._nothing_fits(found[-1]))
        alternatives = [plan for plan, _ in verified[len(chosen) :] if plan]
        parsers = plans[0].result.outcome.parsers if plans and self.start.stops_at_server else None
        return Fit(search.goal, plans, alternatives, parsers, problems)

    def _verified(self, candidate: Candidate, is_best: bool) -> tuple[Plan | None, list[Problem]]:
        """Check a candidate's spec as `generate` and `preflight` would."""
        report = Report()
        options = self.options._replace(tries_all_parsers=is_best and self.start.stops_at_server)
        with self.subject.compiled(candidate.gpus, candidate.settings, self.known, report) as (launch, specs):
            (result,) = run_cases(cases_of([launch], {}), specs, options, report, self.runner)
        plan = Plan(candidate, result, reasons_for(candidate, self.search.goal, self.search.first))
        return plan if result.outcome.passes else None, [
            one._replace(positions=()) for one in report.problems
        ]

    def _alternatives(self, best: Candidate, counts: Sequence[int]) -> list[Candidate]:
        """Find what the user could have by changing the question."""
        search, steps = self.search, list[Callable[[], list[Candidate]]]()
        if not best.meets_goal and best.lack is None:
            return []
        fewer = [gpus for gpus in counts if gpus < best.gpus or not best.meets_goal]
        if not self.lossy and search.goal.is_given:
            steps += (partial(search.with_lossy_choice, best, fewer, one) for one in search.lossy_choices[:2])
        if best.meets_goal and search.goal.is_given:
            steps.append(partial(search.without_stages, best, counts))
        if not best.meets_goal:
            steps.append(partial(search.with_fewer_requests, best))
            if more := [gpus for gpus in gpu_counts(MOST_GPUS, search.goal) if gpus > best.gpus]:
                steps.append(lambda: [one for one in [search.fewest(more, (), True)] if one.meets_goal])
        return [one for found in in_parallel(call, steps, self.options.jobs or cores()) for one in found]

    def _nothing_fits(self, best: Candidate) -> Problem:
        goal, lack = self.search.goal, best.lack
        if lack is None:
            return _failure(best.outcome)
        where = f"{best.gpus} x {self.start.card.name if self.start.card else 'GPU'}"
        wanted = (
            f"{count(goal.demand.requests, 'request')} of {goal.context:,} tokens" if goal.context else ""
        )
        if best.outcome.activations is None or not wanted:
            message = f"the model does not fit on {where}: {best.outcome.reason}"
        else:
            message = f"no settings hold {wanted} on {where}: each GPU lacks {lack / 2**30:.1f} GiB"
        return Rule.START_REFUSED.problem(message)


def _failure(outcome: Outcome) -> Problem:
    if outcome.verdict == "unknown":
        return Rule.START_UNKNOWN.problem(
            f"the model could not be tried: {outcome.reason}", hint=outcome.hint
        )
    reason = outcome.reason or "; ".join(finding.message for finding in outcome.findings)
    return Rule.START_REFUSED.problem(f"vLLM would not serve the model\n  {reason}")
