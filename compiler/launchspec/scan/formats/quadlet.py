"""Podman's Quadlet units, whose [Container] section describes a `podman run`."""

from __future__ import annotations

import re

from launchspec.catalog.images import may_serve
from launchspec.scan.command import follow_container
from launchspec.scan.formats import systemd
from launchspec.scan.loose_arguments import follow_variables
from launchspec.scan.model import Clues, FoundStart, Search
from launchspec.scan.templates import with_continued_lines
from launchspec.scan.yaml_node import YamlNode
from launchspec.shell.traced import Assignment

_SECTION = re.compile(r"^\[Container\]", re.MULTILINE)


def matches(clues: Clues) -> bool:
    return clues.name.endswith(".container") or bool(_SECTION.search(clues.text))


def find(search: Search, content: YamlNode, outer: FoundStart) -> None:
    unit = systemd.read_unit(with_continued_lines(content.source))
    entrypoint, command, env = (
        [word for line in unit.values(key, "Container") for word in systemd.unit_words(line)]
        for key in ("Entrypoint", "Exec", "Environment")
    )
    variables = {
        name.text: Assignment(name, value) for name, value in (w.partition("=") for w in env) if value
    }
    # systemd fills in the command from [Service]'s variables, and not from the container's.
    value_of = systemd.variable_reader(search, unit, systemd.variables_of(search, unit))
    command = [new for word in command for new in systemd.expand_word(word, value_of)]
    for image in unit.values("Image", "Container")[-1:]:
        start = outer._replace(kind="Quadlet unit", at=(command or [image])[0].at, image=image, env=variables)
        # PodmanArgs may replace the entrypoint.
        is_replaced = any("--entrypoint" in line.text for line in unit.values("PodmanArgs", "Container"))
        start = start._replace(partial=True, guessed=True) if is_replaced else start
        if not follow_container(search, entrypoint or None, command, start) and may_serve(image.text):
            follow_variables(search, start)
