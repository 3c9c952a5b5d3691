"""Apply the `spelling` option, which lets a manifest's arguments match those that a cluster runs."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from launchspec.base.late_text import Parts, join_parts
from launchspec.pipeline.resolve.launch.model import Value
from launchspec.pipeline.resolve.layers.reader import serve_path

# The placeholder for the arguments, in the option `container`.
ARGUMENTS = "$(SERVE_ARGS)"
# The kubelet leaves a $ alone, unless $ or ( follows it.
_ESCAPED = re.compile(r"\$\$(?=([$(]?))")


def respell(serve: Mapping[str, Value], spelling: Sequence[str]) -> Iterator[tuple[str, Sequence[Parts]]]:
    """Yield each key with its words. The flags that `spelling` lists come first, after a positional model."""
    listed = {serve_path(entry.rstrip("="))[0]: entry for entry in spelling if entry.startswith("-")}
    first = () if "model" in listed else ("model",)
    for key in dict.fromkeys((*first, *listed, *serve)):
        if key not in serve:
            continue
        words, written = serve[key].words, listed.get(key, "")
        if key == "model" and (written or "model-flag" in spelling):
            words = ("--model",), *words
        if written and words[:1] == ((f"--{key}",),):
            words = (written.rstrip("="),), *words[1:]
        if len(words) == 2 and (written.endswith("=") if written else "equals" in spelling):
            words = (join_parts((*words[0], "=", *words[1])),)
        yield key, words


def with_bare_dollars(text: str) -> str:
    return _ESCAPED.sub(lambda found: "$$" if found[1] else "$", text)


def shell_quote(text: str) -> str:
    """Quote literal text as one shell word, in the style that people write by hand."""
    return shlex.quote(text).replace("$", "$$")


def has_placeholder(container: Mapping[str, Any]) -> bool:
    return any(ARGUMENTS in str(word) for key in ("command", "args") for word in container.get(key) or ())


def fill_placeholder(container: Mapping[str, Any], words: Sequence[str], script: str) -> dict[str, Any]:
    """Replace `ARGUMENTS` in `command` and `args`: a whole item with `words`, part of one with `script`."""
    return {
        key: [
            new
            for word in container[key]
            for new in (words if word == ARGUMENTS else [word.replace(ARGUMENTS, script)])
        ]
        for key in ("command", "args")
        if container.get(key)
    }
