"""The YAML file of `vllm serve --config`, turned into arguments as vLLM does it."""

from __future__ import annotations

import json
from typing import Any

from launchspec.base.problems import Position
from launchspec.base.rules import Rule
from launchspec.base.yaml_tree import Map
from launchspec.importer.draft import Draft
from launchspec.scan.arguments import find_flag
from launchspec.scan.yaml_input import as_python_reads
from launchspec.shell.scope import Comment, join_text
from launchspec.shell.words import Word


def is_serve_config(data: Map) -> bool:
    """Whether most of its keys are flags. The rest may be a fork's."""
    known = [key for key in data if find_flag(key.partition(".")[0])]
    nested = [key for key in data if isinstance(data[key], Map) and key not in known]
    return bool(known) and 2 * len(known) >= len(data) + len(nested)


def read_serve_config(data: Map, name: str) -> Draft:
    draft = Draft(name, "a vllm serve --config file", Position(data.file), "serve")
    for key in data:
        value, at, flag = as_python_reads(data, key), data.key_at(key), find_flag(key)
        if value is None:
            hint = "give it a value, or remove the line"
            raise Rule.CANNOT_IMPORT.error(f'vLLM reads the empty {key} as the text "None"', at, hint=hint)
        if value is False and flag and flag.style == "negatable":
            hint = "remove the line to keep vLLM's default"
            draft.warn(
                f"vLLM before 0.28.0 ignores {key}: false; the spec turns it off in all", at, hint=hint
            )
            draft.words.append(Word((f"--no-{flag.name}",), at))
            continue
        if value is False or value == []:
            draft.comments.append(Comment(f"# {key}: {json.dumps(value)} had no effect in vLLM.", at, True))
            if not (flag and flag.style == "store_true"):
                draft.warn(f"vLLM ignores {key}: {json.dumps(value)}, so the spec has it as a comment", at)
            continue
        values = [] if value is True else value if isinstance(value, list) else [value]
        if len(values) > 1 and flag and flag.style != "many":
            hint = "write it as one quoted JSON text" if flag.style == "json" else "give one value"
            raise Rule.CANNOT_IMPORT.error(
                f"vLLM passes each item on its own, and --{flag.name} takes one", at, hint=hint
            )
        texts = [_text(item, alone=not isinstance(value, list)) for item in values]
        words = [f"--{key}={texts[0]}"] if len(texts) == 1 else [f"--{key}", *texts]
        draft.words += [Word(join_text([word]), at) for word in words]
    return draft


def _text(value: Any, alone: bool) -> str:
    return json.dumps(value) if alone and isinstance(value, dict) else str(value)
