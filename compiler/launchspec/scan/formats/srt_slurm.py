"""Recipes of srt-slurm: a start for each role in `backend.vllm_config`, whose flags Dynamo reads first."""

from __future__ import annotations

from launchspec.scan.formats.serve_config import with_flags
from launchspec.scan.model import Clues, FoundStart, Search
from launchspec.scan.yaml_node import YamlNode


def matches(clues: Clues) -> bool:
    return "vllm_config" in clues.document.source.text and any(
        path[-2:] == ("backend", "vllm_config") for path, _ in clues.document.walk()
    )


def find(search: Search, content: YamlNode, outer: FoundStart) -> None:
    for path, node in content.walk():
        image = node.get("model", "container") or content.get("base", "model", "container")
        # A sweep gives each key a list, with a value for each run.
        is_sweep = any(key.startswith("zip_") for key in path)
        start = outer._replace(
            kind="recipe", image=image.text if image else None, wrapped=True, guessed=is_sweep
        )
        for role, flags in node.get("backend", "vllm_config").entries().items():
            env = node.get("backend", f"{role}_environment").variables()
            search.starts.append(with_flags(flags, start._replace(at=flags.key.at, env=env)))
