"""Read standard input, which holds a log, a rendered chart or any other file."""

from __future__ import annotations

import re
import sys
from bisect import bisect
from collections.abc import Iterable, Iterator

from launchspec.base.problems import Problem, SourceFile
from launchspec.base.rules import Rule
from launchspec.base.source import MAX_FILE_BYTES, check_size
from launchspec.scan.command import MAY_HOLD_VLLM
from launchspec.scan.model import Search

NAME = "<stdin>"
_DOCUMENT = re.compile(r"(?m)^(?=---)")
_KIND = re.compile(r"(?m)^kind: *(\w+)")
_NAME = re.compile(r"""(?m)^metadata:(?:\n .*)*?\n  name: *["']?([\w.-]+)""")
_DEFINITION = re.compile(r"(?m)^kind: *CustomResourceDefinition")


def read_bytes() -> bytes:
    if sys.stdin is None or sys.stdin.isatty():
        raise Rule.USAGE.error("- reads standard input, and nothing is piped into it")
    content = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
    check_size("standard input", len(content))
    if not content.strip():
        # Otherwise a failed `helm template` would pass.
        raise Rule.EMPTY_FILE.error("standard input is empty", hint="check the command before the pipe")
    return content


def without_other_objects(file: SourceFile) -> SourceFile:
    """Blank the objects that cannot matter, since a whole cluster's are over the limit for one file."""

    def matters(text: str) -> bool:
        return not _DEFINITION.search(text) and bool(MAY_HOLD_VLLM.search(text) or "kind: ConfigMap" in text)

    texts = (text if matters(text) else "\n" * text.count("\n") for text in _DOCUMENT.split(file.text))
    return SourceFile(file.name, "".join(texts))


def with_objects(search: Search, problems: Iterable[Problem]) -> Iterator[Problem]:
    """Name each problem's object, since the lines of a pipe lead to no file."""
    edges = [found.start() for found in _DOCUMENT.finditer(search.file.text)]
    texts = enumerate(_DOCUMENT.split(search.file.text))
    found = ((index, _KIND.search(text), _NAME.search(text)) for index, text in texts)
    names: dict[int, str | None] = {
        index: f"{kind[1]} {name[1]}" for index, kind, name in found if kind and name
    }
    names |= {bisect(edges, one.at.offset): one.pod.object_name for one in search.starts if one.pod}
    for problem in problems:
        name = problem.positions and names.get(bisect(edges, problem.positions[0].offset))
        yield (
            problem._replace(hint="; ".join(filter(None, (f"in {name}", problem.hint)))) if name else problem
        )
