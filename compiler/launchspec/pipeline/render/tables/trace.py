"""Render trace tables as JSON, with one argument or prompt per line."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from launchspec.base.late_text import Parts, Variable, literal_text
from launchspec.pipeline.render.output import Output
from launchspec.pipeline.render.tables.json_layout import json_block
from launchspec.pipeline.resolve.kinds.trace import Prompt, Trace

FORMAT = 1


def render_all(traces: Mapping[str, Trace]) -> Iterator[Output]:
    for name, trace in traces.items():
        decode: dict[str, Any] = {"tokens": trace.tokens, "exact": trace.exact}
        if not (trace.has_decode or trace.fixture):
            decode["suite_only"] = True  # a --fixture has lengths of its own
        table = {
            "format": FORMAT,
            "name": name,
            "launch": trace.launch.stem,
            "source": trace.source,
            "arguments": {flag: [_word(word) for word in words] for flag, words in trace.arguments.items()},
            "env": {variable: _word(parts) for variable, parts in trace.env.items()},
            "prompts": [_prompt(index, prompt) for index, prompt in enumerate(trace.prompts)],
            "fixture": trace.fixture,
            "decode": decode,
            "chat_template_kwargs": trace.chat_template_kwargs,
            "pins": trace.pins,
            "dense_layers": trace.dense_layers,
            "ring": trace.ring,
        }
        text = json_block("{}", (f'"{key}": {_member(value)}' for key, value in table.items()), 0)
        yield Output(f"trace/{name}.json", f"{text}\n".encode(errors="backslashreplace"), trace.at)


def _word(parts: Parts) -> str | list[Any]:
    """Encode a word as text, or as a list of texts and of variables that the capture reads at start."""
    if (text := literal_text(parts)) is not None:
        return text
    return [part if isinstance(part, str) else _variable(part) for part in parts]


def _variable(part: Variable) -> dict[str, object]:
    return {
        "variable": part.name,
        "default": part.default_text,
        "or_empty": part.or_empty,
        "in_json": part.in_json,
    }


def _prompt(index: int, prompt: Prompt) -> dict[str, Any]:
    content = {"text": prompt.text} if prompt.text else {"synthetic_tokens": prompt.synthetic_tokens}
    return {"id": str(index), "label": prompt.label, **content}


def _member(value: object) -> str:
    if isinstance(value, dict):
        return json_block("{}", (f"{_json(key)}: {_json(item)}" for key, item in value.items()), 1)
    return json_block("[]", map(_json, value), 1) if isinstance(value, list) else _json(value)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
