"""Record which files a compile reads, including those that are optional."""

from __future__ import annotations

from pathlib import Path

from launchspec.base.problems import SourceFile, SpecError
from launchspec.base.source import Source


class RecordingSource:
    """A source that keeps the texts and listings that it gave."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.name = source.name
        self.texts: dict[str, str] = {}
        self.listings: dict[str, list[str]] = {}
        self.ran_commands = False

    def files(self, under: str = "") -> list[str]:
        self.listings[under] = self._source.files(under)
        return self.listings[under]

    def read(self, path: str) -> SourceFile:
        file = self._source.read(path)
        self.texts[path] = file.text
        return file

    def folder_of(self, path: str) -> Path:
        self.ran_commands = True
        return self._source.folder_of(path)

    def templates(self) -> dict[str, str]:
        """The text of each of the user's templates that was used, by its name."""
        return {
            path.removeprefix(f"{under}/"): self.texts[path]
            for under, paths in self.listings.items()
            for path in paths
            if under and path.endswith(".j2") and path in self.texts
        }


def read_optional(source: Source, path: str) -> str | None:
    """The file's text, or None. It is not recorded: no output depends on it, so no commit need hold it."""
    while isinstance(source, RecordingSource):
        source = source._source
    try:
        return source.read(path).text
    except (SpecError, OSError):
        return None
