"""Put the text of the files that a script sources in place of those commands."""

from __future__ import annotations

import re

from launchspec.base.problems import SourceFile, SpecError
from launchspec.base.secrets import PLACEHOLDER
from launchspec.scan.model import Search
from launchspec.scan.script_uses import SETS_NO_ARGUMENT
from launchspec.shell.parser import parse_script
from launchspec.shell.scope import Scope
from launchspec.shell.traced import Traced

_SOURCES = re.compile(
    r"""(?:^|&&|;|\bthen\b)[ \t]*(?P<command>(?:\.|source)[ \t]+(?P<path>(?:\$\([^\n]*\)|[^\s;&|])+))"""
    r"(?=[ \t]*(?:$|[;&|#]))",
    re.MULTILINE,
)
_MAX_DEPTH = 4
_MAX_CHARACTERS = 2**18


def with_sourced_files(search: Search, script: Traced) -> Traced:
    """Return the script as it is if no such file is found, or if the result does not parse."""
    whole = _inlined(search, script, (script.file,)) if search.takes_values else script
    if whole is not script:
        try:
            parse_script(Scope(SourceFile(script.file.name, whole.text)), PLACEHOLDER)
        except SpecError:
            return script
    return whole


def _inlined(search: Search, script: Traced, within: tuple[SourceFile, ...]) -> Traced:
    pieces, done, size = list[Traced](), 0, len(script.text)
    for found in _SOURCES.finditer(script.text) if len(within) <= _MAX_DEPTH else ():
        path = re.sub("[\"']", "", found["path"])
        is_wanted = search.repository and not SETS_NO_ARGUMENT.search(path) and size < _MAX_CHARACTERS
        file = search.repository.find(within[-1].name, path) if search.repository and is_wanted else None
        if file and file not in within and len(file.text) < _MAX_CHARACTERS:
            text = _inlined(search, script.adopted(Traced.of(file)), (*within, file))
            command = script[found.start("command") : found.end()]
            pieces += script[done : found.start("command")], command.with_text("{ :\n"), text + "\n}"
            done, size = found.end(), size + len(text.text)
    return script.join((*pieces, script[done:])) if pieces else script
