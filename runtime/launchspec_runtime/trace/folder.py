"""Lock and inspect a capture's output folder, and protect other files in it."""

from __future__ import annotations

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from launchspec_runtime.trace.journal import FOLDER, Journal
from launchspec_runtime.trace.model import CaptureError

REPORT, ROUTES, STEPS, RECORDS = "report.json", "routes.npz", "steps.npz", "records.pt"
OUTPUTS = (REPORT, ROUTES, STEPS, RECORDS, "report.html")
ANOTHER_FOLDER = "choose another folder with -o, or pass --restart to replace it"


@contextmanager
def locked(out: Path) -> Iterator[None]:
    """Hold a POSIX lock on the folder. An engine that outlives a killed capture does not inherit it."""
    out.mkdir(parents=True, exist_ok=True)
    lock = out / ".launchspec-capture.lock"
    with lock.open("w") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise CaptureError(f"another capture is writing to {out}") from None
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)


def finished_report(out: Path) -> dict[str, Any] | None:
    """Return the report of an earlier capture into this folder, if there is one."""
    try:
        report = json.loads((out / REPORT).read_bytes())
        return dict(report) if "inputs_sha256" in report["capture_contract"] else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def remove_outputs(out: Path) -> None:
    """Remove an earlier capture. Keep an HTML page that `trace report` did not write."""
    for path in (out / name for name in OUTPUTS):
        if path.suffix != ".html" or (path.is_file() and b'content="launchspec trace' in path.read_bytes()):
            path.unlink(missing_ok=True)


def refuse_foreign_files(out: Path) -> None:
    if Journal(out).header() or finished_report(out):
        return
    taken = [name for name in OUTPUTS if (out / name).exists()]
    if (out / FOLDER).exists() and set(os.listdir(out / FOLDER)) - {".header.json.tmp"}:
        taken.append(FOLDER)
    if taken:
        raise CaptureError(
            f"{out / taken[0]} is in the way, and is not part of a capture", "choose another folder with -o"
        )
