"""Print a launch as it would start: its switches, variables, vLLM arguments and targets.

If the launch has the model's config, it also estimates the size of the KV cache.
"""

from __future__ import annotations

import argparse
import math
from collections.abc import Iterator
from typing import Any

from launchspec.base.late_text import Late
from launchspec.base.problems import Problem, SpecError
from launchspec.base.rules import Rule, with_strict_refusal
from launchspec.base.secrets import mask_data
from launchspec.base.yaml_tree import map_leaves
from launchspec.cli.flags import add_repeatable, add_shared, load_launch, values_to_set
from launchspec.cli.printing.problems import print_problems
from launchspec.cli.printing.results import one_line, print_json
from launchspec.pipeline.check.model_fit.kv_pool import ASK_PREFLIGHT
from launchspec.pipeline.render.quoting import shell
from launchspec.pipeline.resolve.launch.evaluate import Evaluated, evaluate
from launchspec.pipeline.resolve.launch.model import Launch, Value
from launchspec.pipeline.resolve.launch.secret_variables import judged_as


def configure(parser: argparse.ArgumentParser) -> None:
    add_shared(parser, "launch")
    add_repeatable(parser, "--set", "SWITCH=VALUE", "override a switch; an empty value turns it off")
    add_shared(parser, "--specs", "--allow-commands", "--strict", "--format")


def run(args: argparse.Namespace) -> int:
    overrides = values_to_set(args)
    launch = load_launch(args)
    values = evaluate(launch, overrides)
    unmet = list(_unmet_needs(launch, values))
    if unmet and args.strict:
        raise SpecError(with_strict_refusal(unmet))
    print_problems(unmet)
    pool = None
    if launch.model_config:
        from launchspec.pipeline.check.model_fit.run import predict_pool

        pool = predict_pool(launch, overrides)
    values = _masked(launch, values)
    if args.format == "json":
        print_json(_as_json(launch, values) | {"kv_pool": pool.to_json() if pool else None})
    else:
        print("\n".join(_as_text(launch, values)))
        if pool:
            print(f"KV pool: {pool}")
        if pool and pool.tokens is None:
            print(f"  {ASK_PREFLIGHT}")
    return 0


def _masked(launch: Launch, values: Evaluated) -> Evaluated:
    """Mask the secrets while their keys are at hand, which hides even one that looks like a plain word."""

    def masked(key: str, value: Value) -> Value:
        texts = ["".join(map(str, word)) for word in value.words]
        rows = zip(value.words, texts, mask_data(texts, is_code=True), strict=True)
        words = (word if shown == text else (shown,) for word, text, shown in rows)
        data = mask_data(map_leaves(value.data, _json_leaf), judged_as(key, launch), is_code=True)
        text = mask_data(value.text, judged_as(key, launch), is_code=True)
        return Value(data, (text,), tuple(words), value.at)

    switches = {name: mask_data(text, judged_as(name, launch)) for name, text in values.switches.items()}
    sections = values.vars, values.env, values.serve, values.container
    return Evaluated(switches, *({key: masked(key, each[key]) for key in each} for each in sections))


def _unmet_needs(launch: Launch, values: Evaluated) -> Iterator[Problem]:
    for name, switch in launch.switches.items():
        for needed in switch.needs:
            if values.switches[name] and not values.switches[needed]:
                yield Rule.UNMET_NEED.problem(f"{name} needs {needed}, which is off")


def _as_json(launch: Launch, values: Evaluated) -> dict[str, Any]:
    return {
        "name": launch.name,
        "node": launch.node,
        "doc": launch.doc,
        "axes": dict(launch.axes),
        "switches": values.switches,
        "vars": {key: value.text for key, value in values.vars.items()},
        "env": {key: value.text for key, value in values.env.items()},
        "serve": {key: value.data for key, value in values.serve.items()},
        "arguments": ["".join(map(str, word)) for word in values.arguments],
        "container": {key: value.data for key, value in values.container.items()},
        "kernels": launch.kernels.folder if launch.kernels else None,
        "warmup": list(launch.warmup),
        "vllm": launch.vllm.release if launch.vllm else None,
        "gpu": launch.gpu.to_json() if launch.gpu else None,
        "cache": launch.cache.to_json() if launch.cache else None,
        "pairs_with": launch.pairs_with.name if launch.pairs_with else None,
        "targets": [target.name for target in launch.targets],
    }


def _json_leaf(leaf: Any) -> Any:
    if isinstance(leaf, Late):
        return "".join(map(str, leaf.parts))
    return str(leaf) if isinstance(leaf, float) and not math.isfinite(leaf) else leaf


def _as_text(launch: Launch, values: Evaluated) -> Iterator[str]:
    yield f"launch {launch.stem}, from {launch.at}"
    yield from (f"  {line}" for line in launch.doc.splitlines())
    if values.switches:
        yield "switches:"
    for name, text in values.switches.items():
        default = mask_data(launch.switches[name].default, judged_as(name, launch))
        note = "" if text == default else f"   (default: {default or 'off'})"
        yield f"  {name} = {one_line(text) if text else '(off)'}{note}"
    for section in "vars", "env", "serve", "container":
        if settings := getattr(values, section):
            yield f"{section}:"
            yield from (f"  {key} = {one_line(value.text)}" for key, value in settings.items())
    if values.serve:
        yield f"command: vllm serve {' '.join(map(shell.word, values.arguments))}"
    if launch.vllm:
        yield f"checked against: vLLM {launch.vllm.release}"
    if launch.gpu:
        card = launch.gpu.card
        chip = card.gfx or f"compute capability {card.chip}"
        yield f"gpu: {one_line(str(launch.gpu))} ({card.memory_bytes / 2**30:.1f} GiB, {chip})"
    if launch.pairs_with:
        yield f"pairs with: {launch.pairs_with.name}"
    if launch.cache:
        fields = (f"{key} {value}" for key, value in launch.cache.to_json().items())
        yield f"cache: {one_line(', '.join(fields))}"
    yield f"targets: {', '.join(target.name for target in launch.targets) or '(none)'}"
