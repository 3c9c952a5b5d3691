"""Read a generated trace table."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from launchspec_runtime.trace.model import CaptureError, Prompt

FORMAT = 1
SOURCES = ("transformers", "vllm", "server")


@dataclass(frozen=True)
class TraceTable:
    # The field names are hashed into a stored capture's `inputs_sha256`, so they must not change.
    name: str
    launch: str
    source: str
    arguments: dict[str, list[Any]]
    """The words of each `vllm serve` argument, by its name."""
    env: dict[str, Any]
    suite: list[Prompt]
    fixture: str | None
    """A path from the specs folder. Its prompts stay out of the table."""
    tokens: int | None
    exact: bool
    chat_template_kwargs: dict[str, Any]
    pins: dict[str, str]
    dense_layers: list[int] | None
    ring: int | None

    @property
    def decode_policy(self) -> str:
        if self.tokens is None:
            return "exact_trace_output_length"
        return f"fixed_override_{self.tokens}" if self.exact else f"up_to_{self.tokens}"

    def words(self, name: str) -> list[str]:
        return [expand(word) for word in self.arguments.get(name, ())]

    def option(self, name: str) -> str | None:
        """Return the value of an argument that takes one."""
        words = self.words(name)
        if len(words) == 1:
            return words[0].partition("=")[2] or None
        return words[1] if words else None

    def json_option(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self.option(name) or "{}"))
        except (ValueError, TypeError):
            raise CaptureError(f"--{name} of launch {self.launch} is not a JSON object") from None

    def flag(self, name: str) -> bool | None:
        words = self.words(name)
        return not words[0].startswith("--no-") if words else None

    @property
    def model(self) -> str:
        return self.option("model") or ""

    @property
    def speculative(self) -> bool:
        return any(name.startswith(("speculative-config", "spec-")) for name in self.arguments)

    @property
    def template_kwargs(self) -> dict[str, Any]:
        """The chat template's arguments, merged over the launch's `default-chat-template-kwargs`."""
        return {**self.json_option("default-chat-template-kwargs"), **self.chat_template_kwargs}

    @property
    def chat_template(self) -> str | None:
        template = self.option("chat-template")
        if template is None or "{" in template:
            return template
        try:
            return Path(template).read_text(encoding="utf-8")
        except OSError as error:
            raise CaptureError(f"cannot read the chat template {template}: {error.strerror}") from None

    def fixture_prompts(self, rows: Sequence[Mapping[str, Any]]) -> list[Prompt]:
        return [
            Prompt(
                id=str(row["row_id"]),
                label=str(row.get("label") or f"turn {row['turn']}"),
                text=row["prompt"],
                max_tokens=self.tokens or row["output_length"],
                exact=self.exact or self.tokens is None,
                fixture_row={key: value for key, value in row.items() if key != "prompt"},
            )
            for row in rows
        ]


def expand(word: Any) -> str:
    """Return a word's text. A word is a string, or a list of strings and environment variables."""
    if isinstance(word, str):
        return word
    pieces = []
    for part in word:
        if isinstance(part, str):
            pieces.append(part)
            continue
        value = os.environ.get(part["variable"])
        if value is None or (not value and part["or_empty"]):
            value = part["default"]
        if value is None:
            raise CaptureError(f"the launch needs ${part['variable']}, which is not set")
        pieces.append(json.dumps(value, ensure_ascii=False)[1:-1] if part["in_json"] else value)
    return "".join(pieces)


def read_table(path: Path, for_fixture: bool = False) -> TraceTable:
    hint = "run `launchspec generate`"
    try:
        data = json.loads(path.read_bytes())
        if data["format"] > FORMAT:
            raise CaptureError(
                f"{path} has format {data['format']}; this runtime reads {FORMAT}", "upgrade launchspec"
            )
        tokens, exact = data["decode"]["tokens"], data["decode"]["exact"]
        suite = [
            Prompt(
                row["id"], row["label"], row.get("text", ""), tokens, exact, row.get("synthetic_tokens", 0)
            )
            for row in data["prompts"]
        ]
        if for_fixture and data["decode"].get("suite_only"):
            tokens, exact = None, True
        if data["source"] not in SOURCES:
            raise ValueError(f"unknown source {data['source']}")
        values = {key: data[key] for key in ("name", "launch", "source", "fixture", "dense_layers", "ring")}
        values |= {key: dict(data[key]) for key in ("arguments", "env", "chat_template_kwargs", "pins")}
        return TraceTable(**values, suite=suite, tokens=tokens, exact=exact)
    except OSError as error:
        raise CaptureError(f"cannot read {path}: {error.strerror}", hint) from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise CaptureError(f"{path} is not a trace table ({type(error).__name__}: {error})", hint) from None
