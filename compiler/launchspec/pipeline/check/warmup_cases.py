"""Warmup cases against the runtime's adapters, and those against a launch's release."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from launchspec.base.problems import Report
from launchspec.base.rules import Rule
from launchspec.catalog.store import release_order
from launchspec.pipeline.check.subject import Subject
from launchspec.pipeline.resolve.kinds.warmup import Table
from launchspec.pipeline.resolve.launch.model import Launch
from launchspec_runtime.warmup.adapters import checked_adapter
from launchspec_runtime.warmup.table import WarmupError

_GONE_FROM = {"sparse_mla.prefill_metadata": "0.27.0"}


def check_tables(subject: Subject, report: Report) -> None:
    for table in subject.project.warmup.values():
        check_adapters(table, report)
    check_releases(subject.launches, subject.project.warmup, report)


def check_releases(launches: Iterable[Launch], tables: Mapping[str, Table], report: Report) -> None:
    """Warn of an adapter whose function the launch's release lacks."""
    for launch in launches:
        for table in filter(None, map(tables.get, launch.warmup)) if launch.vllm else ():
            for group in table.groups:
                gone = _GONE_FROM.get(group.adapter or "")
                if gone and launch.vllm and release_order(launch.vllm.release) >= release_order(gone):
                    problem = Rule.WARMUP_OUTDATED.problem(
                        f"from vLLM {gone}, the function that {group.adapter} calls is gone, "
                        f'so the group "{group.name}" fails at start',
                        group.at,
                        hint="give this launch a table without that group",
                    )
                    report.add(problem, launch)


def check_adapters(table: Table, report: Report) -> None:
    for group in table.groups:
        if group.adapter:
            try:
                for case in (*group.cases, *group.guesses):
                    checked_adapter(group.adapter, {**group.shared, **case})
            except WarmupError as error:
                report.add(Rule.BAD_WARMUP.problem(f'group "{group.name}": {error}', group.at))
