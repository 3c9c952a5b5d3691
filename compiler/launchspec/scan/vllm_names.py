"""Recognise vLLM's flags and variables, and likely typos of them, across all releases."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

from launchspec.catalog.replacements import REPLACEMENTS
from launchspec.catalog.store import built_in
from launchspec.shell.traced import Traced

_FLAG = re.compile(r"--([A-Za-z][\w-]*)")
# Many other servers have these flags too.
_COMMON = frozenset({"host", "port", "config", "model", "api-key", "seed", "revision", "root-path"})


@cache
def every_name() -> frozenset[str]:
    """Return the flags, JSON keys and variables of all releases, and those dropped before the oldest."""
    tables = ((catalog.spellings, catalog.keys, catalog.variables) for catalog in built_in().catalogs())
    return frozenset(REPLACEMENTS).union(*(table for group in tables for table in group))


@lru_cache(maxsize=4096)
def is_typo(name: str) -> bool:
    """Tell whether no release has the name, but one or two wrong letters would explain it."""
    stem = name.rpartition(".")[2].removeprefix("VLLM_")
    # Launchers number their variables, as in VLLM_PORT_2.
    if name in every_name() or (name.startswith("VLLM_") and (len(stem) < 8 or stem[-1].isdigit())):
        return False
    edits = 1 if len(stem) < 10 else 2
    return any(
        _within_edits(name, other, edits) for other in every_name() if abs(len(other) - len(name)) <= edits
    )


def _within_edits(name: str, other: str, edits: int) -> bool:
    """Tell whether adding, dropping, changing or swapping so many letters turns one name into the other."""
    if name == other or not edits:
        return name == other
    same = next((i for i, (a, b) in enumerate(zip(name, other, strict=False)) if a != b), None)
    if same is None:
        return abs(len(name) - len(other)) <= edits
    name, other = name[same:], other[same:]
    rests = (name[1:], other), (name, other[1:]), (name[1:], other[1:]), (name[1::-1] + name[2:], other)
    return any(_within_edits(left, right, edits - 1) for left, right in rests)


def are_flags(names: Iterable[str], share: float, require_vllm_only_flag: bool = True) -> bool:
    """Tell whether at least this share of the names are flags of vLLM."""
    spelled = [name.partition(".")[0].replace("_", "-") for name in names]
    exact = [name for name in spelled if name in every_name()]
    if len(spelled) - len(exact) > max(1, len(spelled) // 2):
        return False
    recognised = [name for name in spelled if name in exact or is_typo(name)]
    has_vllm_only_flag = any(name not in _COMMON and "-" in name for name in recognised)
    return (
        bool(recognised)
        and len(recognised) >= share * len(spelled)
        and (has_vllm_only_flag or not require_vllm_only_flag)
    )


def look_like_arguments(words: Sequence[Traced], require_vllm_only_flag: bool = True) -> bool:
    """Tell whether the arguments of an unknown program are most likely for vLLM's server."""
    return are_flags(
        (flag[1] for word in words if (flag := _FLAG.match(word.text))), 0.7, require_vllm_only_flag
    )
