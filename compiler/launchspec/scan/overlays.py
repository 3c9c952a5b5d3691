"""Find the ConfigMaps, Services and Kustomize's `images` that a manifest is deployed with.

This builds nothing: patches are checked alone, and `kustomize build | launchspec lint -` checks the result.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from launchspec.base.problems import SourceFile, SpecError
from launchspec.base.yaml_reader import read_documents
from launchspec.base.yaml_tree import Map
from launchspec.scan.yaml_node import YamlNode
from launchspec.shell.traced import Assignment, Traced

_NAMES = "kustomization.yaml", "kustomization.yml", "Kustomization"
_INCLUDES = "resources", "bases", "components"
_PATCHES = "patches", "patchesStrategicMerge", "patchesJson6902"
_KINDS = {
    "ConfigMap": re.compile(r"""kind["']?: *["']?ConfigMap""").search,
    # Only a Service that is named vllm matters.
    "Service": re.compile(
        r"""\nmetadata:(?:.*\{.*|(?:\n .*)*?\n {1,4})name: *["']?vllm["']? *(?:[,}#]|$)""", re.MULTILINE
    ).search,
}
_MAX_FILES = 5000  # in one overlay


class Overlay(NamedTuple):
    """One way in which a file is deployed. The default is that no kustomization has it."""

    chain: tuple[YamlNode, ...] = ()  # the kustomizations that lead to the file, the nearest first
    members: Sequence[str] = ()  # the files and kustomizations of the whole, bases first

    def image_for(self, image: Traced) -> Traced:
        for kustomization in self.chain:
            for entry in kustomization.get("images").items():
                name = image.find_all(r"^[^@]*?(?=:[^/]*$|@|$)")[0]
                if entry.get("name").data == name.text:
                    new = {k: image.adopted(one.text) for k, one in entry.entries().items() if one}
                    tag = image[len(name.text) :]
                    tag = new["newTag"].with_text(":") + new["newTag"] if "newTag" in new else tag
                    tag = tag + "@" + new["digest"] if "digest" in new else tag
                    image = new.get("newName", name) + tag
        return image

    @property
    def renames(self) -> bool:
        return any(one.get("namePrefix") or one.get("nameSuffix") for one in self.chain)


class Overlays:
    def __init__(self, files: Sequence[str], read: Callable[[str], SourceFile | None]) -> None:
        self._files, self._read = files, read
        self._documents = cache(self._parse)
        self._members = cache(self._members_of)
        self._nearest = cache(self._nearest_of)
        self._named = cache(self._objects_by_name)

    def of(self, path: str) -> list[Overlay]:
        """Return each outermost kustomization that has the file."""
        return self._by_file.get(os.path.abspath(path)) or [Overlay()]

    def patches_arguments(self, overlay: Overlay) -> bool:
        """Tell whether a patch may change a container's arguments."""
        for kustomization in overlay.chain:
            patches = [one for key in _PATCHES for one in kustomization.get(key).items()]
            files = filter(None, map(self._read, _patch_files(kustomization)))
            texts = (*(str(one.data) for one in patches), *(file.text for file in files))
            if any(re.search(r"\b(args|command)\b", text) for text in texts):
                return True
        return False

    def config_map(self, overlay: Overlay, name: str, beside: Sequence[YamlNode]) -> dict[str, Assignment]:
        """Return a ConfigMap's values. `beside` are the documents of the file that refers to it."""
        values: dict[str, Assignment] = {}
        for path in overlay.members:
            for document in self._objects_in(path, "ConfigMap"):
                values |= document.get("data").variables() if _name_of(document) == name else {}
            for document in self._documents(path) if os.path.basename(path) in _NAMES else ():
                for entry in document.get("configMapGenerator").items():
                    if entry.get("name").data == name:
                        kept = {} if entry.get("behavior").data == "replace" else values
                        values = kept | dict(self._generated(entry, os.path.dirname(path)))
        found = None if values else self.find("ConfigMap", name, beside)
        return found.get("data").variables() if found else values

    def find(self, kind: str, name: str, beside: Sequence[YamlNode]) -> YamlNode | None:
        """Return the object of this name in the same file, or else the only one in the nearest folder."""
        own = [one for one in beside if one.get("kind").data == kind and _name_of(one) == name]
        if own or not beside:
            return own[0] if len(own) == 1 else None
        return self._nearest(kind, name, os.path.dirname(os.path.abspath(beside[0].source.file.name)))

    def _nearest_of(self, kind: str, name: str, folder: str) -> YamlNode | None:
        by_folder = self._named(kind).get(name, {})
        while folder not in by_folder and folder != os.path.dirname(folder):
            folder = os.path.dirname(folder)
        found = by_folder.get(folder, [])
        return found[0] if len(found) == 1 else None

    def _objects_by_name(self, kind: str) -> dict[str, dict[str, list[YamlNode]]]:
        """Index the objects by their name, and by each folder that they are in or below."""
        index: dict[str, dict[str, list[YamlNode]]] = {}
        for path in (path for path in self._files if path.endswith((".yaml", ".yml"))):
            for document in self._objects_in(path, kind):
                folder = os.path.abspath(path)
                while folder != (folder := os.path.dirname(folder)):
                    index.setdefault(_name_of(document), {}).setdefault(folder, []).append(document)
        return index

    def _objects_in(self, path: str, kind: str) -> list[YamlNode]:
        file = self._read(path)
        documents = self._documents(path) if file and _KINDS[kind](file.text) else []
        return [document for document in documents if document.get("kind").data == kind]

    def _generated(self, entry: YamlNode, folder: str) -> Iterator[tuple[str, Assignment]]:
        lines = entry.get("literals").words()
        for file in (self._read(os.path.join(folder, str(one.data))) for one in entry.get("envs").items()):
            lines += Traced.of(file).find_all(r"(?m)^\w+=.*") if file else []
        for name, value in (line.partition("=") for line in lines):
            if value:
                is_quoted = name.file is entry.source.file and re.fullmatch(r"""(["']).*\1""", value.text)
                yield name.text, Assignment(name, value[1:-1] if is_quoted else value)

    def _parse(self, path: str) -> list[YamlNode]:
        try:
            file = self._read(path)
            roots = read_documents(file) if file else []
        except SpecError:
            return []
        return [YamlNode(Traced.of(file), one, one.start) for one in roots if file and isinstance(one, Map)]

    @cached_property
    def _by_file(self) -> dict[str, list[Overlay]]:
        folders = dict.fromkeys(os.path.dirname(path) for path in self._files)
        trees = {path: self._members(path) for path in filter(None, map(_kustomization_in, folders))}
        included = {os.path.abspath(path) for tree in trees.values() for path, _ in tree[:-1]}
        found: dict[str, list[Overlay]] = {}
        for root, tree in trees.items():
            members = [path for path, _ in tree]
            for path, chain in tree if os.path.abspath(root) not in included else ():
                found.setdefault(os.path.abspath(path), []).append(Overlay(chain, members))
        return found

    def _members_of(self, path: str, within: tuple[str, ...] = ()) -> list[tuple[str, tuple[YamlNode, ...]]]:
        """List a kustomization's files, each with the kustomizations that lead to it, and then itself."""
        members: list[tuple[str, tuple[YamlNode, ...]]] = []
        for document in self._documents(path)[:1] if os.path.realpath(path) not in within else ():
            named = [str(one.data) for key in _INCLUDES for one in document.get(key).items()]
            paths = [os.path.normpath(os.path.join(os.path.dirname(path), name)) for name in named]
            for member in (*paths, *_patch_files(document)):
                inner = _kustomization_in(member) if len(members) < _MAX_FILES else None
                tree = self._members(inner, (*within, os.path.realpath(path))) if inner else [(member, ())]
                members += [(one, (*chain, document)) for one, chain in tree]
        return [*members, (path, ())]


def _kustomization_in(folder: str) -> str | None:
    return next(filter(os.path.isfile, (os.path.join(folder, name) for name in _NAMES)), None)


def _patch_files(kustomization: YamlNode) -> list[str]:
    named = ((one.get("path") or one).data for key in _PATCHES for one in kustomization.get(key).items())
    folder = os.path.dirname(kustomization.source.file.name)
    return [os.path.join(folder, name) for name in named if isinstance(name, str) and "\n" not in name]


def _name_of(document: YamlNode) -> str:
    return str(document.get("metadata", "name").data)
