"""Find how much memory the page cache can take on this host, within this process's cgroup."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

# For cgroup v2 and v1: the folder under the mount, the files with limits, and the counter of memory that
# cannot be reclaimed.
_VERSIONS = {
    "": (("memory.max", "memory.high"), ("anon", "shmem")),
    "memory": (("memory.limit_in_bytes",), ("total_rss", "total_shmem")),
}


def spare_bytes(root: Path = Path("/")) -> int:
    available = _counters(root / "proc/meminfo")["MemAvailable:"] * 1024
    return min([available, *_room_in_cgroups(root)])


def _room_in_cgroups(root: Path) -> Iterator[int]:
    """Yield the room under each limit of this process's cgroup and of those above it."""
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        for controller in _VERSIONS.keys() & controllers.split(","):
            limits, counters = _VERSIONS[controller]
            # A container may see its own cgroup at the top of the mount, under the host's name for it.
            own = Path(path.lstrip("/"))
            for folder in (root / "sys/fs/cgroup" / controller / part for part in (own, *own.parents)):
                for name in limits:
                    with contextlib.suppress(OSError, ValueError):  # no such folder, or the limit is "max"
                        used = _counters(folder / "memory.stat")
                        yield int((folder / name).read_text()) - sum(used.get(one, 0) for one in counters)


def _counters(path: Path) -> dict[str, int]:
    return {words[0]: int(words[1]) for words in map(str.split, path.read_text().splitlines())}
