"""Trace documents to tables: a launch with the trace's overrides, its prompts, and how to decode them."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from launchspec._rules import Rule
from launchspec.diagnostics import Position
from launchspec.load.documents import Document
from launchspec.load.parts import Parts
from launchspec.load.tree import Map, spell
from launchspec.resolve._kinds import traceable
from launchspec.resolve._kinds.trace_fixture import read_fixture
from launchspec.resolve._launch.evaluate import evaluate
from launchspec.resolve._launch.model import Launch
from launchspec.resolve.context import Context

SUITE_TOKENS = 512
RING_ROWS = 8192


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
    chat_template_kwargs: dict[str, Any]
    pins: dict[str, str]
    dense_layers: list[int] | None
    ring: int | None


def resolve_all(documents: Sequence[Document], context: Context) -> dict[str, Trace]:
    traces = {}
    for document in documents:
        with context.report.catching():
            traces[document.name] = _resolve(document, context)
    return traces


def _resolve(document: Document, context: Context) -> Trace:
    data = document.data
    assert context.derive
    launch = context.derive(data["launch"], data, document)
    started = evaluate(launch)
    source = data.get("source", "transformers")
    if "model" not in started.serve:
        raise Rule.BAD_TRACE.error(
            f'launch "{launch.stem}" names no model',
            data.value_at("launch"),
            hint="give it or this trace a serve.model",
        )
    pins = _pins(data["pins"], source) if "pins" in data else {}
    traceable.check_model(launch, started.serve)
    if source != "transformers":
        traceable.check_engine(
            started.serve, pins.get("vllm") or (launch.vllm.release if launch.vllm else "")
        )
    arguments = {name: value.words for name, value in started.serve.items() if value.words}
    arguments["model"] = (("--model",), started.serve["model"].parts)

    fixture = None
    if _only_one(data, ("prompts", "fixture"), "a trace", document.at) == "fixture":
        file = context.read(document, data["fixture"], data.value_at("fixture"))
        read_fixture(file.name, file.lines)
        fixture = posixpath.normpath(posixpath.join(posixpath.dirname(document.path), data["fixture"]))
    tokens, exact = (None, True) if fixture else (SUITE_TOKENS, False)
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
        chat_template_kwargs=data.get("chat-template-kwargs", {}),
        pins=pins,
        dense_layers=sorted(set(map(int, data["dense-layers"]))) if "dense-layers" in data else None,
        ring=int(data["records"].get("ring", RING_ROWS)) if "records" in data else None,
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
    unseen = {"transformers": ("vllm", "vllm-commit"), "server": ("torch", "transformers")}.get(source, ())
    for name in unseen:
        if name in pins:
            raise Rule.BAD_TRACE.error(
                f"the {source} source cannot check a pin of {name}",
                pins.key_at(name),
                hint="set `source: vllm`, or remove the pin",
            )
    return spelled
