"""Find the names that a start's release has replaced, and what to write for each."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from launchspec.base.problems import Position, SpecError
from launchspec.base.source import read_file
from launchspec.catalog.known_releases import in_scope, recent_releases
from launchspec.catalog.replacements import Replacement, has_name, replacement_in
from launchspec.lint.checks import CheckedStart
from launchspec.lint.files import config_names, config_path
from launchspec.lint.release_certainty import NAME_RULES, Release
from launchspec.lint.start_layer import Spot
from launchspec.shell.traced import Traced


class Unsafe(Exception):
    """A rename must not be made. The message is the reason."""


class Rename(NamedTuple):
    """A place where one start has a replaced name."""

    name: str  # as the table of replacements has it
    start: CheckedStart
    spot: Spot
    written: Traced


class NameFix(NamedTuple):
    """A name in a file, and its replacement."""

    at: Position
    old: str
    new: str


def safe_replacement(release: Release, name: str) -> Replacement | None:
    """Return the name's replacement, if it keeps the value's meaning and the release surely needs it."""
    replacement = replacement_in(release.catalog, name)
    if not replacement or not replacement.safe or has_name(release.catalog, name):
        return None
    # If the release is unknown, the rename must be right for every recent release.
    needing = set(in_scope().releases_with(str(replacement.new))).difference(in_scope().releases_with(name))
    if release.is_exact or (release.is_stock and needing.issuperset(recent_releases())):
        return replacement
    return None


def renames_of(start: CheckedStart) -> Iterator[Rename]:
    """Yield each place of a reported name that can be replaced by another of its kind, in the same place."""
    if start.start.call:  # a keyword is not spelled as its flag is
        return
    for problem, spot in start.findings:
        name = spot.name.removeprefix("no-") if spot else ""
        if not spot or problem.rule not in NAME_RULES or not (found := safe_replacement(start.release, name)):
            continue
        new = str(found.new)
        if new.startswith("VLLM_") != (spot.path[0] == "env"):
            continue
        if spot.group:
            uses = (
                use for use in start.layer.arguments.groups if use.name.text.replace("_", "-") == spot.name
            )
            yield from (Rename(name, start, spot._replace(group=use), use.name) for use in uses)
        elif new.rpartition(".")[0] == name.rpartition(".")[0]:
            yield Rename(name, start, spot, spot.written)


def fix_for(rename: Rename) -> NameFix:
    """Return the edit for one place. Raise Unsafe if the start's other arguments are in its way."""
    name, start, spot, written = rename
    replacement, negated = safe_replacement(start.release, name), spot.name.startswith("no-")
    assert replacement and replacement.new
    new, arguments = replacement.new, start.layer.arguments
    flag = new.partition(".")[0]
    if not written.file.text.startswith(written.text, written.start):
        raise Unsafe("the file does not spell it in one piece")
    if any(other.name == new for other in start.layer.spots.values()):
        raise Unsafe(f"the start at {start.start.at} has {new} too")
    if spot.group and _config_may_have(start, flag, unless_read="." in new):
        raise Unsafe(f"the --config file may set {flag} too")
    if not spot.group:
        text = new.rpartition(".")[2]
    elif "." not in new:
        text = f"no-{new}" if negated != replacement.opposite else new
    elif negated or not spot.group.values:
        raise Unsafe(f"{new} needs a value")
    elif arguments.is_incomplete or any(
        use.name.text.replace("_", "-") == flag and not use.dotted_keys for use in arguments.groups
    ):
        raise Unsafe(f"{new} would replace any --{flag} that vLLM also gets")
    else:
        text = new
    return NameFix(written.at, written.text, text)


def _config_may_have(start: CheckedStart, flag: str, unless_read: bool) -> bool:
    """Tell whether the start's --config file has the flag. `unless_read` is the answer for an unread one."""
    if not config_names(start.start):
        return False
    try:
        text = read_file(config_path(start.start) or "").text
    except SpecError:
        return unless_read
    return re.search(rf"^[^#\n]*{flag}", text.replace("_", "-"), re.MULTILINE) is not None
