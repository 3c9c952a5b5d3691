"""`launchspec.commands.warmup_inputs` as released. Its procedures left `commands/`."""

from __future__ import annotations

import argparse

from launchspec._procedures.observing import WARMUP_OBSERVER, warmup_events
from launchspec._procedures.warmup.tables import generated_tables as generated_tables
from launchspec._procedures.warmup.tables import no_rule_for as no_rule_for
from launchspec._procedures.warmup.tables import specified_tables as specified_tables
from launchspec.commands.workload import workload_command
from launchspec_runtime.observation import Event

OBSERVER = WARMUP_OBSERVER


def observe_workload(args: argparse.Namespace, variables: dict[str, str]) -> list[Event]:
    """What the workload that these options name launched and compiled."""
    return warmup_events(workload_command(args), variables, args.pins)
