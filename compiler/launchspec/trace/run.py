"""Run `trace report` and `trace size`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from launchspec.base.extras import require_extra
from launchspec.base.files import replace_file
from launchspec.base.rules import Rule
from launchspec.trace import units

if TYPE_CHECKING:
    from launchspec.trace.cache_sizing import Sizing
    from launchspec.trace.model import Trace
    from launchspec.trace.statistics import Load

POLICIES = ("lru", "lfu", "static", "seeded", "belady")
# Curves replay LFU and Belady once for each size; a single answer can afford a longer stream.
CURVE_LOOKUPS, ANSWER_LOOKUPS = 4_000_000, 30_000_000


class TraceInput(NamedTuple):
    """A trace's path and the options that describe it. Sizes and speeds are text with a unit."""

    path: Path
    experts: int | None = None
    expert_bytes: str | None = None
    bandwidth: str | None = None
    max_lookups: int | None = None


def report_trace(given: TraceInput, page: Path | None = None) -> tuple[Trace, dict[str, Load]]:
    """Return the trace and its experts' load by label. With `page`, also write them there as HTML."""
    require_extra("trace", "numpy")
    from launchspec.trace.read import read_trace
    from launchspec.trace.statistics import count_by_label

    trace = read_trace(given.path, given.experts)
    loads = count_by_label(trace)
    if page:
        from launchspec.trace.html_report import MARK, render_page

        _refuse_to_overwrite(page, MARK)
        curves = _sizing(trace, given, CURVE_LOOKUPS).curves(list(POLICIES))
        replace_file(page, render_page(trace, loads, curves).encode(errors="replace"))
    return trace, loads


def size_cache(
    given: TraceInput,
    *,
    policy: str | None = None,
    budget: str | None = None,
    target: str | None = None,
    overlay: Path | None = None,
    every_size: bool = False,
) -> dict[str, Any]:
    """Return the best cache for a budget or target, also written to `overlay`, or else hit-rate curves."""
    require_extra("trace", "numpy", "numba")
    from launchspec.trace.cache_overlay import MARK, check_path, render_overlay
    from launchspec.trace.read import read_trace

    has_goal = budget is not None or target is not None
    if overlay:
        if not has_goal:
            raise Rule.USAGE.error("--overlay needs --budget or --target")
        check_path(overlay)
        _refuse_to_overwrite(overlay, MARK)
    rate = None if target is None else units.parse_rate(target)
    trace = read_trace(given.path, given.experts)
    sizing = _sizing(trace, given, ANSWER_LOOKUPS if has_goal else CURVE_LOOKUPS)
    if rate is not None:
        result = sizing.for_target(policy or "lru", rate)
    elif budget is not None:
        size = units.parse_budget(budget, sizing.layer_sizes.tolist(), sizing.trace.experts, sizing.in_bytes)
        result = sizing.for_budget(policy or "lru", size)
    else:
        result = sizing.curves([policy] if policy else list(POLICIES), every_size)
    if overlay:
        replace_file(overlay, render_overlay(overlay.stem, sizing.trace, result).encode())
    return result


def _sizing(trace: Trace, given: TraceInput, max_lookups: int) -> Sizing:
    require_extra("trace", "numba")
    from launchspec.trace.cache_sizing import Sizing

    size = None if given.expert_bytes is None else units.parse_bytes(given.expert_bytes, "--expert-bytes")
    bandwidth = None if given.bandwidth is None else units.parse_bandwidth(given.bandwidth)
    return Sizing(trace, given.max_lookups or max_lookups, size, bandwidth)


def _refuse_to_overwrite(path: Path, mark: str) -> None:
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(400)
        if start and mark.encode() not in start:
            raise Rule.FILE_IN_THE_WAY.error(
                f"{path} exists, and this command did not write it", hint="choose another name"
            )
