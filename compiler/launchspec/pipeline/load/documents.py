"""Find the spec files of a source, and load their documents."""

from __future__ import annotations

import posixpath
from typing import NamedTuple

from launchspec.base.problems import Position, Report, SpecError
from launchspec.base.rules import Rule
from launchspec.base.source import Source
from launchspec.base.yaml_reader import read_located
from launchspec.base.yaml_tree import Map


class Document(NamedTuple):
    """One YAML document of the specs."""

    kind: str
    name: str
    data: Map
    path: str  # its file's path, relative to the specs folder

    @property
    def at(self) -> Position:
        return self.data.value_at("name") if "name" in self.data else self.data.at

    def locate(self, path: str) -> str:
        """Convert a path that is relative to this document's file to one relative to the specs folder."""
        return posixpath.normpath(posixpath.join(posixpath.dirname(self.path), path))


def load_documents(source: Source, report: Report) -> list[Document]:
    """Load the documents in path order, without validating them. A non-string kind or name becomes ""."""
    paths = list(filter(is_yaml, source.files()))
    if not paths:
        raise Rule.NO_SPECS.error(
            f"no *.yaml or *.yml specs in {source.name}",
            hint="name their folder with --specs, or start a project with: launchspec init",
        )
    documents = []
    for path in paths:
        try:
            file = source.read(path)
            located = read_located(file, is_spec=True)
        except SpecError as error:
            report.extend(error.problems)
            continue
        if not file.text.strip():
            hint = "restore it, or delete it"
            report.add(Rule.EMPTY_FILE.problem(f"{file.name} is empty", hint=hint, warning=True))
        for data, at in located:
            if isinstance(data, Map):
                kind, name = (
                    value if isinstance(value, str) else "" for value in map(data.get, ("kind", "name"))
                )
                documents.append(Document(kind, name, data, path))
            else:
                hint = 'start it with a line such as "kind: launch"'
                report.add(Rule.WRONG_TYPE.problem("a spec must be a mapping", at, hint=hint))
    return documents


def has_specs(source: Source) -> bool:
    """Return whether the folder has a spec file. Loading a folder with none is an error."""
    return any(map(is_yaml, source.files()))


def is_yaml(path: str) -> bool:
    """Return whether a file with this name is loaded as a spec."""
    return path.lower().endswith((".yaml", ".yml"))
