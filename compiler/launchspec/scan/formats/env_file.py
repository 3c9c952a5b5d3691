"""Files of variables, such as `.env`, that a launcher passes on. A file of no known format counts as one."""

from __future__ import annotations

import os
import re

from launchspec.base.problems import SourceFile, SpecError
from launchspec.scan.command import MENTIONS_START
from launchspec.scan.formats import other_text, script
from launchspec.scan.loose_arguments import follow_variables
from launchspec.scan.model import Clues, FoundStart, Search
from launchspec.scan.yaml_node import YamlNode
from launchspec.shell.env_dialects import likely_readings
from launchspec.shell.traced import GAP, Assignment, Traced
from launchspec.shell.words import Choice, Text

_NAME = re.compile(r"(^|[.-])env(rc)?($|\.)")
_NO_COMMAND = re.compile(r"^\s*(#|(export )?\w+=\S*$).*", re.MULTILINE)
_RUNS_CONTAINER = re.compile(r"^[$ \t]*(?:sudo |exec )?(?:docker|podman) run\b", re.MULTILINE)


def matches(clues: Clues) -> bool:
    return bool(_NAME.search(clues.name)) and not clues.name.endswith((".py", ".js", ".ts", ".md", ".go"))


def find(search: Search, content: YamlNode, outer: FoundStart) -> None:
    found, commands = len(search.starts), _NO_COMMAND.sub("", content.source.text)
    known = len(search.problems)
    if MENTIONS_START.search(commands) or _RUNS_CONTAINER.search(commands):
        script.find(search, content, outer)
    is_sure = any(start.program and not start.guessed for start in search.starts[found:])
    if not is_sure and "vllm" in commands and not matches(Clues.of_path(search.file.name)):
        del search.starts[found:]
        # A file with a suffix of its own is in some other language, and no broken script.
        del search.problems[known if os.path.splitext(search.file.name)[1] else len(search.problems) :]
        other_text.find(search, content, outer)
    if len(search.starts) == found and re.search(r"VLLM|--\w+-\w", content.source.text):
        _follow_assignments(search, content.source, outer)


def _follow_assignments(search: Search, source: Traced, outer: FoundStart) -> None:
    try:
        env, image = variables_in(source, search.read), outer.image
    except SpecError as error:
        search.give_up_on(error, source)
        return
    for name, (_, value) in env.items():
        if name.endswith("IMAGE") and ("vllm" in value.text.lower() or "VLLM" in name):
            image = value
            search.read.add(name)
    follow_variables(search, outer._replace(kind="env file", env=env, image=image))


def variables_in(source: Traced, read: set[str]) -> dict[str, Assignment]:
    """Return the file's variables, and add those that it reads itself to `read`."""
    readings = likely_readings(SourceFile(source.file.name, source.text))
    # The dialects differ mostly on JSON, which Compose keeps whole.
    scope = readings.get("compose") or next(iter(readings.values()))
    read.update(scope.read)
    env = {}
    for name, (value, at, _) in scope.entries.items():
        offset = at.file.line_starts[at.line - 1] + at.column - 1
        text = GAP if isinstance(value, SpecError) else _with_gaps(value)
        after = source[offset + len(name) : offset + len(name) + 2 * len(text) + 200]
        env[name] = Assignment(source[offset : offset + len(name)], after.decoded(text or GAP))
    return env


def _with_gaps(text: Text) -> str:
    """Spell the text with a gap for each variable. The text of ${NAME:+text} follows its gap."""
    return "".join(
        piece
        if isinstance(piece, str)
        else GAP + _with_gaps((piece.on or ()) if isinstance(piece, Choice) else ())
        for piece in text
    )
