"""Preflight each changed launch as it was and as it is."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from launchspec.base.child_process import cores
from launchspec.base.problems import Problem, Report, SpecError
from launchspec.base.rules import Rule
from launchspec.base.source import Folder, Source
from launchspec.diff.report import Diff
from launchspec.diff.snapshot import Specs
from launchspec.preflight.cases import Result, cases_of, settable_names
from launchspec.preflight.dry_runner import DryRunner
from launchspec.preflight.options import PreflightOptions
from launchspec.preflight.run import run_cases
from launchspec.preflight.shared_cards import with_card_mates


class Capacity(NamedTuple):
    """A launch's results. One that was added or removed has only one."""

    before: Result | None
    after: Result | None

    def to_json(self) -> dict[str, object]:
        return {side: result and result.to_json() for side, result in self._asdict().items()}


def capacities(
    diff: Diff, given: Mapping[str, str], options: PreflightOptions
) -> tuple[list[Capacity], list[Problem]]:
    """Return a row for each changed launch, and the problems of the new side."""
    if diff.of == "bundles":
        hint = "compare the git revisions that they were built from"
        raise Rule.USAGE.error("--preflight needs specs, which a bundle does not have", hint=hint)
    if diff.of == "launches":
        pairs = [(diff.old.name, diff.new.name)]
    else:
        names = (name for group in diff.comparison.groups if group.kind == "launch" for name in group.names)
        pairs = [(name, name) for name in sorted(names)]
    if not pairs:
        return [], []
    if given:  # refuse a --set that neither side has a use for
        cases_of([launch for side in diff.specs for launch in side.launches.values()], given)
    report = Report()
    with closing(DryRunner(options, options.jobs or cores())) as runner:
        before = _preflight(diff.specs[0], [old for old, _ in pairs], given, options, Report(), runner)
        after = _preflight(diff.specs[1], [new for _, new in pairs], given, options, report, runner)
    return [Capacity(before.get(old), after.get(new)) for old, new in pairs], report.problems


def _preflight(
    side: Specs,
    names: Collection[str],
    given: Mapping[str, str],
    options: PreflightOptions,
    report: Report,
    runner: DryRunner,
) -> dict[str, Result]:
    chosen = [side.launches[name] for name in names if name in side.launches]
    launches = with_card_mates(chosen, side.launches.values())
    own = {name: text for name, text in given.items() if any(name in settable_names(one) for one in launches)}
    with _on_disk(side.source) as folder:
        results = run_cases(cases_of(launches, own), folder, options, report, runner)
    return {result.case.launch.stem: result for result in results}


@contextlib.contextmanager
def _on_disk(source: Source) -> Iterator[str]:
    """Yield a folder with the source's text files, from which preflight reads the models' own."""
    if isinstance(source, Folder):
        yield str(source.root)
        return
    with tempfile.TemporaryDirectory() as folder:
        for name in source.files():
            with contextlib.suppress(SpecError):
                text = source.read(name).text
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_text(text, encoding="utf-8")
        yield folder
