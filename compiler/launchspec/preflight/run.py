"""Preflight a project's launches: choose them, run each, and report the problems."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from launchspec.base.child_process import cores
from launchspec.base.problems import Problem, Report, SpecError, suggest
from launchspec.base.rules import FINDINGS, RULES, Rule
from launchspec.base.secrets import mask
from launchspec.base.source import Folder
from launchspec.catalog.known_releases import KnownReleases
from launchspec.catalog.store import release_name
from launchspec.pipeline.check.deployment.default_values import DefaultValues
from launchspec.pipeline.check.deployment.run import check_files
from launchspec.pipeline.check.deployment.too_few_gpus import check_machine
from launchspec.pipeline.compile import compile_partially
from launchspec.pipeline.load.recording_source import read_optional
from launchspec.pipeline.resolve.launch.evaluate import Evaluated
from launchspec.pipeline.resolve.launch.model import Launch
from launchspec.pipeline.resolve.launch.serve_flags import SectionValues, ServeFlags
from launchspec.pipeline.resolve.lock.entries import is_in_lock
from launchspec.preflight.cases import LaunchCase, Result, cases_of
from launchspec.preflight.dry_input import DryRunInput, dry_run_input
from launchspec.preflight.dry_runner import DryRunner
from launchspec.preflight.model_files import Files
from launchspec.preflight.options import PreflightOptions
from launchspec.preflight.outcome import NoVerdictError, Outcome
from launchspec.preflight.releases import named_release
from launchspec.preflight.shared_cards import judge_shared_cards, with_card_mates
from launchspec.preflight.spec_positions import named_in, position_of, positions_of
from launchspec.preflight.suggestions import find_changes

ACCEPT_UNKNOWN = "to accept that, write allow: [start-unknown]"


def preflight(
    cases: Sequence[LaunchCase], specs: str, options: PreflightOptions, report: Report
) -> list[Result]:
    """Run each case. A launch that already has an error in `report` is refused for that error."""
    with closing(DryRunner(options, options.jobs or cores())) as runner:
        return run_cases(cases, specs, options, report, runner)


def run_cases(
    cases: Sequence[LaunchCase], specs: str, options: PreflightOptions, report: Report, runner: DryRunner
) -> list[Result]:
    """Do what `preflight` does, with a runner that stays open."""
    # That a release has no catalog says nothing of whether the launch starts.
    found = (p for p in report.problems if p.severity == "error" and p.rule != str(Rule.UNCHECKED_RELEASE))
    errors = {name: problem for problem in found for name in problem.launches}
    if options.refresh or options.trust_remote_code:
        cases = [case._replace(launch=_without_locked_files(case.launch)) for case in cases]
    pool = ThreadPoolExecutor(options.jobs or cores())
    try:
        # Neighbours in this order can share a warm process.
        order = sorted(range(len(cases)), key=lambda index: _process_key(cases[index].launch))
        pending = {i: pool.submit(_try_case, cases[i], Path(specs), options, runner) for i in order}
        results = [pending[index].result() for index in range(len(cases))]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    results = [_report_result(result, errors.get(result.case.launch.name), report) for result in results]
    return judge_shared_cards(results, runner, report)


def _without_locked_files(launch: Launch) -> Launch:
    """Use the hub's files in place of the lock's, which have no tokenizer or code. Locked commits stay."""
    config = launch.model_config
    return replace(launch, model_config=None) if config and is_in_lock(config.folder or "") else launch


def _report_result(result: Result, error: Problem | None, report: Report) -> Result:
    """Add a result's problems to the report. A second error for a launch is added only if it has a fix."""
    launch, outcome = result.case.launch, result.outcome
    for finding in result.findings:
        report.add(finding, launch)
        if finding.severity == "error" and finding.rule not in launch.allow:
            error = error or finding
    if error and outcome.verdict != "refused":
        return result._replace(outcome=outcome._replace(verdict="refused", reason=error.message))
    if outcome.verdict != "ok" and (result.changes or not error):
        report.add(_problem(result), launch)
    return result


def _process_key(launch: Launch) -> tuple[str, tuple[int, ...]]:
    return named_release(launch) or "", launch.gpu.card.capability if launch.gpu else ()


def _try_case(case: LaunchCase, specs: Path, options: PreflightOptions, runner: DryRunner) -> Result:
    named = named_release(case.launch)
    try:
        start = dry_run_input(case.launch, case.values, specs, options.python is not None)
    except NoVerdictError as error:
        return Result(case, Outcome("unknown", mask(error.reason, case.secrets), error.hint), named)
    start = start._replace(secrets=case.secrets, variables=case.variables)
    start = start._replace(tries_all_parsers=options.tries_all_parsers)
    release = runner.pythons.release(start.release)
    if options.exact_release and _is_other(release, start.release):
        reason = f"--python has vLLM {release}, and not {start.release}"
        return Result(case, Outcome("unknown", reason, "leave --python out"), named)
    outcome = _adjust_for_other_vllm(runner.outcome(start), start, case.launch, release)
    if outcome.verdict == "unknown":
        with suppress(NoVerdictError, OSError):
            return _with_model(Result(case, outcome, release), start, runner)
        return Result(case, outcome, release)
    changes = []
    if outcome.verdict != "ok":
        changes = find_changes(
            start, outcome, named_in(outcome.reason, case.launch, case.values), runner.outcome
        )
    return _with_model(Result(case, outcome, release, changes), start, runner)


def _with_model(result: Result, start: DryRunInput, runner: DryRunner) -> Result:
    """Add what the model's files show: its architecture, and the findings of the static checks."""
    models, case = runner.models(start), result.case
    skipped = (
        *result.outcome.not_looked_at,
        *(note for one in models.values() for note in one.not_looked_at),
    )
    return result._replace(
        outcome=result.outcome._replace(not_looked_at=skipped),
        findings=[*_recheck(case.launch, case.values, models[start.model].files), *_found_by_start(result)],
        architecture=models[start.model].architecture,
        start=start,
    )


def _found_by_start(result: Result) -> Iterator[Problem]:
    launch, values = result.case.launch, result.case.values
    for rule, message, flag, hint, warning in result.outcome.findings:
        yield RULES[rule].problem(message, position_of(launch, values, flag), hint=hint, warning=warning)


def _recheck(launch: Launch, values: Evaluated, model: Files) -> list[Problem]:
    """Rerun the static checks with the switch values and the model files that preflight has."""

    def read(name: str) -> str | None:
        content = model.get(name)
        return content.decode() if isinstance(content, bytes) else _read_local(str(content or ""))

    serve = ServeFlags.of(values.serve, launch.vllm)
    env, container = SectionValues(values.env), SectionValues(values.container)
    catalog = launch.vllm.catalog if launch.vllm else None
    start = DefaultValues(serve, env, container, launch.gpu, bool(launch.vars), launch.serve, catalog)
    at = launch.model_config.at if launch.model_config else serve["model"].at
    return [*check_files(start, read, _read_local, at), *check_machine(start)]


def _read_local(path: str) -> str | None:
    """Read a file by its absolute path. A relative one is skipped, since vLLM's working folder is unknown."""
    return read_optional(Folder(Path("/")), path) if os.path.isabs(path) else None


def _adjust_for_other_vllm(outcome: Outcome, start: DryRunInput, launch: Launch, release: str) -> Outcome:
    """Qualify an outcome if the vLLM that ran may differ from the one that will serve the launch."""
    skipped = (*outcome.not_looked_at, *start.not_looked_at)
    if not named_release(launch):
        skipped += (f"any release but {release}, since the launch names none",)
    elif _is_other(release, start.release):
        skipped += (f"vLLM {start.release}, since --python has {release}",)
    if start.needs_fork and outcome.verdict == "refused":
        reason = f"stock vLLM {release} refuses it, but it names a fork or a plugin: {outcome.reason}"
        outcome = outcome._replace(verdict="unknown", reason=reason, hint="name its own Python with --python")
    return outcome._replace(not_looked_at=skipped)


def _is_other(ran: str, named: str) -> bool:
    return bool(named) and named not in (ran, release_name(ran))


def _problem(result: Result) -> Problem:
    case, outcome = result.case, result.outcome
    launch = case.launch
    places = positions_of(launch, case.values, outcome, (flag for c in result.changes for flag in c.settings))
    when = "".join(f" with {name}={text}" for name, text in case.given.items())
    if outcome.verdict == "unknown":
        message = f"it is unknown whether the launch starts{when}: {outcome.reason}"
        hint = "; ".join(filter(None, (outcome.hint, ACCEPT_UNKNOWN)))
        return Rule.START_UNKNOWN.problem(message, *places, hint=hint)
    card = f" on the {launch.gpu.card.name}" if launch.gpu else ""
    hint = f"it passed preflight {', or '.join(map(str, result.changes))}" if result.changes else ""
    if (named := named_release(launch)) and _is_other(result.release or named, named):
        hint = "; ".join(filter(None, (hint, f"vLLM {named} itself was not tried")))
    if outcome.verdict == "tight":
        message = f"the launch may not fit{card}{when}. If graphs and buffers take much memory:"
        return Rule.TIGHT_FIT.problem(f"{message}\n  {outcome.reason}", *places, hint=hint)
    if outcome.stage == "request":
        message = f"vLLM {result.release} would start{card}{when}, and then fail a request"
        return Rule.REQUEST_FAILS.problem(f"{message}\n  {outcome.reason}", *places, hint=hint)
    message = f"vLLM {result.release} would not start{card}{when}\n  {outcome.reason}"
    return Rule.START_REFUSED.problem(message, *places, hint=hint)


def chosen_launches(
    specs: str, names: Sequence[str], allow_commands: bool, report: Report, known: KnownReleases
) -> list[Launch]:
    """Return the launches that match these names or patterns, or else all, and report their static findings.

    Such a finding refuses only its own launch. A malformed spec stops the run.
    """
    found = Report()
    project, _ = compile_partially(Folder(specs), allow_commands, found, known)
    if any(p.severity == "error" and not (p.rule in FINDINGS and p.launches) for p in found.problems):
        raise SpecError(found.problems)
    if not project.launches:
        raise Rule.USAGE.error(f"{specs} has no launch", hint="add a document with kind: launch")
    every = [project.launches[stem] for stem in sorted(project.launches)]
    chosen: dict[str, Launch] = {}
    for name in names or ["*"]:
        matches = {
            one.stem: one for one in every if fnmatchcase(one.stem, name) or fnmatchcase(one.name, name)
        }
        if not matches:
            raise Rule.UNKNOWN_NAME.error(f'unknown launch "{name}"', hint=suggest(name, project.launches))
        chosen |= matches
    launches = with_card_mates(list(chosen.values()), every)
    wanted = {launch.name for launch in launches}
    for problem in found.problems:
        concerned = tuple(name for name in problem.launches if name in wanted)
        # Skip pool-unknown, since preflight is about to measure the pool.
        if (concerned or not problem.launches) and problem.rule != str(Rule.POOL_UNKNOWN):
            report.add(problem._replace(launches=concerned))
    return launches


def verdicts_for_bundle(
    launches: Sequence[Launch], specs: str, options: PreflightOptions, report: Report
) -> dict[str, dict[str, object]]:
    """Return what a manifest records of each launch at its defaults. A reason could name local paths."""
    rows = (result.to_json() for result in preflight(cases_of(launches, {}), specs, options, report))
    kept = "verdict", "release", "gpu", "architecture", "parameters", "weights_bytes", "kv_bytes", "kv_tokens"
    return {row["name"]: {key: row[key] for key in (*kept, "not_looked_at")} for row in rows}
