"""What a command does with warnings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from launchspec.commands.reporting import print_problems
from launchspec.diagnostics import Problem, Report


@contextmanager
def printed_warnings() -> Iterator[Report]:
    """A report for a procedure's warnings. They are printed after the block, also where it fails."""
    report = Report()
    try:
        yield report
    finally:
        print_problems(report.problems)


def with_warnings(result: Mapping[str, object], warnings: Sequence[Problem]) -> Mapping[str, object]:
    """A command's JSON object, with `problems` added where there are warnings."""
    return {**result, "problems": [warning.to_json() for warning in warnings]} if warnings else result
