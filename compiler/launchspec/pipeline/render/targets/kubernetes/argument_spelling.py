"""The ways to write the same arguments, by which a manifest can match one that a cluster runs already."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from launchspec.base.late_text import Parts, join_parts
from launchspec.pipeline.resolve.launch.model import Value
from launchspec.pipeline.resolve.layers.reader import serve_path

# In the option container, it stands for the arguments.
ARGUMENTS = "$(SERVE_ARGS)"
# The kubelet leaves a $ alone, unless $ or ( follows it.
_ESCAPED = re.compile(r"\$\$(?=([$(]?))")


def spelt(serve: Mapping[str, Value], spelling: Sequence[str]) -> Iterator[tuple[str, Sequence[Parts]]]:
    """Each key with its words. The flags that `spelling` lists come first, after a model that has none."""
    listed = {serve_path(one.rstrip("="))[0]: one for one in spelling if one.startswith("-")}
    first = () if "model" in listed else ("model",)
    for key in dict.fromkeys((*first, *listed, *serve)):
        if key not in serve:
            continue
        words, own = serve[key].words, listed.get(key, "")
        if key == "model" and (own or "model-flag" in spelling):
            words = ("--model",), *words
        if own and words[:1] == ((f"--{key}",),):
            words = (own.rstrip("="),), *words[1:]
        if len(words) == 2 and (own.endswith("=") if own else "equals" in spelling):
            words = (join_parts((*words[0], "=", *words[1])),)
        yield key, words


def with_bare_dollars(text: str) -> str:
    return _ESCAPED.sub(lambda found: "$$" if found[1] else "$", text)


def in_shell(text: str) -> str:
    """Literal text as one word, in the quotes that people write."""
    return shlex.quote(text).replace("$", "$$")


def places_arguments(container: Mapping[str, Any]) -> bool:
    return any(ARGUMENTS in str(word) for key in ("command", "args") for word in container.get(key) or ())


def with_arguments(container: Mapping[str, Any], words: Sequence[str], script: str) -> dict[str, Any]:
    """Its `command` and `args`, with `words` for an item that is `ARGUMENTS`, and `script` within one."""
    return {
        key: [
            new
            for word in container[key]
            for new in (words if word == ARGUMENTS else [word.replace(ARGUMENTS, script)])
        ]
        for key in ("command", "args")
        if container.get(key)
    }
