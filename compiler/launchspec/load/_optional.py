"""Files that a check reads where they are there, such as a model's chat template."""

from __future__ import annotations

from launchspec.diagnostics import SpecError
from launchspec.load.recording import RecordingSource
from launchspec.load.source import Source


def read_if_there(source: Source, path: str) -> str | None:
    """The file's text, or None. It is not recorded: no output depends on it, so no commit need hold it."""
    while isinstance(source, RecordingSource):
        source = source._source
    try:
        return source.read(path).text
    except (SpecError, OSError):
        return None
