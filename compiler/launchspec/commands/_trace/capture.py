"""`launchspec trace capture`: the runtime records the routes, and the analysis adds their statistics."""

from __future__ import annotations

import argparse
import codecs
import contextlib
import hashlib
import json
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from launchspec._preconditions import require_extra
from launchspec._rules import Rule
from launchspec.commands._flags import add_format, add_out, add_specs_folder
from launchspec.commands.reporting import print_json
from launchspec.diagnostics import suggest
from launchspec.resolve._kinds.trace_fixture import read_fixture
from launchspec.write.atomic import replace_file
from launchspec_runtime.trace.capture import Job, capture
from launchspec_runtime.trace.folder import REPORT
from launchspec_runtime.trace.model import CaptureError, Source
from launchspec_runtime.trace.source_server import ServerSource
from launchspec_runtime.trace.source_transformers import TransformersSource
from launchspec_runtime.trace.source_vllm import VllmSource
from launchspec_runtime.trace.table import SOURCES, Table, read_table

MAX_FIXTURE_BYTES = 2 << 30


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", nargs="?", metavar="NAME", help="a trace, or its table's path (default: the only one)")
    add("-o", "--output", type=Path, metavar="DIR", help="the capture's folder (default: traces/NAME)")
    add("--source", choices=SOURCES, help="what runs the model (default: the spec's)")
    add("--url", help="a running vLLM server, such as http://127.0.0.1:8000; implies --source server")
    add("--model", help="another place for the launch's model, such as a local folder")
    add("--fixture", type=Path, metavar="FILE", help="a JSONL fixture in place of the spec's prompts")
    add("--keep-text", action="store_true", help="put each prompt and its output tokens in the report")
    add("--ignore-pins", action="store_true", help="run on other versions than the spec pins")
    add("--restart", action="store_true", help="replace an earlier capture in the folder, finished or not")
    add_specs_folder(parser, "where the spec's fixture is found")
    add_out(parser)
    add_format(parser)


def run(args: argparse.Namespace) -> int:
    try:
        path = _table_path(args.name, Path(args.out))
        job = _job(_with_options(read_table(path), args), args)
        with _launch_environment(path.resolve().parent.parent), _engine_logs_on_stderr():
            capture(job, lambda table: _open_source(table, args.url))
    except CaptureError as error:
        raise Rule.WORKLOAD_FAILED.error(str(error), hint=error.hint) from None

    from launchspec.analysis.read import read_trace
    from launchspec.analysis.statistics import count_by_label, full_report
    from launchspec.analysis.text import describe

    trace = read_trace(job.out)
    loads = count_by_label(trace)
    report = full_report(trace, loads)
    replace_file(job.out / REPORT, json.dumps(report, indent=2, sort_keys=True).encode() + b"\n")
    if args.format == "json":
        print_json(report)
    else:
        print(*describe(trace, loads), f"Wrote {job.out}; next: launchspec trace report {job.out}", sep="\n")
    return 0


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


def _with_options(table: Table, args: argparse.Namespace) -> Table:
    source = args.source or ("server" if args.url else table.source)
    if (source == "server") != bool(args.url):
        raise Rule.USAGE.error(
            f"the {source} source {'takes no' if args.url else 'needs'} --url",
            hint="" if args.url else "give the server's address, such as --url http://127.0.0.1:8000",
        )
    require_extra("trace", "numpy")
    if source != "server":
        require_extra(source, "torch", source)
    elif table.ring:
        require_extra("transformers", "torch")
    return replace(
        table,
        source=source,
        arguments=table.arguments | ({"model": ["--model", args.model]} if args.model else {}),
        pins={} if args.ignore_pins else table.pins,
    )


def _job(table: Table, args: argparse.Namespace) -> Job:
    prompts, digest = table.suite, None
    if fixture := args.fixture or (table.fixture and Path(args.specs, table.fixture)):
        rows, digest = _load_fixture(fixture)
        prompts = table.fixture_prompts(rows)
    out = args.output or Path("traces", table.name)
    return Job(table, prompts, out, digest, args.keep_text, args.restart)


def _load_fixture(path: Path) -> tuple[list[dict[str, Any]], str]:
    """Read line by line, since a fixture of real traffic is far larger than a spec."""
    if not path.is_file():
        raise Rule.UNREADABLE_FILE.error(
            f"there is no fixture {path}", hint="pass --specs or --fixture to say where it is"
        )
    if path.stat().st_size > MAX_FIXTURE_BYTES:
        raise Rule.PAST_LIMIT.error(f"{path} is larger than {MAX_FIXTURE_BYTES >> 30} GiB", hint="split it")
    with path.open("rb") as raw:
        wide = raw.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        raw.seek(0)
        digest = hashlib.file_digest(raw, "sha256").hexdigest()
    try:
        with path.open(encoding="utf-16" if wide else "utf-8-sig") as file:
            return read_fixture(str(path), file), digest
    except UnicodeError:
        raise Rule.UNREADABLE_FILE.error(f"{path} is not UTF-8 text", hint="save it as UTF-8") from None


def _open_source(table: Table, url: str) -> Source:
    if table.source == "server":
        return ServerSource(table, url)
    return VllmSource(table) if table.source == "vllm" else TransformersSource(table)


@contextlib.contextmanager
def _launch_environment(root: Path) -> Iterator[None]:
    """The capture adds the launch's variables, which may refer to the tables under `root`."""
    saved = dict(os.environ)
    os.environ["LAUNCHSPEC_ROOT"] = str(root)
    try:
        yield
    finally:
        for name in os.environ.keys() - saved.keys():
            del os.environ[name]
        os.environ.update(saved)


@contextlib.contextmanager
def _engine_logs_on_stderr() -> Iterator[None]:
    """vLLM and its child processes log to standard output, which is kept for the result."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
