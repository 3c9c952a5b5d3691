"""Check each `vllm:` metric that the linted files use against the release that exports it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from launchspec.base.problems import Position, Problem, did_you_mean
from launchspec.base.rules import Rule
from launchspec.catalog.metric_names import (
    Metrics,
    Successor,
    describe_releases,
    every_metric,
    metric_of,
    misspelt_for,
    other_exporter,
    series_of,
    stem_of,
    successor_in,
    suffixes_of,
)
from launchspec.catalog.store import release_order
from launchspec.lint.checks import CheckedStart, LintOptions
from launchspec.lint.metric_uses import MetricFile, Use
from launchspec.lint.release_certainty import Release

_SHOW_HIDDEN = "show-hidden-metrics-for-version"
# A recording rule and a relabelling make a series. prometheus-adapter's `as` makes a name for autoscalers.
_DEFINING_KEYS = ("record", "replacement")
_QUERY_KEY = re.compile(r"expr|query|metric", re.IGNORECASE)
_EXTRA = "if a plugin or a recording rule adds it, pass its name to --extra"


class Finding(NamedTuple):
    """What is wrong with one use of a metric."""

    problem: Problem
    # The series that means the same, if the release certainly needs it.
    rename: str | None = None


class CheckedMetrics(NamedTuple):
    """One file's uses of metrics, and the release that they were checked against."""

    source: MetricFile
    release: Release
    uses: list[Use]
    findings: dict[Use, Finding]

    @property
    def problems(self) -> list[Problem]:
        """One problem for each name, with all its places."""
        places: dict[Problem, list[Position]] = {}
        for use, finding in self.findings.items():
            places.setdefault(finding.problem, []).append(use.at)
        return [problem._replace(positions=tuple(found)) for problem, found in places.items()]


def check_metrics(
    files: Mapping[str, MetricFile], starts: Sequence[CheckedStart], options: LintOptions
) -> dict[str, CheckedMetrics]:
    """Check the files that use metrics. Both mappings are keyed by real paths."""
    uses = [use for file in files.values() for use in file.uses]
    series = {use.name for use in uses if use.key in _DEFINING_KEYS}
    adapted = {use.name for use in uses if use.key == "as"}
    nearby, checked = _starts_by_place(starts) if uses else {}, {}
    for path, file in files.items():
        used = [
            use
            for use in _metric_uses(file)
            if use.name not in series and not (use.name in adapted and use.key in ("as", "name"))
        ]
        if used:
            nearest = next(
                (nearby[place] for place in (Path(path), *Path(path).parents) if place in nearby), []
            )
            checker = _Checker(file, nearest, options)
            checked[path] = CheckedMetrics(file, checker.release, used, dict(checker.findings(used)))
    return checked


def _metric_uses(file: MetricFile) -> list[Use]:
    """Leave out a name that no release has, if it may be an image's tag or a prefix for grep."""
    known = {use.name for use in file.uses if stem_of(use.name, every_metric())}
    return [
        use
        for use in file.uses
        if use.name in known or (not use.is_searched and (_is_queried(use) or (known and not use.is_path)))
    ]


def _is_queried(use: Use) -> bool:
    has_query_key = _QUERY_KEY.search(use.key) and not use.is_path
    return bool(use.selector or has_query_key or other_exporter(use.name) or misspelt_for(use.name))


def _starts_by_place(starts: Sequence[CheckedStart]) -> dict[Path, list[CheckedStart]]:
    """List the starts in each file, and under each folder."""
    found: dict[Path, list[CheckedStart]] = {}
    for start in starts:
        path = Path(os.path.realpath(start.start.at.file.name))
        for place in (path, *path.parents):
            found.setdefault(place, []).append(start)
    return found


class _Checker:
    """Judges one file's metrics by the starts that are nearest to it."""

    def __init__(self, file: MetricFile, starts: Sequence[CheckedStart], options: LintOptions) -> None:
        self.file, self.options = file, options
        chosen = options.catalog
        self.releases = {start.release for start in starts if not chosen} or {
            Release(chosen.release if chosen else None, chosen or options.known.newest(), True)
        }
        self.release = max(self.releases, key=lambda one: (release_order(one.catalog.release), one.is_exact))
        self.catalog = self.release.catalog
        self.metrics: Metrics = self.catalog.metrics
        self.vllm = f"vLLM {self.catalog.release}"
        given = [_SHOW_HIDDEN in one.layer.arguments.flag_names for one in starts]
        shows = [*given, *(one.layer.arguments.is_incomplete for one in starts)]
        self.may_show_hidden = not starts or any(shows)
        self.shows_hidden = bool(starts) and all(given)

    def findings(self, uses: Sequence[Use]) -> Iterator[tuple[Use, Finding]]:
        if not self.metrics:
            message = f"the catalog of {self.vllm} lists no metrics, so they were not checked"
            yield uses[0], Finding(Rule.NOT_UNDERSTOOD.problem(message, hint="build the catalog again"))
            return
        judged: dict[tuple[str, bool, str], Finding | None] = {}
        for index, use in enumerate(uses):
            if any(fnmatchcase(use.name, pattern) for pattern in self.options.extra):
                continue
            case = use.name, bool(use.selector), self._doubt(use)
            if case not in judged:
                judged[case] = self._judge(*case)
            finding, near = judged[case], uses[max(0, index - 8) : index + 9]
            if finding and not any(self._is_fallback(use, other) for other in near):
                yield use, finding

    def _is_fallback(self, use: Use, other: Use) -> bool:
        """Tell whether the query falls back from one release's name to another's."""
        if other.name == use.name or not self.file.are_alternatives(use, other):
            return False
        metric = metric_of(use.name, every_metric())
        successor = successor_in(metric, self.metrics) if metric else None
        return bool(successor and metric_of(other.name, self.metrics) in successor.names)

    def _doubt(self, use: Use) -> str:
        """Say why this place may work though the release lacks the series."""
        # Only vLLM's own series have this label.
        if (exporter := other_exporter(use.name)) and "model_name" not in use.selector:
            return f"{exporter} exports this name too; if you mean that one, pass it to --extra"
        if use.key == "regex":
            return "a relabelling may match it for another release"
        return "the document may be about another release" if use.at.file.name.endswith(".md") else ""

    def _judge(self, name: str, is_series: bool, doubt: str) -> Finding | None:
        if metric := metric_of(name, self.metrics):
            return self._present(name, metric, is_series, doubt)
        if metric := metric_of(name, every_metric()):
            return self._missing(name, metric, doubt)
        if other_exporter(name):
            return None
        message = f'{self.vllm} has no metric "{name}"'
        if stem := stem_of(name, self.metrics):
            return _finding(message, self._exposed(stem), _EXTRA, warning=True)
        if meant := misspelt_for(name):
            return _finding(message, f'did you mean "{meant}"?', doubt or _EXTRA, warning=bool(doubt))
        # The shared prefix would make any two names look alike.
        stems = (one.removeprefix("vllm:") for one in series_of(self.metrics) if "_created" not in one)
        similar = did_you_mean(name.removeprefix("vllm:"), stems).replace('"', '"vllm:', 1)
        return _finding(message, similar, _EXTRA, warning=True)

    def _present(self, name: str, metric: str, is_series: bool, doubt: str) -> Finding | None:
        facts = self.metrics[metric]
        if is_series and name == metric and "" not in suffixes_of(facts):
            # Prometheus can be set to store a histogram under its plain name.
            is_doubtful = bool(doubt) or facts.get("type") != "counter"
            return _finding(f'{self.vllm} has no series "{name}"', self._exposed(metric), warning=is_doubtful)
        successor = successor_in(metric, self.metrics)
        advice = self._advice(name, metric, successor)
        if facts.get("hidden") and not self.shows_hidden:
            doubt = doubt or self._release_doubt(metric)
            message = f'{self.vllm} hides the metric "{name}" unless it has --{_SHOW_HIDDEN}'
            finding = _finding(message, advice, doubt, warning=bool(doubt) or self.may_show_hidden)
            return finding if doubt else finding._replace(rename=_renamed(name, metric, successor))
        engine = self.catalog.variable("VLLM_USE_V1")
        if facts.get("v0") and engine and engine.default:
            message = f'in {self.vllm}, only the V0 engine has the metric "{name}", and V1 is the default'
            return _finding(message, advice, doubt, warning=True)
        if facts.get("deprecated"):
            return Finding(Rule.DEPRECATED_METRIC.problem(f'{self.vllm} deprecates "{name}"', hint=advice))
        return None

    def _missing(self, name: str, metric: str, doubt: str) -> Finding:
        successor, doubt = successor_in(metric, self.metrics), doubt or self._release_doubt(metric)
        hints = self._advice(name, metric, successor), f"{name} is in {describe_releases(metric)}", doubt
        finding = _finding(f'{self.vllm} has no metric "{name}"', *hints, warning=bool(doubt))
        # Every start must have the new name.
        new = _renamed(name, metric, successor)
        is_safe = new and not doubt and all(metric_of(new, one.catalog.metrics) for one in self.releases)
        return finding._replace(rename=new) if is_safe else finding

    def _release_doubt(self, metric: str) -> str:
        if not all(release.is_exact for release in self.releases):
            return "name your release with --vllm"
        having = [
            release.catalog.release
            for release in self.releases
            if metric in release.catalog.metrics and not release.catalog.metrics[metric].get("hidden")
        ]
        if having:
            return f"a start nearby runs {max(having, key=release_order)}; name your release with --vllm"
        return ""

    def _advice(self, name: str, metric: str, successor: Successor | None) -> str:
        if not successor or not successor.names:
            return successor.note if successor else ""
        if new := _renamed(name, metric, successor):
            return f'use "{new}"'
        names = " and ".join(f'"{new}{suffixes_of(self.metrics[new])[0]}"' for new in successor.names)
        return f"the meaning differs, but use {names}: {successor.note}"

    def _exposed(self, metric: str) -> str:
        facts = self.metrics[metric]
        series = (f'"{metric}{suffix}"' for suffix in suffixes_of(facts) if suffix != "_created")
        return f"that {facts.get('type')} is exposed as {', '.join(series)}"


def _renamed(name: str, metric: str, successor: Successor | None) -> str | None:
    return successor.names[0] + name.removeprefix(metric) if successor and not successor.note else None


def _finding(message: str, *hints: str, warning: bool) -> Finding:
    hint = "; ".join(filter(None, hints)).replace("?; ", "? ")
    return Finding(Rule.UNKNOWN_METRIC.problem(message, hint=hint, warning=warning))
