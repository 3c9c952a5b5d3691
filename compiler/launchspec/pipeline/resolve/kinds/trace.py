"""Resolve `kind: trace` documents: a launch with overrides, its prompts and how to decode them."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

from launchspec.base.late_text import Parts
from launchspec.base.problems import Position
from launchspec.base.rules import Rule
from launchspec.base.yaml_tree import Map, spell
from launchspec.catalog.model import Catalog
from launchspec.catalog.traits import Trait
from launchspec.pipeline.load.documents import Document
from launchspec.pipeline.resolve.context import Context
from launchspec.pipeline.resolve.kinds.trace_fixture import read_fixture
from launchspec.pipeline.resolve.launch.evaluate import evaluate
from launchspec.pipeline.resolve.launch.model import Launch, Value

# vLLM returns no routed experts if one of these is above 1, unless it has the trait.
_PARALLEL_SIZES = {
    "pipeline-parallel-size": Trait.ROUTES_WITH_PP,
    "decode-context-parallel-size": Trait.ROUTES_WITH_DCP,
    "prefill-context-parallel-size": Trait.ROUTES_WITH_PCP,
}
_PREFILL_DECODE_CONNECTOR = re.compile(r'"(Nixl(Pull|Push)?|MoRIIO|Mooncake)Connector"')
_MENTIONS_EXPERTS = re.compile("expert|moe|mixtral", re.IGNORECASE)
_UNCHECKABLE_PINS = {"transformers": ("vllm", "vllm-commit"), "server": ("torch", "transformers")}
_DEFAULT_MAX_TOKENS = 512
_DEFAULT_RING_ROWS = 8192


class Prompt(NamedTuple):
    label: str
    text: str | None
    synthetic_tokens: int | None


class Trace(NamedTuple):
    """A capture to run: its launch, its prompts, and how to decode them."""

    name: str
    at: Position
    launch: Launch  # with the overrides
    source: str
    arguments: dict[str, tuple[Parts, ...]]
    env: dict[str, Parts]
    prompts: tuple[Prompt, ...]
    fixture: str | None  # a path from the specs folder
    tokens: int | None  # None: each fixture row's own length
    exact: bool
    has_decode: bool  # whether the spec gives those two
    chat_template_kwargs: dict[str, Any]
    pins: dict[str, str]
    dense_layers: list[int] | None
    ring: int | None


def resolve(document: Document, context: Context) -> Trace:
    data = document.data
    assert context.derive
    launch = context.derive(document)
    started = evaluate(launch)
    source = data.get("source", "transformers")
    if "model" not in started.serve:
        raise Rule.BAD_TRACE.error(
            f'launch "{launch.stem}" names no model',
            data.value_at("launch"),
            hint="give it or this trace a serve.model",
        )
    pins = _pins(data["pins"], source) if "pins" in data else {}
    _check_has_experts(launch, started.serve)
    if source != "transformers":
        own = launch.vllm.catalog if launch.vllm else None
        _check_returns_routes(started.serve, (pins.get("vllm") and context.known.find(pins["vllm"])) or own)
    arguments = {name: value.words for name, value in started.serve.items() if value.words}
    arguments["model"] = (("--model",), started.serve["model"].parts)

    fixture = None
    if _only_one(data, ("prompts", "fixture"), "a trace", document.at) == "fixture":
        file = context.read(document, data["fixture"], data.value_at("fixture"))
        read_fixture(file.name, file.lines)
        fixture = document.locate(data["fixture"])
    tokens, exact = (None, True) if fixture else (_DEFAULT_MAX_TOKENS, False)
    if decode := data.get("decode"):
        key = _only_one(decode, ("tokens", "max-tokens"), "decode", decode.at)
        tokens, exact = int(decode[key]), key == "tokens"
    return Trace(
        name=document.name,
        at=document.at,
        launch=launch,
        source=source,
        arguments=arguments,
        env={name: value.parts for name, value in started.env.items()},
        prompts=tuple(_prompt(entry, document, context) for entry in data.get("prompts", ())),
        fixture=fixture,
        tokens=tokens,
        exact=exact,
        has_decode=bool(decode),
        chat_template_kwargs=data.get("chat-template-kwargs", {}),
        pins=pins,
        dense_layers=sorted(set(map(int, data["dense-layers"]))) if "dense-layers" in data else None,
        ring=int(data["records"].get("ring", _DEFAULT_RING_ROWS)) if "records" in data else None,
    )


def _only_one(data: Map, keys: tuple[str, ...], what: str, at: Position) -> str:
    given = [key for key in keys if key in data]
    if len(given) != 1:
        listed = f"{', '.join(keys[:-1])} and {keys[-1]}"
        raise Rule.BAD_TRACE.error(
            f"{what} needs exactly one of {listed}", *([data.key_at(key) for key in given] or [at])
        )
    return given[0]


def _prompt(entry: Map, document: Document, context: Context) -> Prompt:
    key = _only_one(entry, ("text", "file", "synthetic-tokens"), "a prompt", entry.at)
    if key == "synthetic-tokens":
        return Prompt(entry["label"], None, int(entry[key]))
    text = entry[key] if key == "text" else context.read(document, entry[key], entry.value_at(key)).text
    if not text.strip():
        raise Rule.BAD_TRACE.error("this prompt is empty", entry.value_at(key))
    return Prompt(entry["label"], text.rstrip("\n"), None)


def _pins(pins: Map, source: str) -> dict[str, str]:
    spelled = {name: spell(version).removeprefix("v") for name, version in pins.items()}
    if not re.fullmatch(r"[0-9a-fA-F]{7,40}", spelled.get("vllm-commit", "0" * 7)):
        raise Rule.BAD_TRACE.error("vllm-commit must be 7 to 40 hex digits", pins.value_at("vllm-commit"))
    for name in _UNCHECKABLE_PINS.get(source, ()):
        if name in pins:
            raise Rule.BAD_TRACE.error(
                f"the {source} source cannot check a pin of {name}",
                pins.key_at(name),
                hint="set `source: vllm`, or remove the pin",
            )
    return spelled


def _check_has_experts(launch: Launch, serve: dict[str, Value]) -> None:
    """Refuse a model whose config.json does not mention experts."""
    config, overrides = launch.model_config, serve.get("hf-overrides")
    if not config or (overrides and _MENTIONS_EXPERTS.search(overrides.text)):
        return
    with suppress(ValueError, RecursionError):  # the model checks report invalid JSON
        if not _has_experts(json.loads(config.file.text)):
            raise Rule.BAD_TRACE.error(
                f"{config.file.name} is the config of a dense model, which routes no experts",
                config.at,
                hint="only a mixture-of-experts model can be traced",
            )


def _has_experts(data: Any) -> bool:
    if isinstance(data, dict):
        return any(
            (item and _MENTIONS_EXPERTS.search(key)) or _has_experts(item) for key, item in data.items()
        )
    if isinstance(data, list):
        return any(map(_has_experts, data))
    return bool(_MENTIONS_EXPERTS.search(str(data)))


def _check_returns_routes(serve: dict[str, Value], catalog: Catalog | None) -> None:
    """Refuse settings under which vLLM returns no routed experts. `catalog` is None with no release."""
    for name, trait in _PARALLEL_SIZES.items():
        is_split = name in serve and serve[name].text.isdecimal() and int(serve[name].text) > 1
        if is_split and not trait.of(catalog):
            raise _no_routes(f"when {name} is above 1", serve[name], f"{name}: 1")
    connector = serve.get("kv-transfer-config")
    if connector and re.search(r'"kv_connector":\s*"', connector.text):
        refuses_all = not catalog or Trait.ROUTES_REFUSE_CONNECTORS.of(catalog)
        refuses_prefill_decode = Trait.ROUTES_REFUSE_PREFILL_DECODE.of(catalog)
        if refuses_all or (refuses_prefill_decode and _PREFILL_DECODE_CONNECTOR.search(connector.text)):
            raise _no_routes("with this KV connector", connector, "kv-transfer-config: null")
    caching = serve.get("enable-prefix-caching")
    if caching and caching.data is False and Trait.ROUTES_NEED_PREFIX_CACHING.of(catalog):
        raise _no_routes("without prefix caching in this release", caching, "enable-prefix-caching: true")


def _no_routes(when: str, value: Value, remedy: str) -> Exception:
    hint = f"override it in the trace with `serve: {{{remedy}}}`"
    return Rule.BAD_TRACE.error(f"vLLM returns no routed experts {when}", value.at, hint=hint)
