"""Warmup cases against the runtime's adapters."""

from __future__ import annotations

from launchspec._rules import Rule
from launchspec.check._subject import Subject
from launchspec.diagnostics import Report
from launchspec.resolve._kinds.warmup import Table
from launchspec_runtime.warmup.adapters import checked_adapter
from launchspec_runtime.warmup.table import WarmupError


def check_tables(subject: Subject, report: Report) -> None:
    for table in subject.project.warmup.values():
        check_adapters(table, report)


def check_adapters(table: Table, report: Report) -> None:
    for group in table.groups:
        if group.adapter:
            try:
                for case in (*group.cases, *group.guesses):
                    checked_adapter(group.adapter, {**group.shared, **case})
            except WarmupError as error:
                report.add(Rule.BAD_WARMUP.problem(f'group "{group.name}": {error}', group.at))
