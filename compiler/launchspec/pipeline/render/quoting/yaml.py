"""Write YAML that PyYAML, Compose and Kubernetes all read alike."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import yaml

from launchspec.base.yaml_tree import Real

_STRING = "tag:yaml.org,2002:str"
# Each reader has its own idea of a number, so text stays unquoted only where none could see one.
_PLAIN = re.compile(r"(?:[A-Za-z_/]|--[A-Za-z]|\.\.?/)[A-Za-z0-9_./:=@,+-]*").fullmatch
_WORD = re.compile(r"[A-Za-z/][A-Za-z0-9_./-]*").fullmatch
_NESTED = dict, list
_KEYWORDS = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}


class Block(str):
    """Multi-line text, written as a literal block where YAML allows one."""


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(_: Any, text: str) -> yaml.ScalarNode:
    if _PLAIN(text) and text.lower() not in _KEYWORDS:
        return yaml.ScalarNode(_STRING, text)
    single = text.isprintable() and "'" not in text and ('"' in text or "\\" in text)
    return yaml.ScalarNode(_STRING, text, style="'" if single else '"')


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(Block, lambda _, text: yaml.ScalarNode(_STRING, str(text), style="|"))
_Dumper.add_representer(Real, lambda dumper, number: dumper.represent_float(float(number)))
_Dumper.add_multi_representer(dict, lambda dumper, data: dumper.represent_dict(data))
_Dumper.add_multi_representer(list, lambda dumper, data: dumper.represent_list(data))


def to_yaml(document: Any) -> str:
    return fast_yaml(document) or _dump(document)


def fast_yaml(document: Any) -> str | None:
    """Format a mapping of plain data, or return None for anything else.

    This is a shortcut: PyYAML's Python code would take most of the time of rendering a manifest.
    """
    lines: list[str] = []
    with suppress(_NeedsPyYaml):
        if isinstance(document, dict):
            _lay_out(document, "", "", lines)
            return "".join(lines)
    return None


class _NeedsPyYaml(Exception):
    """The data cannot be laid out with one line for each scalar."""


def _lay_out(data: Any, lead: str, indent: str, lines: list[str]) -> None:
    """Append the lines of a non-empty mapping or list. The first starts with `lead` in place of `indent`."""
    if isinstance(data, dict):
        for key, item in data.items():
            if type(item) is str:
                lines.append(f"{lead}{_key(key)}: {_scalar(item)}\n")
            elif isinstance(item, _NESTED) and item:
                lines.append(f"{lead}{_key(key)}:\n")
                inner = indent if isinstance(item, list) else f"{indent}  "
                _lay_out(item, inner, inner, lines)
            else:
                lines.append(f"{lead}{_key(key)}: {_non_text(item)}\n")
            lead = indent
        return
    for item in data:
        if type(item) is str:
            lines.append(f"{lead}- {_scalar(item)}\n")
        elif isinstance(item, _NESTED) and item:
            _lay_out(item, f"{lead}- ", f"{indent}  ", lines)
        else:
            lines.append(f"{lead}- {_non_text(item)}\n")
        lead = indent


@lru_cache(maxsize=4096, typed=True)
def _key(key: Any) -> str:
    if type(key) is not str or len(key) > 100 or not (key.isascii() and key.isprintable() and key):
        raise _NeedsPyYaml
    return _scalar(key)


@lru_cache(maxsize=4096)
def _scalar(text: str) -> str:
    return text if _WORD(text) and text.lower() not in _KEYWORDS else _dump([text])[2:-1]


def _non_text(item: Any) -> str:
    if type(item) is int or type(item) is bool:
        return str(item).lower()
    if isinstance(item, (*_NESTED, float)) or item is None:
        return _dump([item])[2:-1]
    raise _NeedsPyYaml


def _dump(data: Any, flow: bool = False) -> str:
    return yaml.dump(
        data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=-1, default_flow_style=flow
    )


def inline_yaml(data: Any) -> str:
    """Format data as one line of YAML, which is valid wherever a value is."""
    return _dump([data], flow=True).strip()[1:-1]


def merged(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> dict[str, Any]:
    """Merge a user's additions into a document: mappings merge, lists join, and anything else replaces."""
    result = dict(ours)
    for key, value in theirs.items():
        old = result.get(key)
        if isinstance(old, dict) and isinstance(value, dict):
            value = merged(old, value)
        elif isinstance(old, list) and isinstance(value, list):
            value = old + value
        result[key] = value
    return result
