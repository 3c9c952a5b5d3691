"""The first line by which launchspec knows a text file as its own."""

from __future__ import annotations

import re

from launchspec.render.output import HEADER

# On the first line, or after a line such as #! that has to come first. An editor may have added a BOM.
_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?(?:#![^\n]*\n)?# " + re.escape(HEADER.encode()) + rb"\b")
_SPEC = re.compile(rb" from ([^\n]*)\. Edit the spec")


def has_header(content: bytes) -> bool:
    return _HEADER.match(content) is not None


def spec_in_header(content: bytes) -> str | None:
    """The spec that a generated file names as its source, by its path in the specs folder."""
    header = _HEADER.match(content)
    spec = header and _SPEC.match(content, header.end())
    return spec[1].decode(errors="replace") if spec else None
