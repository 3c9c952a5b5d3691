"""Format the result of `fit`, as text or as JSON."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence

from launchspec.base.phrases import count, first_few, in_columns
from launchspec.cli.printing.preflight_table import not_looked_at
from launchspec.cli.printing.results import one_line
from launchspec.edit.yaml_writer import inline
from launchspec.fit.run import Fit, Plan
from launchspec.fit.spec import RENAME

_CHART_WIDTH = 40


def as_json(result: Fit) -> dict[str, object]:
    return {
        "plans": list(map(_plan_json, result.plans)),
        "alternatives": list(map(_plan_json, result.alternatives)),
        "parsers": result.parsers,
    }


def _plan_json(plan: Plan) -> dict[str, object]:
    outcome, serve = plan.result.outcome, plan.result.case.values.serve
    return {
        "serve": {"model": serve["model"].text, **plan.candidate.settings},
        "gpus": plan.candidate.gpus,
        "context": outcome.context,
        "requests": outcome.requests,
        "kv_tokens": outcome.tokens and outcome.tokens[0],
        "release": plan.result.release,
        "reasons": plan.reasons,
        "lossy": plan.candidate.lossy,
        "requests_by_context": [{"context": length, "requests": held} for length, held in outcome.by_context],
        "not_looked_at": outcome.not_looked_at,
    }


def as_text(result: Fit, written: Sequence[str]) -> Iterator[str]:
    for plan in result.plans:
        yield from _plan_lines(plan, with_command=not (written and plan is result.plans[0]))
        yield from _chart(plan.result.outcome.by_context) if result.goal.is_given else ()
    yield from () if result.goal.is_given else _table(result.plans)
    yield from _alternative_lines(result)
    if parsers := {flag: names for flag, names in (result.parsers or {}).items() if names}:
        yield "These parsers read what the chat template writes:"
        yield from (f"  --{flag} {first_few(names, 4)}" for flag, names in parsers.items())
        yield ""
    if notes := not_looked_at([plan.result for plan in result.plans[:1]]):
        yield from ("Not looked at:", *(f"  {note}" for note in notes))
    if written:
        yield f"\nwrote {' and '.join(written)}; now run launchspec generate"


def _holds(plan: Plan) -> str:
    outcome = plan.result.outcome
    where = one_line(str(plan.result.case.launch.gpu))
    return f"{where} holds {count(outcome.requests or 0, 'request')} of {outcome.context:,} tokens"


def _command(plan: Plan) -> str:
    serve = dict(plan.result.case.values.serve)
    words = ("".join(map(str, word)) for flag in plan.candidate.settings for word in serve[flag].words)
    return shlex.join(["vllm", "serve", serve["model"].text, *words])


def _plan_lines(plan: Plan, with_command: bool) -> Iterator[str]:
    tokens = plan.result.outcome.tokens
    cache = f", in a KV cache of {'at least ' * (tokens[0] < tokens[1])}{tokens[0]:,}" if tokens else ""
    yield f"With vLLM {plan.result.release}, {_holds(plan)}{cache}:\n"
    yield from [f"  {_command(plan)}\n"] if with_command else ()
    rows = [["model", RENAME]] if plan.result.case.launch.model_config else []
    rows += (
        [f"{flag}: {inline(value)}", plan.reasons[flag]] for flag, value in plan.candidate.settings.items()
    )
    if rows:
        yield from (f"  {line}".rstrip() for line in in_columns(rows, 2))
        yield ""


def _chart(by_context: Sequence[tuple[int, int]]) -> Iterator[str]:
    if not by_context:
        return
    most = max(held for _, held in by_context)
    cells = [["CONTEXT", "REQUESTS"], *([f"{length:,}", f"{held:,}"] for length, held in by_context)]
    bars = ["", *("#" * max(1, round(_CHART_WIDTH * held / most)) for _, held in by_context)]
    yield from (f"  {line}  {bar}".rstrip() for line, bar in zip(in_columns(cells, 0), bars, strict=True))
    yield ""


def _table(plans: Sequence[Plan]) -> Iterator[str]:
    """Show the requests of each length that each number of GPUs holds."""
    held = [dict(plan.result.outcome.by_context) for plan in plans]
    if lengths := sorted({length for one in held for length in one}):
        head = ["CONTEXT", *(count(plan.candidate.gpus, "GPU") for plan in plans)]
        rows = ([f"{n:,}", *(f"{one[n]:,}" if n in one else "-" for one in held)] for n in lengths)
        yield "Requests that run at once:"
        yield from (f"  {line}" for line in in_columns([head, *rows], 0))
        yield ""


def _alternative_lines(result: Fit) -> Iterator[str]:
    groups = {
        "Without pipeline stages:" if result.plans else "What would fit:": [
            plan for plan in result.alternatives if not plan.candidate.lossy
        ],
        "These change the answers, so only --lossy takes them:": [
            plan for plan in result.alternatives if plan.candidate.lossy
        ],
    }
    for heading, plans in groups.items():
        if plans:
            yield heading
            for plan in plans:
                settings = plan.candidate.settings
                choice = "".join(f"with {flag}: {settings[flag]}, " for flag in plan.candidate.lossy)
                yield from (f"  {choice}{_holds(plan)}", f"    {_command(plan)}")
            yield ""
