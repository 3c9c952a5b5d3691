"""Warm tables in this process, to fill a Triton cache."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Sequence

from launchspec._preconditions import require_extra
from launchspec._rules import Rule
from launchspec_runtime.warmup import offline
from launchspec_runtime.warmup.model import Model
from launchspec_runtime.warmup.policy import Policy
from launchspec_runtime.warmup.runner import Outcome, Warmup
from launchspec_runtime.warmup.table import NoDeviceError, Table, WarmupError


def warm_tables(
    tables: Sequence[Table],
    model: Model,
    *,
    device: str | None = None,
    cache: str | None = None,
    jobs: int | None = None,
) -> Outcome:
    """Compile the cases that `model` needs, for a `device` class or else for this machine's GPU.

    The process keeps that cache and device afterwards.
    """
    if not tables:
        raise Rule.USAGE.error(
            "no table to warm", hint="name one, or source a launch that has a warmup: line"
        )
    require_extra("fla", "triton")
    if cache:
        os.makedirs(cache, exist_ok=True)
        os.environ["TRITON_CACHE_DIR"] = os.path.abspath(cache)
    # As under `python -m`, but last, so that a user's own kernels are found and hide nothing.
    sys.path.append(os.getcwd())

    groups = [group for table in tables for group in table.select_or_all(model.backends)]
    try:
        # vLLM logs to stdout while it is imported.
        with contextlib.redirect_stdout(sys.stderr):
            if device:
                offline.pretend(device)
            return Warmup(groups, model, Policy(True, jobs).processes).finish()
    except NoDeviceError as error:
        raise Rule.WORKLOAD_FAILED.error(
            str(error), hint="to compile without one, add --device, such as cuda:sm90"
        ) from None
    except WarmupError as error:
        raise Rule.WORKLOAD_FAILED.error(str(error)) from None
