"""Capture a trace: the runtime records the routes, and the analysis adds their statistics."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from launchspec.base.child_process import masked_child_output
from launchspec.base.encoding import open_text
from launchspec.base.extras import require_extra
from launchspec.base.files import replace_file
from launchspec.base.merge_conflicts import refuse_conflicts
from launchspec.base.problems import suggest
from launchspec.base.rules import Rule
from launchspec.pipeline.resolve.kinds.trace_fixture import read_fixture
from launchspec_runtime.trace.capture import CaptureJob, capture
from launchspec_runtime.trace.folder import REPORT
from launchspec_runtime.trace.model import CaptureError, RouteSource
from launchspec_runtime.trace.source_server import ServerSource
from launchspec_runtime.trace.source_transformers import TransformersSource
from launchspec_runtime.trace.source_vllm import VllmSource
from launchspec_runtime.trace.table import TraceTable, read_table

if TYPE_CHECKING:
    from launchspec.trace.model import Trace
    from launchspec.trace.statistics import Load

MAX_FIXTURE_BYTES = 2 << 30


def capture_trace(
    name: str | None,
    specs: str,
    out: str,
    *,
    folder: Path | None = None,
    source: str | None = None,
    url: str = "",
    model: str | None = None,
    fixture: Path | None = None,
    keep_text: bool = False,
    ignore_pins: bool = False,
    restart: bool = False,
) -> tuple[Path, Trace, dict[str, Load], dict[str, Any]]:
    """Run the prompts of a table under `out`. Return the folder, the trace, its loads and its report."""
    try:
        path = _table_path(name, Path(out))
        refuse_conflicts(path)
        table = _with_options(read_table(path, bool(fixture)), source, url, model, ignore_pins)
        prompts, digest = table.suite, None
        if file := fixture or (table.fixture and Path(specs, table.fixture)):
            rows, digest = _load_fixture(file)
            prompts = table.fixture_prompts(rows)
        job = CaptureJob(table, prompts, folder or Path("traces", table.name), digest, keep_text, restart)
        # vLLM and its children log to stdout, which is reserved for the result.
        with (
            _launch_environment(path.resolve().parent.parent),
            masked_child_output(),
            contextlib.redirect_stdout(sys.stderr),
        ):
            capture(job, lambda table: _open_source(table, url))
    except CaptureError as error:
        raise Rule.WORKLOAD_FAILED.error(str(error), hint=error.hint) from None

    # These need numpy, which _with_options has checked for.
    from launchspec.trace.read import read_trace
    from launchspec.trace.statistics import count_by_label, full_report

    trace = read_trace(job.out)
    loads = count_by_label(trace)
    report = full_report(trace, loads)
    replace_file(job.out / REPORT, json.dumps(report, indent=2, sort_keys=True).encode() + b"\n")
    return job.out, trace, loads, report


def _table_path(name: str | None, out: Path) -> Path:
    tables = {path.stem: path for path in sorted((out / "trace").glob("*.json"))}
    if name in tables:
        return tables[name]
    if name and name.endswith(".json"):
        return Path(name)
    if not name and len(tables) == 1:
        return next(iter(tables.values()))
    hint = suggest(name or "", tables, "write a `kind: trace` spec, and run `launchspec generate`")
    if name or not tables:
        raise Rule.UNKNOWN_NAME.error(
            f"{out / 'trace'} has no trace table{f' named {name}' if name else ''}", hint=hint
        )
    raise Rule.USAGE.error("name the trace to capture", hint=hint)


def _with_options(
    table: TraceTable, source: str | None, url: str, model: str | None, ignore_pins: bool
) -> TraceTable:
    source = source or ("server" if url else table.source)
    if (source == "server") != bool(url):
        raise Rule.USAGE.error(
            f"the {source} source {'takes no' if url else 'needs'} --url",
            hint="" if url else "give the server's address, such as --url http://127.0.0.1:8000",
        )
    require_extra("trace", "numpy")
    if source != "server":
        require_extra(source, "torch", source)
    elif table.ring:
        require_extra("transformers", "torch")
    return replace(
        table,
        source=source,
        arguments=table.arguments | ({"model": ["--model", model]} if model else {}),
        pins={} if ignore_pins else table.pins,
    )


def _load_fixture(path: Path) -> tuple[list[dict[str, Any]], str]:
    """Return a fixture's rows and its SHA-256. Read line by line, since real traffic makes large files."""
    if not path.is_file():
        raise Rule.UNREADABLE_FILE.error(
            f"there is no fixture {path}", hint="pass --specs or --fixture to say where it is"
        )
    if path.stat().st_size > MAX_FIXTURE_BYTES:
        raise Rule.PAST_LIMIT.error(f"{path} is larger than {MAX_FIXTURE_BYTES >> 30} GiB", hint="split it")
    with path.open("rb") as raw:
        digest = hashlib.file_digest(raw, "sha256").hexdigest()
    try:
        with open_text(path) as file:
            return read_fixture(str(path), file), digest
    except UnicodeError:
        raise Rule.UNREADABLE_FILE.error(f"{path} is not UTF-8 text", hint="save it as UTF-8") from None


def _open_source(table: TraceTable, url: str) -> RouteSource:
    if table.source == "server":
        return ServerSource(table, url)
    return VllmSource(table) if table.source == "vllm" else TransformersSource(table)


@contextlib.contextmanager
def _launch_environment(root: Path) -> Iterator[None]:
    """Set LAUNCHSPEC_ROOT for the launch's variables, and restore the environment afterwards."""
    saved = dict(os.environ)
    os.environ["LAUNCHSPEC_ROOT"] = str(root)
    try:
        yield
    finally:
        for name in os.environ.keys() - saved.keys():
            del os.environ[name]
        os.environ.update(saved)
