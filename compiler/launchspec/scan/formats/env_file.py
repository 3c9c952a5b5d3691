"""Variables and arguments with no command in sight, as in an `.env` file. A launcher passes them on."""

from __future__ import annotations

import re
from collections.abc import Iterable

from launchspec.base.problems import SourceFile, SpecError
from launchspec.scan.model import Assignment, FoundStart, Search
from launchspec.scan.vllm_names import every_name, is_typo, look_like_arguments
from launchspec.scan.yaml_node import YamlNode
from launchspec.shell.env_file import likely_readings
from launchspec.shell.scope import Choice, Text
from launchspec.shell.traced import GAP, Traced

# How a launcher splits them is not known, so JSON stays whole, with or without quotes around it.
_ARGUMENT = re.compile(
    r"""(?:[^\s'"{\[]|'[^']*'|"[^"]*"|[{\[].{0,20000}?[}\]](?=\s+-|\s*$)|\S)+""", re.DOTALL
)
_OF_ANOTHER_PROGRAM = re.compile(r"docker|podman|sglang|bench|client|router|proxy|eval|train", re.IGNORECASE)


def arguments_in(value: Traced) -> list[Traced]:
    """The words of a variable that holds arguments."""
    quoted = re.compile(r"""^(--[\w.-]+=)?(['"])(.*)\2$""", re.DOTALL)
    return [
        word.group(found, 1) + word.group(found, 3) if (found := quoted.match(word.text)) else word
        for word in value.find_all(_ARGUMENT)
    ]


def arguments_among(items: Iterable[Traced]) -> list[Traced]:
    """The words of a list that may be joined into a line, so that one item may hold a flag and its value."""
    return [word for item in items for word in (arguments_in(item) if item.text.startswith("-") else [item])]


def follow_variables(search: Search, start: FoundStart) -> None:
    """Add a start where the variables are vLLM's, or hold its arguments."""
    ours = [one.name for name, one in start.env.items() if name.startswith("VLLM_")]
    ours = [name for name in ours if name.text in every_name() or is_typo(name.text)]
    lists = {}
    for name, (written, value) in start.env.items():
        words = arguments_in(value) if value.text.lstrip(f" {GAP}").startswith("-") else []
        if not _OF_ANOTHER_PROGRAM.search(name) and look_like_arguments(words, "VLLM" not in name):
            search.read.add(name)
            lists[written] = words
    start = start._replace(partial=True, guessed=True, container={})
    for written, words in lists.items() or [(name, []) for name in ours[:1]]:
        search.starts.append(start._replace(at=written.at, words=words))
        start = start._replace(env={})


def follow_listed(search: Search, mapping: YamlNode, start: FoundStart) -> None:
    """Add a start for each key of an unknown chart or tool that lists vLLM's flags, such as extraArgs."""
    for key, node in mapping.entries().items():
        if not key.lower().endswith(("args", "flags", "arguments")) or _OF_ANOTHER_PROGRAM.search(key):
            continue
        words = arguments_among(node.words() if node.items() else [node.text])
        is_known = words and any(
            one.start == words[0].start for other in search.starts for one in other.words
        )
        if not is_known and words and words[0].text.startswith("-") and look_like_arguments(words):
            search.starts.append(start._replace(at=node.key.at, words=words, partial=True, guessed=True))


def follow_env_file(search: Search, source: Traced, outer: FoundStart) -> None:
    file = SourceFile(source.file.name, source.text)
    try:
        readings = likely_readings(file)
    except SpecError as error:
        search.give_up_on(error, source)
        return
    # Where the dialects differ, it is mostly on JSON, which Compose keeps whole.
    scope = readings.get("compose") or next(iter(readings.values()))
    search.read.update(scope.read)
    starts = [line.start() for line in re.finditer("^", source.text, re.MULTILINE)]
    env, image = {}, outer.image
    for name, (value, at, _) in scope.entries.items():
        offset = starts[at.line - 1] + at.column - 1
        text = GAP if isinstance(value, SpecError) else _with_gaps(value)
        after = source[offset + len(name) : offset + len(name) + 2 * len(text) + 200]
        env[name] = Assignment(source[offset : offset + len(name)], after.decoded(text or GAP))
        if name.endswith("IMAGE") and ("vllm" in text.lower() or "VLLM" in name):
            image = env[name].value
            search.read.add(name)
    follow_variables(search, outer._replace(kind="env file", env=env, image=image))


def _with_gaps(text: Text) -> str:
    return "".join(
        piece
        if isinstance(piece, str)
        else f"{GAP}{_with_gaps(piece.on or ())}"
        if isinstance(piece, Choice)
        else GAP
        for piece in text
    )
