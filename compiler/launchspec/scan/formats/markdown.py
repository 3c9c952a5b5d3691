"""Markdown pages with blocks of shell code. Such examples often leave arguments out."""

from __future__ import annotations

import re

from launchspec.scan.command import MENTIONS_START
from launchspec.scan.model import Clues, FoundStart, Search
from launchspec.scan.shell_script import follow_script
from launchspec.scan.yaml_node import YamlNode

_FENCE = re.compile(r"^[ \t]*```", re.MULTILINE)
_BLOCK = re.compile(r"^[ \t]*```[ \t]*(\w*).*\n((?:.*\n)*?)[ \t]*```", re.MULTILINE)


def matches(clues: Clues) -> bool:
    return bool(_FENCE.search(clues.text))


def find(search: Search, content: YamlNode, outer: FoundStart) -> None:
    start = outer._replace(kind="example", partial=True, guessed=True)
    for block in _BLOCK.finditer(content.source.text):
        if block[1] in ("", "bash", "sh", "shell", "console") and MENTIONS_START.search(block[2]):
            follow_script(search, content.source.group(block, 2), start)
