"""The launches that preflight is asked about, by its own command and by `bundle`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from launchspec._preflight.run import cases_of, preflight
from launchspec._preflight.starter import Options
from launchspec._rules import FINDINGS, Rule
from launchspec.diagnostics import Report, SpecError, suggest
from launchspec.load.source import Folder
from launchspec.pipeline import compile_partially
from launchspec.resolve._launch.model import Launch


def chosen_launches(specs: str, names: Sequence[str], allow_commands: bool, report: Report) -> list[Launch]:
    """The launches with these names or patterns, or else all. What `generate` finds in them goes to `report`.

    Such a finding refuses its own launch, and the others go on. A malformed spec stops the run.
    """
    found = Report()
    project, _ = compile_partially(Folder(specs), allow_commands, found)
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
    wanted = {launch.name for launch in chosen.values()}
    for problem in found.problems:
        concerned = tuple(name for name in problem.launches if name in wanted)
        # What the formula leaves open, preflight is about to settle.
        if (concerned or not problem.launches) and problem.rule != str(Rule.POOL_UNKNOWN):
            report.add(problem._replace(launches=concerned))
    return list(chosen.values())


def verdicts_for_bundle(
    launches: Sequence[Launch], specs: str, options: Options, report: Report, progress: Callable[[str], None]
) -> dict[str, dict[str, object]]:
    """What a manifest records of each launch, at its defaults. A reason may name this machine's paths."""
    rows = (
        result.to_json() for result in preflight(cases_of(launches, {}), specs, options, report, progress)
    )
    kept = "verdict", "release", "gpu", "weights_bytes", "kv_bytes", "kv_tokens", "not_looked_at"
    return {row["name"]: {key: row[key] for key in kept} for row in rows}
