"""YAML that PyYAML, Compose and Kubernetes all read alike."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import yaml

from launchspec.load.tree import Real

_STRING = "tag:yaml.org,2002:str"
# Each reader has its own idea of a number, so text stays unquoted only where none could see one.
_PLAIN = re.compile(r"(?:[A-Za-z_/]|--[A-Za-z]|\.\.?/)[A-Za-z0-9_./:=@,+-]*").fullmatch
_KEYWORDS = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}


class Block(str):
    """A file's text, shown line by line where YAML can."""


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(_: Any, text: str) -> yaml.ScalarNode:
    if _PLAIN(text) and text.lower() not in _KEYWORDS:
        return yaml.ScalarNode(_STRING, text)
    single = text.isprintable() and "'" not in text and ('"' in text or "\\" in text)
    return yaml.ScalarNode(_STRING, text, style="'" if single else '"')


_Dumper.add_representer(str, _text)
_Dumper.add_representer(Block, lambda _, text: yaml.ScalarNode(_STRING, str(text), style="|"))
_Dumper.add_representer(Real, lambda dumper, number: dumper.represent_float(float(number)))
_Dumper.add_multi_representer(dict, lambda dumper, data: dumper.represent_dict(data))
_Dumper.add_multi_representer(list, lambda dumper, data: dumper.represent_list(data))


def to_yaml(*documents: Any, flow: bool = False) -> str:
    return yaml.dump_all(
        documents, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=-1, default_flow_style=flow
    )


def inline_yaml(data: Any) -> str:
    """YAML on one line, for any place where a value may stand."""
    return to_yaml([data], flow=True).strip()[1:-1]


def merged(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> dict[str, Any]:
    """A document with a user's additions: mappings merge, lists join, and anything else replaces."""
    result = dict(ours)
    for key, value in theirs.items():
        old = result.get(key)
        if isinstance(old, dict) and isinstance(value, dict):
            value = merged(old, value)
        elif isinstance(old, list) and isinstance(value, list):
            value = old + value
        result[key] = value
    return result
