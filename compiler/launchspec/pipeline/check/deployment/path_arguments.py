"""Find the files and folders that a launch's flags name, and that vLLM opens at start."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from launchspec.base.problems import Position
from launchspec.base.value_text import as_mapping
from launchspec.pipeline.check.deployment.default_values import as_list
from launchspec.pipeline.resolve.launch.serve_flags import ServeFlags

_FILES = (
    "chat-template", "tool-parser-plugin", "reasoning-parser-plugin", "config", "log-config-file",
    "ssl-keyfile", "ssl-certfile", "ssl-ca-certs", "mm-encoder-fp8-scale-path",
)  # fmt: skip
# These also accept a name, such as that of a repository on the hub.
_FOLDERS = "model", "tokenizer", "hf-config-path", "generation-config", "spec-model"
ADAPTER_FLAGS = "lora-modules", "default-mm-loras"
FLAGS = frozenset({*_FILES, *_FOLDERS, *ADAPTER_FLAGS, "speculative-config"})
_IS_BUILT_IN = re.compile(r"template_\w+\.jinja").fullmatch


class NamedPath(NamedTuple):
    """A path, as it is written in a flag."""

    flag: str
    path: str
    at: Position

    @property
    def is_local(self) -> bool:
        """True if it cannot be the name of a repository on the hub."""
        return self.flag in _FILES or self.path.startswith(("/", "./", "../"))


def is_inline_template(text: str) -> bool:
    """Check that vLLM takes this `chat-template` for the template itself, and not for a path."""
    return any(character in text for character in "{}\n")


def named_paths(serve: ServeFlags) -> Iterator[NamedPath]:
    """Yield the paths that are known before the start."""
    for flag, value in serve.items():
        for path in _paths(flag, value.data) if flag in FLAGS else ():
            if isinstance(path, str) and path not in ("", "None"):
                yield NamedPath(flag, path, value.at)


def _paths(flag: str, data: Any) -> list[Any]:
    match flag:
        case "speculative-config":
            return [as_mapping(data).get("model")]
        case "default-mm-loras":
            return list(as_mapping(data).values())
        case "lora-modules":
            return list(map(_adapter_path, as_list(data)))
        case "chat-template" if isinstance(data, str) and (is_inline_template(data) or _IS_BUILT_IN(data)):
            return []
    return [data]


def _adapter_path(item: Any) -> Any:
    if isinstance(item, str) and "=" in item and "," not in item:
        return item.partition("=")[2]
    return as_mapping(item).get("path")
