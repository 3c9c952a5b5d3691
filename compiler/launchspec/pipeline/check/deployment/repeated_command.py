"""Rule repeated-command: the command repeats `vllm serve`, or has several arguments in one word."""

from __future__ import annotations

import re
from collections.abc import Iterator

from launchspec.base.late_text import literal_text
from launchspec.base.problems import Problem
from launchspec.base.rules import Rule
from launchspec.base.value_text import as_text
from launchspec.pipeline.check.deployment.default_values import DefaultValues, as_list
from launchspec.pipeline.check.deployment.volumes import has_official_image
from launchspec.pipeline.resolve.launch.model import Value

FLAGS = frozenset({"model"})
KEYS = frozenset({"image", "entrypoint", "command"})
_PROGRAM = re.compile(r"((\S*/)?vllm serve|(\S*/)?python[\d.]* -m vllm\S*|serve)(?= |$)")
_FLAG_AND_VALUE = re.compile(r"(--[\w.-]+)\s+(\S.*)", re.DOTALL)


def check_arguments(start: DefaultValues) -> Iterator[Problem]:
    model = start.serve.get("model")
    if model and re.search(r"^vllm serve\b|\s--\w", literal_text(model.parts) or ""):
        message = "model is a whole command line in one argument"
        hint = "give the model alone, and each flag as a key of serve"
        yield Rule.REPEATED_COMMAND.problem(message, model.at, hint=hint)
    if not (command := start.container.get("command")):
        return
    entrypoint = _words(start.container.get("entrypoint"))
    words = _words(command)
    if "entrypoint" in start.container:
        is_serving = re.fullmatch(r"(\S*/)?vllm serve", " ".join(entrypoint[:2])) is not None
    else:
        is_serving = has_official_image(start.container)
    program = _PROGRAM.match(" ".join(words[:3]))
    if is_serving and program:
        yield Rule.REPEATED_COMMAND.problem(
            f'the command begins with "{program[1]}", but the entrypoint is already "vllm serve"',
            command.at,
            hint="leave only the model and the flags, best under serve",
        )
    if is_serving or [*entrypoint, *words][:2] == ["vllm", "serve"]:
        for match in filter(None, map(_FLAG_AND_VALUE.fullmatch, words)):
            yield Rule.REPEATED_COMMAND.problem(
                f"{match[1]} and its value are one item of the command, so vLLM does not recognise the flag",
                command.at,
                hint=f"make them two items, or write {match[1]}=VALUE",
            )


def _words(value: Value | None) -> list[str]:
    """Return a list's items. A string is split roughly, which is enough: no word has a flag and its value."""
    if value and not isinstance(value.data, list):
        return value.text.split()
    return [as_text(item) for item in as_list(value and value.data)]
