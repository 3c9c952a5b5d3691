"""Run `upgrade`: review and start the launches, plan the edits, and write them if asked."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Literal, NamedTuple

from launchspec.base.files import locked, replace_files
from launchspec.base.problems import Problem
from launchspec.base.rules import Rule
from launchspec.base.source import Folder
from launchspec.catalog.add import files_to_store
from launchspec.catalog.fetch import with_fetching
from launchspec.catalog.known_releases import KnownReleases, scope
from launchspec.catalog.model import Catalog
from launchspec.pipeline.compile import resolve_project
from launchspec.pipeline.resolve.project import Project
from launchspec.preflight.cases import Result
from launchspec.preflight.options import PreflightOptions
from launchspec.preflight.releases import known_releases
from launchspec.upgrade.defaults import NewDefault, new_defaults
from launchspec.upgrade.edited_specs import EditedSpecs
from launchspec.upgrade.edits import Rename
from launchspec.upgrade.plan import Plan, plan_upgrade
from launchspec.upgrade.review import has_own_catalog, review
from launchspec.upgrade.starts import Start, Starter

# "unknown" is a launch whose dry start gave no verdict, and "names-only" one that had no dry start.
Status = Literal["broken", "passed", "unknown", "names-only"]
_Problems = dict[str, tuple[Problem, ...]]


class UpgradeOptions(NamedTuple):
    """The command-line options."""

    write: bool = False
    names_only: bool = False
    allow_commands: bool = False
    strict: bool = False
    preflight: PreflightOptions = PreflightOptions()
    given: Mapping[str, str] = MappingProxyType({})  # the values of --set


class LaunchChange(NamedTuple):
    """The effect of another release on one launch."""

    launch: str
    # The launch's current release. None if it names none, so that defaults cannot be compared.
    release: str | None
    status: Status
    problems: tuple[Problem, ...]
    new_defaults: list[NewDefault]
    # Its dry starts, as it is and after the edits.
    before: Result | None
    after: Result | None


class UpgradeResult(NamedTuple):
    """The effect of another release on a project, and the edits for that release."""

    release: str
    changes: list[LaunchChange]
    failed: bool  # a launch has an error or, with `strict`, any problem
    skipped: list[str]  # launches that have a catalog file
    held: list[str]  # launches that the edits leave on their release
    renames: list[Rename]
    files: list[str]  # the files that the edits change
    written: bool


def upgrade_project(specs: str, release: str, options: UpgradeOptions) -> UpgradeResult:
    """Review each launch. With `write`, edit the specs, unless `strict` is set and a problem would remain."""
    progress = options.preflight.progress
    # By name alone, nothing but the new release is ever fetched.
    known = KnownReleases(Folder(specs)) if options.names_only else known_releases(specs, progress)
    with locked(specs) if options.write else contextlib.nullcontext():
        project = resolve_project(Folder(specs), options.allow_commands, check_vllm=False, known=known)
        target = with_fetching(Folder(specs), progress).choose(release)
        if options.write and not target.is_stock:
            hint = "set vllm: {catalog: FILE} in the specs yourself"
            raise Rule.USAGE.error(f"--write cannot move launches to the fork in {release}", hint=hint)
        known = known.with_catalog(target)
        with scope(known):
            return _upgrade(
                specs, project, EditedSpecs(specs, options.allow_commands, known), target, options
            )


def _upgrade(
    root: str, project: Project, specs: EditedSpecs, target: Catalog, options: UpgradeOptions
) -> UpgradeResult:
    starter = None if options.names_only else Starter(root, target, options.preflight, options.given)
    before = starter.before(project.launches) if starter else {}
    plan = plan_upgrade(specs, project, target, starter)
    files = _files(root, plan, target)
    problems = {
        r.launch: r.problems for r in review(project.launches.values(), target, tables=project.warmup)
    }
    left = _problems_left(plan, project, target) if options.write else {}
    is_clean = not any((*left.values(), *(start.problems for start in plan.starts.values())))
    written = options.write and (is_clean or not options.strict)
    if written:
        specs.refuse_if_outdated()
        replace_files(files, root)

    changes, relocated = [], specs.relocator(plan.changed if written else {})
    for name, found in problems.items():
        launch, start = project.launches[name], plan.starts.get(name)
        found = left[name] if written else _merged(found, left.get(name, ()))
        found = _merged(found, start.problems if start else ())
        found = tuple(map(relocated, found))
        release, status = launch.vllm.release if launch.vllm else None, _status(found, start, options.strict)
        results = before.get(name), start.result if start else None
        changes.append(LaunchChange(name, release, status, found, new_defaults(launch, target), *results))
    failed = any(options.strict or p.severity == "error" for change in changes for p in change.problems)
    skipped = [name for name, launch in project.launches.items() if has_own_catalog(launch)]
    held = list(plan.held)
    return UpgradeResult(target.release, changes, failed, skipped, held, plan.renames, list(files), written)


def _files(root: str, plan: Plan, target: Catalog) -> dict[str, bytes]:
    """Return the edited specs, after the target's catalog if `generate` will need it."""
    if not target.is_stock:
        return {}
    is_used = any(launch.vllm and launch.vllm.catalog is target for launch in plan.after.values())
    edited = {os.path.join(root, path): content for path, content in sorted(plan.changed.items())}
    return (files_to_store(root, target) if edited or is_used else {}) | edited


def _status(problems: Iterable[Problem], start: Start | None, strict: bool) -> Status:
    if any((strict or p.severity == "error") and p.rule != str(Rule.START_UNKNOWN) for p in problems):
        return "broken"
    if not start:
        return "names-only"
    # `allow` lets a launch move, but does not make it pass.
    verdict = start.result.outcome.verdict
    return "broken" if verdict == "refused" else "unknown" if verdict == "unknown" else "passed"


def _problems_left(plan: Plan, project: Project, target: Catalog) -> _Problems:
    """Find the static problems that the edits would leave."""
    moved = (launch for name, launch in plan.after.items() if name not in plan.held)
    left = {r.launch: r.problems for r in review(moved, target, with_images=True, tables=project.warmup)}
    for change in review((plan.after[name] for name in plan.held), target, tables=project.warmup):
        left[change.launch] = _merged(change.problems, plan.held[change.launch])
    return left


def _merged(problems: tuple[Problem, ...], more: Iterable[Problem]) -> tuple[Problem, ...]:
    known = {problem.message for problem in problems}
    return *problems, *(problem for problem in more if problem.message not in known)
