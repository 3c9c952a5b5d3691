"""Find the spec files of a source, and load their documents."""

from __future__ import annotations

from typing import NamedTuple

from launchspec.base.problems import Position, Report, SpecError
from launchspec.base.rules import Rule
from launchspec.base.source import Source
from launchspec.base.yaml_reader import read_located
from launchspec.base.yaml_tree import Map


def is_yaml(path: str) -> bool:
    """Whether a file of this name in the specs folder is read as specs."""
    return path.lower().endswith((".yaml", ".yml"))


def has_specs(source: Source) -> bool:
    """Whether the folder holds a spec file. Loading one that holds none is an error."""
    return any(map(is_yaml, source.files()))


class Document(NamedTuple):
    """One YAML document of the specs."""

    kind: str
    name: str
    data: Map
    path: str  # of its file, relative to the specs folder

    @property
    def at(self) -> Position:
        return self.data.value_at("name") if "name" in self.data else self.data.at


def load_documents(source: Source, report: Report) -> list[Document]:
    """Documents in path order, not yet validated: a kind or name that is no text reads as ""."""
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
            report.absorb(error)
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
                report.add(
                    Rule.WRONG_TYPE.problem(
                        "a spec must be a mapping", at, hint='start it with a line such as "kind: launch"'
                    )
                )
    return documents
