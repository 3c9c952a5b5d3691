"""Read the arguments of `vllm serve` before vLLM is imported, which takes ten seconds.

vLLM's parser accepts more spellings than this does, so use the results only where a wrong one costs time.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from itertools import pairwise

_LONG_NAMES = {
    "tp": "tensor-parallel-size",
    "pp": "pipeline-parallel-size",
    "pcp": "prefill-context-parallel-size",
    "dp": "data-parallel-size",
    "dpl": "data-parallel-size-local",
    "dpn": "data-parallel-rank",
    "dpb": "data-parallel-backend",
    "n": "nnodes",
    "r": "node-rank",
}


class Arguments(dict[str, str]):
    """Values by the flag's long name. A flag without a value has an empty one."""

    def number(self, name: str, default: int = 1) -> int:
        return int(self[name]) if self.get(name, "").isdecimal() else default


def read(command: Sequence[str]) -> Arguments:
    """Read a server's command line, and the file that its --config names."""
    given = Arguments()
    for word, following in pairwise([*command, "-"]):
        value = "" if following.startswith("-") else following
        if word.startswith("-"):
            name, equals, attached = word.lstrip("-").partition("=")
            given[_LONG_NAMES.get(name, name.replace("_", "-"))] = attached if equals else value
        elif word == "serve" and value and "model" not in given:
            given["model"] = value
    return Arguments(_from_file(given["config"]) | given) if "config" in given else given


def _from_file(path: str) -> dict[str, str]:
    import yaml

    # vLLM reports a file that cannot be read.
    with contextlib.suppress(AttributeError, OSError, yaml.YAMLError), open(path, "rb") as file:
        values = yaml.safe_load(file).items()
        return {name.replace("_", "-"): str(value) for name, value in values if value is not False}
    return {}
