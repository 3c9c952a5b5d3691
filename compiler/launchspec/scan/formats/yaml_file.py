"""YAML and JSON files, and templates of them. Each of their documents has a format of its own."""

from __future__ import annotations

import re

from launchspec.base.problems import SpecError
from launchspec.scan.model import Clues, FoundStart, Search
from launchspec.scan.yaml_node import YamlNode, read_nodes
from launchspec.shell.traced import Traced

# A key in capitals is a variable, in Compose's dialect of .env files.
_STARTS_AS_YAML = re.compile(
    r"""(?:[ \t]*(?:#.*)?\n)*+(?:---|%YAML|\{\s*"|[ \t]*['"]?(?=[\w.-]*[a-z])[\w.-]++['"]?:(?:\s|$))"""
)
_WELL_KNOWN_KEY = re.compile(r"^(apiVersion|services):", re.MULTILINE)
_MARKDOWN_FENCE = re.compile(r"^```", re.MULTILINE)


def matches(clues: Clues) -> bool:
    path, name, text, _ = clues
    if text:
        return bool(
            _STARTS_AS_YAML.match(text) or _WELL_KNOWN_KEY.search(text)
        ) and not _MARKDOWN_FENCE.search(text)
    if path.endswith((".tpl", ".tftpl")) and "." not in name:
        # Helm's _helpers.tpl holds only fragments.
        return not re.search(r"^_|(docker|container)file|(^|-)env(rc)?$", name)
    return name.endswith((".yaml", ".yml", ".json", ".gotmpl")) or name == "kustomization"


def find(search: Search, content: YamlNode, outer: FoundStart) -> None:
    documents, is_template = read_documents(search, content.source)
    outer = outer._replace(partial=True, guessed=True) if is_template else outer
    for whole in documents:
        for document in whole.get("items").items() if whole.get("kind").data == "List" else [whole]:
            if not is_spec(document) and (found := search.format_of(Clues(document=document))):
                found.find(search, document, outer)


def read_documents(search: Search, source: Traced) -> tuple[list[YamlNode], bool]:
    """Return the documents that can be read, and whether they are from a template. Record any errors."""
    try:
        documents, is_template, errors = read_nodes(source)
    except SpecError as error:
        documents, is_template, errors = [], False, [error]
    for failure in errors:
        search.give_up_on(failure, source)
    return documents, is_template


def is_spec(document: YamlNode) -> bool:
    """Tell whether it has a `kind` but is no Kubernetes object: a launchspec spec, or another tool's file."""
    return "kind" in document.keys and document.keys.isdisjoint(("apiVersion", "spec", "patches"))
