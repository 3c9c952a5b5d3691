"""Variables with no command in sight: those of an `.env` file, or of a container with its own launcher."""

from __future__ import annotations

import re

from launchspec.diagnostics import SourceFile, SpecError
from launchspec.importing._finders.names import every_name, is_slip, look_like_arguments
from launchspec.importing._finders.start import Assignment, Search, Start
from launchspec.importing._finders.traced import GAP, Traced
from launchspec.load._envfile.scope import Choice, Text
from launchspec.load._envfile.variables import likely_readings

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


def follow_variables(search: Search, start: Start) -> None:
    """Add a start where the variables are vLLM's, or hold its arguments."""
    ours = [one.name for name, one in start.env.items() if name.startswith("VLLM_")]
    ours = [name for name in ours if name.text in every_name() or is_slip(name.text)]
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


def follow_env_file(search: Search, source: Traced, outer: Start) -> None:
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
