"""Run a workload under the pins observer, for `kernels record` and `kernels verify`."""

from __future__ import annotations

import argparse
import os
import shlex

from launchspec._rules import Rule
from launchspec.commands.workload import workload_command
from launchspec_runtime.observation import Event, ObservationError, observe
from launchspec_runtime.pins import observer

# What the caller's shell may hold from a launch file, and would decide the outcome.
_PIN_VARIABLES = (
    "FLA_CONFIG_DIR",
    "FLA_CACHE_MODE",
    "LAUNCHSPEC_PINS",
    "LAUNCHSPEC_STRICT",
    observer.ACTIVATE,
)


def observe_kernels(args: argparse.Namespace, variables: dict[str, str]) -> list[Event]:
    """One event for each kernel and key in each process."""
    command = workload_command(args)
    env = {name: value for name, value in os.environ.items() if name not in _PIN_VARIABLES} | variables
    try:
        result = observe(command, [observer.__name__], env=env, stdout=2 if args.format == "json" else None)
    except ObservationError as error:
        raise Rule.WORKLOAD_FAILED.error(str(error)) from None
    if result.returncode != 0 and not result.interrupted:
        raise Rule.WORKLOAD_FAILED.error(
            f"the workload failed with status {result.returncode}", hint=shlex.join(command)
        )
    events = result.events[observer.__name__]
    if not events:
        raise Rule.WORKLOAD_FAILED.error(
            "the workload ran no Triton kernel that has several configs to choose from",
            hint="check that it takes the Triton path; on Hopper, vLLM needs --gdn-prefill-backend triton",
        )
    return events
