"""The YAML file of `vllm serve --config`, and other mappings from flags to values."""

from __future__ import annotations

import json
import re

from launchspec.base.yaml_tree import Map
from launchspec.scan.model import FoundStart, Search
from launchspec.scan.vllm_names import are_flags, every_name
from launchspec.scan.yaml_input import as_python_reads
from launchspec.scan.yaml_node import YamlNode
from launchspec.shell.traced import Traced

_OF_SGLANG = re.compile(
    r"(model|tokenizer)[-_]path|[tde]p[-_]size|mem[-_]fraction[-_]static|context[-_]length"
)


def follow_config(search: Search, document: YamlNode, outer: FoundStart, is_named: bool = False) -> None:
    """Add a start where the document's keys are vLLM's flags, or a start `is_named` it with --config."""
    keys = list(document.entries())
    if keys and (is_named or (are_flags(keys, 0.6) and not any(map(_OF_SGLANG.fullmatch, keys)))):
        # Training and benchmark configs borrow these names, but spell them with underscores.
        sure = is_named or any("-" in key and key in every_name() for key in keys) or are_flags(keys, 1)
        start = with_flags(document, outer._replace(kind="config file", at=document.get(keys[0]).key.at))
        search.starts.append(start._replace(guessed=outer.guessed or not sure))


def with_flags(mapping: YamlNode, start: FoundStart) -> FoundStart:
    """The start with the arguments that vLLM makes of a mapping."""
    words: list[Traced] = []
    ignored = []
    for key, node in mapping.entries().items():
        value = as_python_reads(mapping.data, key)
        if value is False:
            ignored.append(node.key)
        elif value != []:
            words.append(node.key.with_text("--") + node.key)
            if isinstance(value, list):
                words += [
                    item.text.decoded(str(read)) for item, read in zip(node.items(), value, strict=True)
                ]
            elif isinstance(node.data, Map):
                words.append(
                    node.source[node.data.start.start_mark.index :][:20000].decoded(json.dumps(value))
                )
            elif value is not True:
                words.append(node.text.decoded(str(value)))
    return start._replace(words=words, ignored=ignored, partial=True)
