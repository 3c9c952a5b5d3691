"""The command and the environment with which a launch starts on this machine."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import launchspec_runtime
from launchspec._rules import Rule
from launchspec.load.parts import Parts, text_by_default
from launchspec.resolve._launch.evaluate import evaluate
from launchspec.resolve._launch.model import ROOT, Launch, Value
from launchspec.resolve._launch.tables import TABLE_VARIABLES
from launchspec_runtime import _cache_layout as layout

# Where and to whom it listens, and the guard that would stop it at the first late compile. None of these
# reaches a kernel or a cache key.
_LEFT_OUT = ("host", "port", "uds", "api-key", "ssl-", "enable-ssl-", "root-path", "jit-monitor-mode")


class Process(NamedTuple):
    arguments: list[str]  # after `vllm serve`
    env: dict[str, str]


def process_of(launch: Launch, given: Mapping[str, str], root: Path, cache: Path) -> Process:
    """`given` holds switches and start-time variables. `cache` takes the place of every cache folder."""
    switches = {name: text for name, text in given.items() if name in launch.switches}
    variables = {**os.environ, **given, ROOT: str(root)}
    values = evaluate(launch, switches, variables)
    serve = [value for key, value in values.serve.items() if not key.startswith(_LEFT_OUT)]
    env = {name: text for name, text in variables.items() if name not in TABLE_VARIABLES}
    env |= {name: _text(value.parts, value) for name, value in values.env.items()}
    env |= {layout.VARIABLE: str(cache)} | {name: f"{cache}/{part}" for name, part in layout.PARTS.items()}
    for name in layout.START_VARIABLE, "LAUNCHSPEC_STRICT":
        env.pop(name, None)
    if launch.cache and launch.cache.bytecode:
        env["PYTHONPYCACHEPREFIX"] = f"{cache}/{layout.BYTECODE}"
    site = Path(launchspec_runtime.__file__).parent / "_site"
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(site), env.get("PYTHONPATH")]))
    env["PYTHONUNBUFFERED"] = "1"
    return Process([_text(word, value) for value in serve for word in value.words], env)


def _text(parts: Parts, value: Value) -> str:
    for part in parts:
        if not isinstance(part, str) and part.default is None:
            message, hint = f"{part.name} is not set, and this value reads it", f"add --set {part.name}=VALUE"
            raise Rule.USAGE.error(message, value.at, hint=hint)
    return text_by_default(parts)
