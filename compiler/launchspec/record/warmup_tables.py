"""Read warmup tables from the specs or the output folder, and warm them in this process."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from launchspec.base.extras import require_extra
from launchspec.base.merge_conflicts import refuse_conflicts
from launchspec.base.problems import Report, did_you_mean, suggest
from launchspec.base.rules import Rule
from launchspec.base.source import Folder
from launchspec.pipeline.check.warmup_cases import check_adapters
from launchspec.pipeline.load.documents import Document, load_documents
from launchspec.pipeline.render.tables.warmup import render_table
from launchspec.pipeline.resolve.context import Context
from launchspec.pipeline.resolve.kinds.warmup import resolve
from launchspec.pipeline.validate.documents import validate_documents
from launchspec.pipeline.validate.schema import kinds
from launchspec_runtime.warmup import offline
from launchspec_runtime.warmup.model import Model
from launchspec_runtime.warmup.policy import Policy
from launchspec_runtime.warmup.runner import Warmup, WarmupOutcome
from launchspec_runtime.warmup.table import NoDeviceError, WarmupError, WarmupTable, parse_table, read_table


def tables_to_plan(specs: str, names: Sequence[str] = (), backends: Sequence[str] = ()) -> list[WarmupTable]:
    """Compile the specs' tables with these names. With no `names`, take each that applies to the backends."""
    known = {name: table for name, (_, table) in specified_tables(specs).items()}
    for name in names:
        if name not in known:
            raise Rule.UNKNOWN_NAME.error(f'unknown warmup table "{name}"', hint=suggest(name, known))
    # A recorded table belongs to one model, and says nothing about a backend.
    names = names or [name for name, table in known.items() if table.rules or not backends]
    return [known[name] for name in dict.fromkeys(names)]


def specified_tables(specs: str) -> dict[str, tuple[Document, WarmupTable]]:
    """Compile the specs' warmup tables. Skip launches, which may name a table that is not recorded yet."""
    source, report = Folder(specs), Report()
    # A document of no known kind may be a misspelt table, so validation must see it.
    others = set(kinds()) - {"warmup"}
    documents = [document for document in load_documents(source, report) if document.kind not in others]
    tables = {}
    for document in validate_documents(documents, report):
        resolved = resolve(document, Context(source, report))
        check_adapters(resolved, report)
        if not report.failed:
            tables[document.name] = document, parse_table(render_table(resolved), document.name)
    report.raise_if_errors()
    return tables


def generated_tables(words: Sequence[str], out: str) -> dict[str, WarmupTable]:
    """Read tables given by name under `out` or by path, and return them by absolute path."""
    folder = Path(out, "warmup")
    tables = {}
    for word in words:
        is_path = word.endswith((".json", ".yaml", ".yml")) or os.sep in word
        path = Path(word) if is_path else folder / f"{word}.json"
        if not is_path and not path.exists():
            known = (file.stem for file in folder.glob("*.json"))
            raise Rule.UNKNOWN_NAME.error(
                f'no table "{word}" in {folder}',
                hint=did_you_mean(word, known) or "write it with: launchspec generate",
            )
        try:
            tables[os.path.abspath(path)] = read_table(path)
        except WarmupError as error:
            refuse_conflicts(path)
            raise Rule.BAD_WARMUP.error(str(error)) from None
    return tables


def unmatched_note(backends: Sequence[str], tables: Sequence[WarmupTable]) -> str:
    """Return a note if no backend rule matches any of the backends, or else ""."""
    known = {backend for table in tables for rule in table.rules for backend in rule.backends}
    if not backends or not known or known.intersection(backends):
        return ""
    return f"no rule matches {' or '.join(backends)}; {suggest(backends[0], known)}"


def warm_tables(
    tables: Sequence[WarmupTable],
    model: Model,
    *,
    device: str | None = None,
    cache: str | None = None,
    jobs: int | None = None,
) -> WarmupOutcome:
    """Compile the cases that `model` needs, for a `device` class or else for this machine's GPU.

    The cache and device settings stay in effect for this process.
    """
    if not tables:
        raise Rule.USAGE.error(
            "no table to warm", hint="name one, or source a launch that has a warmup: line"
        )
    require_extra("fla", "triton")
    if cache:
        os.makedirs(cache, exist_ok=True)
        os.environ["TRITON_CACHE_DIR"] = os.path.abspath(cache)
    # Find a user's own kernels as `python -m` would. The folder goes last, so that it shadows no package.
    sys.path.append(os.getcwd())

    groups = [group for table in tables for group in table.select_or_all(model.backends)]
    try:
        # vLLM logs to stdout while it is imported.
        with contextlib.redirect_stdout(sys.stderr):
            if device:
                offline.pretend(device)
            return Warmup(groups, model, Policy(True, jobs).processes).finish()
    except WarmupError as error:
        needs_gpu = isinstance(error, NoDeviceError)
        hint = "to compile without one, add --device, such as cuda:sm90" if needs_gpu else ""
        raise Rule.WORKLOAD_FAILED.error(str(error), hint=hint) from None
