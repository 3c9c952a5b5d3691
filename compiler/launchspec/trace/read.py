"""Open a trace of any known format."""

from pathlib import Path

from launchspec.base.rules import Rule
from launchspec.trace.model import MAX_CELLS, MAX_EXPERTS, Trace
from launchspec.trace.read_csv import read_csv
from launchspec.trace.read_npz import read_npz
from launchspec.trace.read_report import read_report, report_beside, routes_of
from launchspec_runtime.trace.folder import JOURNAL, REPORT


def read_trace(path: Path, experts: int | None = None) -> Trace:
    """Read the trace in a capture's folder, its report, an NPZ of routes or an engine's CSV.

    `experts` is the expert count of an NPZ that does not state one.
    """
    try:
        trace = _read(path, experts)
    except OSError as error:
        raise Rule.UNREADABLE_FILE.error(f"cannot read {error.filename or path}: {error.strerror}") from None
    if experts not in (None, trace.experts):
        raise Rule.BAD_ROUTES.error(
            f"{path} has {trace.experts} experts, not {experts}", hint="leave out --experts"
        )
    if trace.experts > MAX_EXPERTS or len(trace.layers) * trace.experts > MAX_CELLS:
        raise Rule.BAD_ROUTES.error(
            f"{path} has {len(trace.layers)} layers of {trace.experts} experts, which is too many",
            hint=f"the limits are {MAX_EXPERTS} in a layer and {MAX_CELLS} in all",
        )
    return trace


def _read(path: Path, experts: int | None) -> Trace:
    name = path.resolve().name
    if path.is_dir():
        if (path / REPORT).exists():
            path /= REPORT
        elif (path / JOURNAL).is_dir():
            raise Rule.BAD_ROUTES.error(
                f"the capture in {path} is unfinished", hint="run it again, and it resumes"
            )
        else:
            raise Rule.BAD_ROUTES.error(
                f"{path} has no {REPORT}", hint="give a capture's folder, or the trace's file"
            )
    if path.exists() and not path.is_file():
        raise Rule.UNREADABLE_FILE.error(f"cannot read {path}: it is not a regular file")
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(b"PK"):
        beside = report_beside(path)
        return read_npz(path, read_report(beside) if beside else {}, name, experts)
    if start.startswith(b"\x80"):
        raise Rule.BAD_ROUTES.error(f"{path} looks like a pickle, and launchspec never unpickles")
    if path.suffix.lower() == ".json" or start.lstrip().startswith(b"{"):
        report = read_report(path)
        routes = routes_of(report, path)
        if not routes.is_file():
            raise Rule.BAD_ROUTES.error(f"{routes}, which holds the routes of {path.name}, is missing")
        return read_npz(routes, report, name, experts)
    return read_csv(path)
