"""What every resolver may reach: the source, the report, and the launches once they exist."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from launchspec.base.encoding import refuse_conflict_markers
from launchspec.base.problems import Position, Report, SourceFile, SpecError
from launchspec.base.rules import Rule
from launchspec.base.source import Source
from launchspec.base.yaml_tree import Map
from launchspec.pipeline.load.documents import Document

if TYPE_CHECKING:
    from launchspec.pipeline.resolve.launch.model import Launch


class Context:
    def __init__(self, source: Source, report: Report, allow_commands: bool = False) -> None:
        self.source = source
        self.report = report
        self.allow_commands = allow_commands
        self.uses_lock = True
        self.launches: Mapping[str, Launch] = {}
        self.files: dict[str, SourceFile] = {}  # what the specs refer to, by path from the specs folder
        self.command_output: dict[tuple[Path, tuple[str, ...]], str] = {}
        self.included = 0  # characters that $file and $command have given
        # Set once launches resolve: the named launch with the sections of a mapping applied on top.
        self.derive: Callable[[str, Map, Document], Launch] | None = None

    def read(self, document: Document, path: str, at: Position) -> SourceFile:
        """A file that a spec names at `at`, relative to that spec."""
        path = posixpath.normpath(posixpath.join(posixpath.dirname(document.path), path))
        if path not in self.files:
            try:
                file = self.source.read(path)
                refuse_conflict_markers(file)
                self.files[path] = file
            except SpecError as error:
                raise SpecError(
                    p._replace(
                        positions=(*p.positions, at), hint=p.hint or "paths are relative to the spec file"
                    )
                    for p in error.problems
                ) from None
        return self.files[path]

    def warn_if_empty(self, file: SourceFile, at: Position, hint: str) -> None:
        """Warn of a named file with no text, as an interrupted save or a stray `>` leaves it."""
        if not file.text or file.text.isspace():
            self.report.add(Rule.EMPTY_FILE.problem(f"{file.name} is empty", at, hint=hint, warning=True))
