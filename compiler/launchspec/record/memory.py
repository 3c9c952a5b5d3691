"""Find a memory setting under which a launch holds the traffic that ran it out of memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from launchspec.base.problems import Problem, SpecError
from launchspec.base.rules import Rule
from launchspec.pipeline.resolve.launch.model import Launch
from launchspec.record.server import OutOfMemoryError, Progress

# The shares of the card to take from the KV cache, in the order in which they are tried.
_SHARES = 0.02, 0.05, 0.1


class Overload(NamedTuple):
    """Traffic that ran the server out of memory."""

    load: str  # such as "460 requests at once"
    reason: str  # in vLLM's words


def finding(
    launch: Launch,
    overload: Overload,
    flags: Mapping[str, Any],
    replay: Callable[[list[str]], None],
    progress: Progress,
) -> Problem:
    """Describe the overload and its fix. `replay` sends the heavy traffic to a start with more arguments."""
    hint = "lower max-num-seqs or max-num-batched-tokens, since a smaller KV cache did not help"
    for flag, value in _smaller_caches(flags):
        progress(f"starting it with {flag}: {value}, to see whether that holds the traffic")
        try:
            replay([f"--{flag}", value])
        except OutOfMemoryError:
            continue
        except SpecError:  # such as a KV cache that is too small for one request
            break
        hint = f"set {flag}: {value}, which held the full load in another start"
        break
    message = (
        f"vLLM runs out of memory at {overload.load}, so the recording used a lighter load: {overload.reason}"
    )
    return Rule.REQUEST_FAILS.problem(message, launch.at, hint=hint, warning=True)


def _smaller_caches(flags: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for share in _SHARES:
        if flags["kv_bytes"] and (size := flags["kv_bytes"] - int(share * flags["card_bytes"])) > 0:
            yield "kv-cache-memory-bytes", str(size)
        elif not flags["kv_bytes"] and flags["utilization"] > share:
            yield "gpu-memory-utilization", f"{flags['utilization'] - share:.4g}"
