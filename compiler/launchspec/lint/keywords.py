"""Check the keywords of a call such as `LLM(...)`, and spell them as flags for the other checks."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import cache

from launchspec.base.problems import Problem, did_you_mean
from launchspec.base.rules import Rule
from launchspec.catalog.classes import ENGINE_KWARGS, keywords_of
from launchspec.catalog.known_releases import KnownReleases, in_scope
from launchspec.catalog.model import Catalog
from launchspec.catalog.replacements import replacement_in
from launchspec.catalog.store import built_in_section
from launchspec.catalog.typos import every_name, within_edits
from launchspec.lint.release_certainty import Release
from launchspec.scan.model import FoundStart, Keyword
from launchspec.shell.traced import GAP, Traced


def with_flags(start: FoundStart, catalog: Catalog) -> FoundStart:
    """Return the start with the flag of each keyword, where the command line would take the same value."""
    if start.call is None:
        return start
    known = keywords_of(catalog, start.call.name)
    taken = [one for one in start.call.keywords if not known or one.name.text in known]
    spelled = [_flag_words(one, catalog) for one in taken]
    is_whole = all(words is not None for words in spelled)
    words = [word for words in spelled for word in words or ()]
    return start._replace(words=words, partial=start.partial or not is_whole)


def _flag_words(keyword: Keyword, catalog: Catalog) -> list[Traced] | None:
    """Return None if no flag says what the keyword does."""
    name, value = keyword.name.text.replace("_", "-"), keyword.value
    if value is None:
        return []
    if name not in catalog.flags or not (flag := catalog.flag(name)) or not keyword.is_sure:
        return None
    written = keyword.name.with_text("--") + keyword.name
    if flag.style in ("negatable", "store_true"):
        negated = [keyword.name.with_text("--no-") + keyword.name] * (flag.style == "negatable")
        return [written] if value is True else negated if value is False else None
    if flag.style == "json" and isinstance(value, dict):
        return [written, keyword.written.decoded(json.dumps(value, ensure_ascii=False))]
    items = value if isinstance(value, list) and flag.style == "many" else [value]
    # A float such as 8e3 is a whole number to Python, and not to argparse.
    items = [int(item) if isinstance(item, float) and item.is_integer() else item for item in items]
    is_plain = items and all(type(item) in (str, int, float) and item != "" for item in items)
    if flag.style == "json" or not is_plain:
        return [written, keyword.written.gap()] if value == GAP else None
    return [written, *(keyword.written.decoded(str(item)) for item in items)]


def keyword_problems(start: FoundStart, release: Release, extra: frozenset[str]) -> Iterator[Problem]:
    """Report each keyword that the class lacks. `extra` has those that --extra accepts."""
    assert start.call
    owner, catalog = start.call.name, release.catalog
    known = keywords_of(catalog, owner)
    for keyword in start.call.keywords if known else ():
        name, flag = keyword.name.text, keyword.name.text.replace("_", "-")
        if name in known or name in extra:
            continue
        if others := _releases_with(in_scope(), owner, name):
            hints = [str(replacement_in(catalog, flag) or ""), f"{name} is in vLLM {others}"]
            doubt = "" if release.is_exact else "name your release with --vllm"
            is_slip = False
        else:
            is_flag = flag in every_name()
            is_slip = is_flag or any(within_edits(name, other, 1 + (len(name) >= 10)) for other in known)
            hints = [f"only `vllm serve` has --{flag}" if is_flag else did_you_mean(name, known)]
            doubt = "" if is_slip or release.is_stock else "a fork may accept it"
        doubt = doubt or ("" if keyword.is_sure or is_slip else "it applies only under a condition")
        hint = "; ".join(filter(None, (*hints, doubt))).replace("?; ", "? ")
        message = f'{owner} takes no argument "{name}" in vLLM {catalog.release}'
        yield Rule.UNKNOWN_FLAG.problem(message, keyword.name.at, hint=hint, warning=bool(doubt))


@cache
def _releases_with(known: KnownReleases, owner: str, name: str) -> str:
    history = built_in_section("classes")
    owners = {"EngineArgs", "AsyncEngineArgs" if owner == ENGINE_KWARGS else owner}
    found = [release for one in owners for release in history.releases_with(f"{one}.{name}")]
    return known.describe({*found, *(known.releases_with(name.replace("_", "-")) * (owner == ENGINE_KWARGS))})
