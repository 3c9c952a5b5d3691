"""Whether a name is vLLM's, or a slip of the finger away from one."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

from launchspec.catalog.replacements import REPLACEMENTS
from launchspec.catalog.store import built_in
from launchspec.shell.traced import Traced

_FLAG = re.compile(r"--([A-Za-z][\w-]*)")
# Any server has these.
_COMMON = frozenset({"host", "port", "config", "model", "api-key", "seed", "revision", "root-path"})


@cache
def every_name() -> frozenset[str]:
    """The flags, JSON keys and variables of all releases, and those dropped before the oldest."""
    tables = ((one.spellings, one.keys, one.variables) for one in built_in().catalogs())
    return frozenset(REPLACEMENTS).union(*(table for three in tables for table in three))


@lru_cache(maxsize=4096)
def is_typo(name: str) -> bool:
    """Whether no release has the name, but one or two wrong letters would explain it."""
    own = name.rpartition(".")[2].removeprefix("VLLM_")
    # Launchers number their variables, as in VLLM_PORT_2.
    if name in every_name() or (name.startswith("VLLM_") and (len(own) < 8 or own[-1].isdigit())):
        return False
    slips = 1 if len(own) < 10 else 2
    return any(_within(name, other, slips) for other in every_name() if abs(len(other) - len(name)) <= slips)


def _within(one: str, other: str, slips: int) -> bool:
    """Whether so many letters, each added, dropped, changed or swapped, turn one into the other."""
    if one == other or not slips:
        return one == other
    same = next((i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), None)
    if same is None:
        return abs(len(one) - len(other)) <= slips
    one, other = one[same:], other[same:]
    rests = (one[1:], other), (one, other[1:]), (one[1:], other[1:]), (one[1::-1] + one[2:], other)
    return any(_within(left, right, slips - 1) for left, right in rests)


def are_flags(names: Iterable[str], share: float, require_vllm_only_flag: bool = True) -> bool:
    """Tell whether at least this share of the names are flags of vLLM."""
    spelled = [name.partition(".")[0].replace("_", "-") for name in names]
    exact = [name for name in spelled if name in every_name()]
    if len(spelled) - len(exact) > max(1, len(spelled) // 2):
        return False
    ours = [name for name in spelled if name in exact or is_typo(name)]
    particular = any(name not in _COMMON and "-" in name for name in ours)
    return bool(ours) and len(ours) >= share * len(spelled) and (particular or not require_vllm_only_flag)


def look_like_arguments(words: Sequence[Traced], require_vllm_only_flag: bool = True) -> bool:
    """Whether words for an unknown program are most likely for vLLM's server."""
    return are_flags(
        (flag[1] for word in words if (flag := _FLAG.match(word.text))), 0.7, require_vllm_only_flag
    )
