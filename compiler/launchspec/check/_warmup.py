"""Warmup cases against the runtime's adapters, which the pipeline does not know."""

from __future__ import annotations

from launchspec.diagnostics import Report
from launchspec.resolve._kinds.warmup import Table
from launchspec_runtime.warmup.adapters import checked_adapter
from launchspec_runtime.warmup.table import WarmupError


def check_adapters(table: Table, report: Report) -> None:
    for group in table.groups:
        if group.adapter:
            try:
                for case in (*group.cases, *group.guesses):
                    checked_adapter(group.adapter, {**group.shared, **case})
            except WarmupError as error:
                report.error(f'group "{group.name}": {error}', group.at)
