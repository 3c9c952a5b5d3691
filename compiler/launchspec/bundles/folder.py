"""Read an unpacked bundle. Links are never followed, and pipes and devices never opened."""

from __future__ import annotations

import os
import stat
from pathlib import Path

from launchspec.bundles._cache import check_size, is_cached
from launchspec.bundles.contents import MANIFEST, SUMS, Budget, File, Files


def top_of(folder: str) -> str | None:
    """The bundle that is this folder, or that is all it holds, as after `tar -x -C`."""
    names = os.listdir(folder)
    if MANIFEST in names or SUMS in names:
        return folder
    inner = os.path.join(folder, names[0]) if len(names) == 1 else None
    return inner if inner and os.path.isfile(os.path.join(inner, MANIFEST)) else None


def read_folder(top: str) -> tuple[Files, list[str]]:
    """The folder's regular files, and the paths of whatever is neither a file nor a folder."""
    budget = Budget(top)
    files: Files = {}
    irregular, cache_bytes = [], 0
    prefixes = [""]
    while prefixes:
        prefix = prefixes.pop()
        for name in os.listdir(os.path.join(top, prefix)):
            path = prefix + name
            status = os.lstat(os.path.join(top, path))
            regular = stat.S_ISREG(status.st_mode)
            budget.spend(path, status.st_size if regular and not is_cached(path) else 0)
            if regular and is_cached(path):
                check_size(top, cache_bytes := cache_bytes + status.st_size)
                files[path] = File.on_disk(Path(top, path))
            elif regular:
                files[path] = File(Path(top, path).read_bytes(), bool(status.st_mode & 0o100))
            elif stat.S_ISDIR(status.st_mode):
                prefixes.append(f"{path}/")
            else:
                irregular.append(path)
    return files, irregular
