"""Preflight the launches that name a GPU, on their own release and on the new one."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from launchspec.base.problems import Problem, Report
from launchspec.catalog.model import Catalog
from launchspec.pipeline.resolve.launch.model import Launch
from launchspec.preflight.cases import LaunchCase, Result, cases_of
from launchspec.preflight.options import PreflightOptions
from launchspec.preflight.releases import named_release
from launchspec.preflight.run import preflight
from launchspec.upgrade.edited_specs import Launches
from launchspec.upgrade.review import has_own_catalog, on_release


class Start(NamedTuple):
    """One launch's dry start on the new release, and its problems that the launch does not allow."""

    result: Result
    problems: tuple[Problem, ...]


class Starter:
    """Runs one upgrade's dry starts. `given` has the values of --set. --python is the new release's."""

    def __init__(
        self, specs: str, target: Catalog, options: PreflightOptions, given: Mapping[str, str]
    ) -> None:
        self._specs = specs
        self._target = target
        self._options = options._replace(exact_release=True)
        self._given = given
        self._done: dict[object, Start] = {}

    def before(self, launches: Launches) -> dict[str, Result]:
        """Try the launches as they are. One that names no release has nothing to be tried on."""
        cases = [
            case
            for case in self._cases(list(launches.values()))
            if named_release(case.launch) and not has_own_catalog(case.launch)
        ]
        results = self._run(cases, self._options._replace(python=None), Report())
        return {result.case.launch.stem: result for result in results}

    def after(self, launches: Launches, moving: Collection[str]) -> dict[str, Start]:
        """Try the moving launches on the new release. A start is not repeated while its settings stay."""
        cases = self._cases([on_release(launch, self._target) for launch in launches.values()])
        keyed = {_key(case): case for case in cases if case.launch.stem in moving}
        report = Report()
        results = self._run([keyed[key] for key in keyed if key not in self._done], self._options, report)
        problems: dict[str, list[Problem]] = {result.case.launch.name: [] for result in results}
        for problem in report.problems:
            for name in problem.launches:
                problems[name].append(problem._replace(launches=()))
        for result in results:
            self._done[_key(result.case)] = Start(result, tuple(problems[result.case.launch.name]))
        return {case.launch.stem: self._done[key] for key, case in keyed.items()}

    def _cases(self, launches: Sequence[Launch]) -> list[LaunchCase]:
        return cases_of([launch for launch in launches if launch.gpu], self._given)

    def _run(self, cases: Sequence[LaunchCase], options: PreflightOptions, report: Report) -> list[Result]:
        return preflight(cases, self._specs, options, report) if cases else []


def _key(case: LaunchCase) -> object:
    serve = tuple(value.words for value in case.values.serve.values())
    return case.launch.stem, serve, tuple((name, value.parts) for name, value in case.values.env.items())
