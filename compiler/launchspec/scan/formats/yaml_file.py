"""YAML and JSON files, and templates of them. Each of their documents has a format of its own."""

from __future__ import annotations

import re

from launchspec.base.problems import SourceFile, SpecError
from launchspec.base.yaml_reader import read_documents
from launchspec.base.yaml_tree import Map, Seq
from launchspec.catalog.typos import every_name
from launchspec.scan.model import Clues, FoundStart, Search
from launchspec.scan.relevance import may_start_vllm
from launchspec.scan.templates import ACTION, without_actions
from launchspec.scan.yaml_node import YamlNode
from launchspec.shell.traced import GAP, Traced

# A key in capitals is a variable, in Compose's dialect of .env files.
_STARTS_AS_YAML = re.compile(
    r"""(?:[ \t]*(?:#.*)?\n)*+(?:---|%YAML|\{\s*"|[ \t]*['"]?(?=[\w.-]*[a-z])[\w.-]++['"]?:(?:\s|$))"""
)
_WELL_KNOWN_KEY = re.compile(r"^(apiVersion|services):", re.MULTILINE)
_MARKDOWN_FENCE = re.compile(r"^```", re.MULTILINE)
_TAG = re.compile(r"(?<=[:-] )![\w/!:.]+(?=\s)")
_MAX_REPAIRS = 30
_START_KEYS = ("args", "command", "entrypoint", "env", "environment", "extraArgs", "image", "value")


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
    documents, is_template = read_nodes(search, content.source)
    outer = outer._replace(partial=True, guessed=True) if is_template else outer
    lists = (
        whole.get("items").items() if whole.get("kind").data == "List" else [whole] for whole in documents
    )
    documents = [document for members in lists for document in members]
    for document in documents:
        if is_spec(document):
            search.prose.append(range(len(search.file.text)))
        elif found := search.format_of(Clues(document=document)):
            search.documents = documents
            found.find(search, document, outer)


def read_nodes(search: Search, source: Traced) -> tuple[list[YamlNode], bool]:
    """Return the documents that can be read, and whether they are a template's fixed parts. Record errors."""
    file = source.file if source.text is source.file.text else SourceFile(source.file.name, source.text)
    errors: list[SpecError] = []
    readable, is_template = source, False
    while True:
        try:
            roots = read_documents(file)
            break
        except SpecError as error:
            errors.append(error)
        problem, text = errors[-1].problems[0], readable.text
        if _is_duplicate(errors[-1]) and len(errors) < _MAX_REPAIRS:
            # Most parsers take the later one, so the earlier gets a meaningless name.
            at = problem.positions[0]
            start = at.offset
            name = (chr(ord(GAP) + 16 + len(errors)) + GAP * at.length)[: at.length]
            text = text[:start] + name + text[start + at.length :]
        elif not is_template:
            readable, is_template = without_actions(readable), True
            text = _TAG.sub(lambda tag: " " * len(tag[0]), readable.text)
        if text == file.text:
            search.give_up_on(errors[-1], readable, warning=not may_start_vllm(source.text))
            return [], False
        readable, file = Traced(source.file, text, readable.cells), SourceFile(file.name, text)
    # The branches of a template may well have the same key.
    duplicates = [] if is_template and ACTION.search(source.text) else list(filter(_is_duplicate, errors))
    for repaired in duplicates:
        search.give_up_on(repaired, source, warning=not _may_lose_setting(repaired, source.text))
    documents = [YamlNode(readable, root, root.start) for root in roots if isinstance(root, Map | Seq)]
    if search.uses and re.search(r"[\s\[{,]&[\w-]", source.text):
        search.uses.documents_with_anchors += documents
    return documents, is_template


def _is_duplicate(error: SpecError) -> bool:
    return error.problems[0].message.startswith("duplicate key")


def _may_lose_setting(duplicate: SpecError, text: str) -> bool:
    """Tell whether the earlier of two equal keys may matter to vLLM. Compose refuses the whole file."""
    at = duplicate.problems[0].positions[0]
    key = text[at.offset :][: at.length].strip("\"'")
    entry = re.compile(rf".*(?:\n(?: {{{at.column}}}| {{{at.column - 1}}}- |$).*)*", re.MULTILINE)
    if may_start_vllm(entry.findall(text[at.offset :][:20000])[0]):
        return True
    is_compose = re.search("^services:", text, re.MULTILINE)
    return bool(is_compose or key in _START_KEYS or key in every_name()) and may_start_vllm(text)


def is_spec(document: YamlNode) -> bool:
    """Tell whether it has a `kind` but is no Kubernetes object: a launchspec spec, or another tool's file."""
    return "kind" in document.keys and document.keys.isdisjoint(("apiVersion", "spec", "patches"))
