"""Turn a log of vLLM into its failure, and into a start that preflight can try again."""

from __future__ import annotations

import re
from typing import Any

from launchspec.base.problems import Position, SourceFile, did_you_mean
from launchspec.base.rules import Rule
from launchspec.catalog.classes import ENGINE_KWARGS
from launchspec.catalog.model import Catalog
from launchspec.catalog.replacements import replacement_in
from launchspec.catalog.store import release_name
from launchspec.lint.checks import LintOptions
from launchspec.lint.release_certainty import release_of
from launchspec.scan.detect import find_starts
from launchspec.scan.logs import Line, read_log
from launchspec.scan.model import Call, FoundStart, Keyword, Search
from launchspec.shell.traced import Traced

_LONGEST_MESSAGE = 600


def scan_log(file: SourceFile, options: LintOptions) -> Search:
    log, search = read_log(file.text), find_starts(SourceFile(file.name, ""))
    search.format = None
    line, values = log.arguments or (None, None)
    start = FoundStart("log", _position(file, line), partial=values is None, card=log.card)
    start = start._replace(
        reinstalled=True, pinned=log.release and (release_name(log.release) or log.release)
    )
    catalog = release_of(start, options.catalog, options.known).catalog
    written = Traced.of(file)[start.at.offset :][: start.at.length]
    keywords = [
        Keyword(written.decoded(name), value, written)
        for name, value in _changed(values or {}, catalog).items()
    ]
    search.starts.append(start._replace(call=Call(ENGINE_KWARGS, keywords)))
    if log.failure:
        message = log.failure.text[:_LONGEST_MESSAGE] + "..." * (len(log.failure.text) > _LONGEST_MESSAGE)
        hint = _flag_hint(message, catalog) or ("it had started, and failed later" * log.has_served)
        search.problems.append(Rule.LOGGED_FAILURE.problem(message, _position(file, log.failure), hint=hint))
    elif not log.has_served:
        message = "the log has no error, and ends before the server is up"
        hint = "it may still be starting, or a probe or the kernel killed it; see `kubectl logs --previous`"
        last = Position(file, file.text.rstrip().count("\n") + 1)
        search.problems.append(Rule.LOGGED_FAILURE.problem(message, last, hint=hint, warning=True))
    return search


def _position(file: SourceFile, line: Line | None) -> Position:
    return Position(file, line.number, line.column, len(line.text)) if line else Position(file)


def _changed(values: dict[str, Any], catalog: Catalog) -> dict[str, Any]:
    """Return the flags that differ from their defaults. vLLM logs its own settings too, and whole objects."""
    changed = {"model": model} if (model := values.get("model_tag") or values.get("model")) else {}
    for name, value in values.items():
        facts = catalog.flags.get(flag := name.replace("_", "-"))
        value = _pruned(flag, value, catalog) if isinstance(value, dict) else value
        # The file's settings are among the others.
        if (
            facts
            and name not in ("model", "config")
            and value not in (None, facts.get("default"), {}, [], "")
        ):
            changed[name] = value
    return changed


def _pruned(path: str, fields: dict[str, Any], catalog: Catalog) -> dict[str, Any]:
    if not catalog.keys_under(path):
        return fields
    kept = {}
    for name, value in fields.items():
        facts = catalog.keys.get(f"{path}.{name}")
        value = _pruned(f"{path}.{name}", value, catalog) if isinstance(value, dict) else value
        if facts and value not in (None, facts.get("default"), {}, [], "") and not _is_made_up(name):
            kept[name] = value
    return kept


def _is_made_up(key: str) -> bool:
    """Tell whether vLLM fills this key in anew at each start."""
    return key in ("engine_id", "inductor_compile_config", "cache_dir", "local_cache_dir")


def _flag_hint(message: str, catalog: Catalog) -> str:
    found = re.search(r"unrecognized arguments:.*?--([\w-]+)", message)
    name = found[1].replace("_", "-") if found else ""
    return name and (str(replacement_in(catalog, name) or "") or did_you_mean(name, catalog.flags))
