"""How sure lint is of the vLLM that a start runs, and so which findings stay errors."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from launchspec.base.problems import Problem
from launchspec.base.rules import Rule
from launchspec.catalog.model import Catalog
from launchspec.catalog.replacements import REPLACEMENTS
from launchspec.catalog.store import built_in, load_catalog, release_order
from launchspec.lint.start_layer import Spot
from launchspec.pipeline.check.vllm.single_flag import Fault, Judge
from launchspec.scan.images import is_latest, is_official, tagged_release
from launchspec.scan.model import Start
from launchspec.scan.vllm_names import every_name, is_slip

NAME_RULES = frozenset(
    map(str, (Rule.UNKNOWN_FLAG, Rule.AMBIGUOUS_FLAG, Rule.UNKNOWN_JSON_KEY, Rule.UNKNOWN_VARIABLE))
)
_IN_A_BRANCH = "only some starts get it"
_FORK = "a fork or a launcher may take it"


class Release(NamedTuple):
    """The vLLM that a start runs."""

    name: str | None  # as --vllm or the image's tag gives it
    catalog: Catalog  # its own, or else the nearest
    is_stock: bool  # nothing suggests a fork, a nightly build or a release without a catalog

    @property
    def is_exact(self) -> bool:
        return self.name == self.catalog.release


def release_of(start: Start, chosen: Catalog | None) -> Release:
    if chosen:
        return Release(chosen.release, chosen, True)
    image = start.image.by_default if start.image else None
    tagged = tagged_release(image) if image and not start.reinstalled else None
    history, is_ours = built_in(), bool(image and is_official(image))
    if tagged and (known := history.find(tagged)):
        return Release(known, history.catalog(known), is_ours)
    if tagged and is_ours:
        earlier = [one for one in history.releases if release_order(one) < release_order(tagged)]
        return Release(tagged, history.catalog(earlier[-1] if earlier else history.releases[0]), False)
    return Release(None, load_catalog(), image is None or (is_latest(image) and not start.reinstalled))


def graded(problem: Problem, spot: Spot | None, start: Start, release: Release) -> Problem | None:
    """The problem, as a warning where the start may work after all, or None where that is likely."""
    if problem.severity != "error":
        return problem
    if spot and problem.rule in NAME_RULES:
        # Any other flag may be the wrapper's own.
        if start.wrapped and spot.group and not _was_vllms(spot) and not is_slip(spot.name):
            return None
        doubt = _doubt_of_name(spot, start, release)
    else:
        doubt = _doubt(spot, start, release)
    return problem._replace(severity="warning", hint=_joined(problem.hint, doubt)) if doubt else problem


def _unknown(release: Release) -> str:
    return f"vLLM {release.name} may take it" if release.name else "name your release with --vllm"


def _joined(hint: str, more: str) -> str:
    return f"{hint}{' ' if hint.endswith('?') else '; '}{more}" if hint else more


def _was_vllms(spot: Spot) -> bool:
    is_flag = spot.path[0] == "serve" and len(spot.path) == 2
    return spot.name in every_name() or (is_flag and _some_release_takes(spot.name))


@lru_cache(maxsize=4096)
def _some_release_takes(flag: str) -> bool:
    return any(catalog.flag(flag) for catalog in built_in().catalogs())


def _doubt_of_name(spot: Spot, start: Start, release: Release) -> str:
    if _was_vllms(spot):
        # A variable that has a successor is a setting lost.
        if spot.path[0] == "env" and not (spot.name in REPLACEMENTS and REPLACEMENTS[spot.name].new):
            return "vLLM starts all the same"
        if not release.is_exact:
            return _unknown(release)
        return _IN_A_BRANCH if start.conditional else ""
    if is_slip(spot.name):
        return ""
    if spot.path[0] == "env":
        return "a launcher or a plugin may read it"
    if start.conditional:
        return _IN_A_BRANCH
    return "" if release.is_stock and not start.guessed else _FORK


def _doubt(spot: Spot | None, start: Start, release: Release) -> str:
    """Why a value or a form that the release refuses may not stop this start."""
    if start.conditional:
        return _IN_A_BRANCH
    if release.name and not release.is_exact:
        return _unknown(release)
    faults = _faults(spot, release.catalog) if spot else []
    if start.guessed and not _is_plain_word(spot):
        return "the program that starts vLLM may change it first"
    if (
        spot
        and faults
        and not release.is_exact
        and any(not _faults(spot, one) for one in built_in().catalogs())
    ):
        return _unknown(release)
    # The parser leaves some JSON to the engine, which in such an image may have more choices.
    is_inside = bool(spot and len(spot.path) > 2 and start.image and not is_official(start.image.by_default))
    may_add = not release.is_stock or start.guessed or is_inside
    return _FORK if may_add and any(_has_choices(fault, release.catalog) for fault in faults) else ""


def _is_plain_word(spot: Spot | None) -> bool:
    """Whether it is a flag's value that any way of splitting and unquoting leaves as it is."""
    return bool(spot and spot.group and isinstance(spot.data, str) and spot.data.replace(".", "").isalnum())


def _faults(spot: Spot, catalog: Catalog) -> list[Fault]:
    faults = Judge(catalog).judge(spot.path[0], spot.path[1], spot.data)
    return [fault for fault in faults if fault.path == spot.path[1 : len(fault.path) + 1]]


def _has_choices(fault: Fault, catalog: Catalog) -> bool:
    tables = catalog.flags, catalog.keys, catalog.variables
    return any(table.get(fault.name, {}).get("choices") for table in tables)
