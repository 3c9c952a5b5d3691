"""The workload of `kernels record` and `kernels verify`, from their options."""

from __future__ import annotations

import argparse

from launchspec._procedures.observing import kernel_events
from launchspec.commands.workload import workload_command
from launchspec_runtime.observation import Event


def workload_stdout(args: argparse.Namespace) -> int | None:
    """Where the workload prints: to stderr where stdout is kept for JSON."""
    return 2 if args.format == "json" else None


def observe_kernels(args: argparse.Namespace, variables: dict[str, str]) -> list[Event]:
    """One event for each kernel and key in each process."""
    return kernel_events(workload_command(args), variables, workload_stdout(args))
