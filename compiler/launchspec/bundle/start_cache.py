"""The start cache of a bundle. Its files may be large, so they are never held in memory."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable
from pathlib import Path

from launchspec.base.problems import Report
from launchspec.base.rules import Rule
from launchspec.bundle.contents import MAX_ENTRIES, File, Files, is_safe, printable
from launchspec.pipeline.resolve.launch.model import Launch
from launchspec.pipeline.resolve.sections.cache import START_FOLDER, start_path

FOLDER = START_FOLDER
MAX_CACHE_BYTES = 16 * 2**30


def is_cached(path: str) -> bool:
    return path.startswith(f"{FOLDER}/")


def check_size(bundle: str, size: int) -> None:
    if size > MAX_CACHE_BYTES:
        raise Rule.PAST_LIMIT.error(f"{bundle} has more than {MAX_CACHE_BYTES >> 30} GiB of cache")


def cache_files(folder: str) -> Files:
    """The files of a folder, by their paths in the bundle."""
    if not os.path.isdir(folder):
        raise Rule.UNREADABLE_FILE.error(
            f"{folder} is no folder", hint="--cache names the folder of a start cache"
        )
    paths, folded, size = {}, set(), 0
    for top, folders, names in os.walk(folder, onerror=_raise):
        for path in (Path(top, name) for name in (*folders, *names)):
            name, status = f"{FOLDER}/{path.relative_to(folder).as_posix()}", path.lstat()
            is_plain = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
            if not (is_plain and is_safe(name) and name.isprintable()) or name.casefold() in folded:
                hint = "it takes plain files whose names differ in more than case, and no links"
                raise Rule.BAD_BUNDLE.error(f"a bundle cannot hold {printable(str(path))}", hint=hint)
            folded.add(name.casefold())
            check_size(folder, size := size + status.st_size)
            if len(folded) > MAX_ENTRIES:
                raise Rule.PAST_LIMIT.error(f"{folder} has more than {MAX_ENTRIES:,} files and folders")
            if stat.S_ISREG(status.st_mode):
                paths[name] = path
    if not paths:
        raise Rule.BAD_BUNDLE.error(f"{folder} holds no file", hint="fill it, or leave --cache out")
    return {name: File.on_disk(path) for name, path in paths.items()}


def start_caches(launches: Iterable[Launch], out: str, given: Files, warnings: Report) -> Files:
    """The start caches that the launches name and `given` lacks, from the output folder."""
    found: Files = {}
    for launch in launches:
        if (
            not (launch.cache and launch.cache.start)
            or (name := start_path(launch.cache.start)) in given | found
        ):
            continue
        if (path := Path(out, name)).is_file():
            check_size(str(path), path.stat().st_size)
            found[name] = File.on_disk(path)
        elif str(Rule.NO_START_CACHE) not in launch.allow:
            hint = f"make it with: launchspec record {launch.name} --start-cache"
            message = f"the start cache {path} is missing, so the bundle goes without it"
            warnings.add(Rule.NO_START_CACHE.problem(message, launch.cache.at, hint=hint), launch)
    return found


def _raise(error: OSError) -> None:
    raise error
