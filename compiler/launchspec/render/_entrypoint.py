"""What the arguments of a container follow."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping

from launchspec._rules import Rule
from launchspec.load.parts import Parts
from launchspec.resolve._launch.model import Late, Value
from launchspec.resolve._launch.text import split_parts, to_parts

# The image that vLLM's Dockerfile builds as vllm-openai-nonroot. Its entrypoint gives the user a home.
_IS_NONROOT = re.compile(r"vllm.openai[^/]*non-?root[^/]*$").search
_NONROOT_ENTRYPOINT = "/usr/local/bin/vllm-nonroot-entrypoint.sh"


def has_own_entrypoint(container: Mapping[str, Value]) -> bool:
    """Whether the image has to start through its own entrypoint, which then runs `vllm serve`."""
    return "image" in container and _IS_NONROOT(container["image"].text) is not None


def entrypoint_words(container: Mapping[str, Value]) -> list[Parts]:
    if "entrypoint" in container:
        return command_words(container["entrypoint"])
    return [(_NONROOT_ENTRYPOINT,)] if has_own_entrypoint(container) else [("vllm",), ("serve",)]


def command_words(value: Value) -> list[Parts]:
    """The words of an entrypoint or a command. Compose splits text as a shell would."""
    if isinstance(value.data, list):
        return list(map(to_parts, value.data))
    if isinstance(value.data, Late) and not re.search(r"""["'\\]""", value.text):
        return split_parts(value.parts)
    try:
        if not isinstance(value.data, Late):
            return list(map(to_parts, shlex.split(value.text)))
    except ValueError:
        pass
    raise Rule.BAD_CONTAINER.error(
        "this command cannot be split into words", value.at, hint="write it as a list, a word each"
    )
