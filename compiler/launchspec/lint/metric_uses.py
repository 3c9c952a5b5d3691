"""Find the `vllm:` metrics that a file uses. It reads text, so any format and any template will do."""

from __future__ import annotations

import os
import re
from bisect import bisect
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from launchspec.base.encoding import to_text
from launchspec.base.problems import Position, SourceFile
from launchspec.base.source import with_lf

# Files of these kinds may hold queries, and lint looks for no start in them.
_QUERY_SUFFIXES = (".rules", ".promql", ".jsonnet", ".libsonnet", ".tf")
_SMALL_JSON_BYTES = 2**20
_MAX_BYTES = 2**26
_DASHBOARD_HEAD = re.compile(r'"(?:__inputs|annotations|dashboard|panels|displayName)"\s*:')
# A benchmark's results name metrics too, but have no query.
_QUERY_IN_JSON = re.compile(
    r'"(?:expr\w*|\w{0,20}[qQ]uery\w*|filter|definition)"\s*:\s*"(?:\\.|[^"\\])*?vllm:'
)

# A name with a second colon is a recording rule's. One with no underscore is a tag or a port.
_NAME = re.compile(r"vllm:[a-z][a-z0-9]*_\w*[^\W_](?![\w:@]|-[a-z])", re.ASCII)
_IN_A_WORD = re.compile(r"(?<!\\)\w\Z|(?<=\\)[^\Wnrtb]\Z|[:@]\Z")
# The name goes on as a pattern or a template.
_UNFINISHED = re.compile(
    r"\.[*+?{]|\*[\"'\n]|[?(]|\$[\w{(]|\{[{%]|%[sv(]|<<|\\+[wdS]|\[(?:\[|\^|[a-zA-Z_]|0-9)"
)
_KEY = re.compile(r"""(?:^[ \t-]*|[{,][ \t]*|\\n *)\\*["']?([\w.-]+)\\*["']?(?::(?=[\s"'\\\[{])| +=)""", re.M)
_STRING_OR_COMMENT = re.compile(
    r""""(?:\\.|[^"\\\n])*"?|(?<!\w)'[^'\n]*'|((?<!\S)(?:#|//).*|\{\{-? */\*(?s:.*?)(?:\*/|\Z))"""
)
_PROSE_KEY = re.compile(
    r"description|summary|title|message|content|help|comment|documentation|notes?|text|legend\w*|runbook\w*"
    r"|\w*image|tag",
    re.IGNORECASE,
)
_SEARCH = re.compile(r"\b(?:[ef]?grep|rg|awk|sed|startswith)\b.*\Z")
_EITHER = re.compile(r"\b(?:or|OR)\b|\|")


class Use(NamedTuple):
    """One place that names a metric."""

    name: str
    at: Position
    offset: int
    key: str  # the last key before it, such as expr
    selector: str  # its labels or range, if it has them: it is then a series in PromQL
    is_path: bool  # it follows a slash or a dash, as an image's name does
    is_searched: bool  # a tool such as grep looks for it, so the start of a name will do


def may_hold_queries(path: str) -> bool:
    """Tell whether the file is a dashboard, or of another kind that has queries and starts nothing."""
    if not path.endswith((".json", *_QUERY_SUFFIXES)) or not os.path.isfile(path):
        return False
    if not path.endswith(".json"):
        return bool(_NAME.search(_read_text(path)))
    # Models and data sets have megabytes of JSON.
    if os.path.getsize(path) > _SMALL_JSON_BYTES and not _DASHBOARD_HEAD.search(_read_text(path, 4096)):
        return False
    text = _read_text(path)
    return "vllm:" in text and bool(_QUERY_IN_JSON.search(text))


def text_beside_queries(path: str) -> str | None:
    """Return the file's text without selectors such as {container="vllm"}, or None if it has no metric."""
    text = _read_text(path) if os.path.getsize(path) <= _MAX_BYTES else ""
    return re.sub(r"(?<=\w)\{[^{}\n]*\}", "", text) if _NAME.search(text) else None


def with_text(file: SourceFile) -> SourceFile:
    """Return the file, and read it if the scan for starts did not."""
    is_unread = not file.text and os.path.isfile(file.name)
    return SourceFile(file.name, _read_text(file.name)) if is_unread else file


def _read_text(path: str, size: int = _MAX_BYTES) -> str:
    """Read a file of any encoding, even one that is too large to scan for starts. Give "" on failure."""
    try:
        with Path(path).open("rb") as stream:
            text = to_text(stream.read(min(size, os.path.getsize(path))), "replace")
    except OSError:
        return ""
    return with_lf(text)


class MetricFile:
    """One file's uses of metrics, outside comments and descriptions."""

    def __init__(self, file: SourceFile) -> None:
        self.file = file
        self.uses = list(filter(None, map(self._use, _NAME.finditer(file.text))))

    def are_alternatives(self, one: Use, other: Use) -> bool:
        """Tell whether one query takes either metric, as in `new or old`."""
        start, end = sorted((one.offset, other.offset))
        is_one_value = bisect(self._keys[0], start) == bisect(self._keys[0], end)
        return is_one_value and bool(_EITHER.search(re.sub(r"\{.*?\}", "", self.file.text[start:end])))

    @cached_property
    def _keys(self) -> tuple[list[int], list[str]]:
        found = list(_KEY.finditer(self.file.text))
        return [key.end() for key in found], ["", *(key[1] for key in found)]

    @cached_property
    def _comment_edges(self) -> list[int]:
        comments = (found for found in _STRING_OR_COMMENT.finditer(self.file.text) if found[1])
        return [edge for comment in comments for edge in comment.span()]

    def _use(self, found: re.Match[str]) -> Use | None:
        text, (start, end) = self.file.text, found.span()
        before = text[max(0, start - 2) : start]
        if _IN_A_WORD.search(before) or _UNFINISHED.match(text, end):
            return None
        key = self._keys[1][bisect(self._keys[0], start)]
        if bisect(self._comment_edges, start) % 2 or _PROSE_KEY.fullmatch(key):
            return None
        selector = re.match(r"\{[^}]*|\[", text[end : end + 500])
        at = self.file.at_offset(start, end - start)
        is_path, is_searched = before.endswith(("/", "-")), _SEARCH.search(text, max(0, start - 200), start)
        return Use(found[0], at, start, key, selector[0] if selector else "", is_path, bool(is_searched))
