"""Find the vLLM release that a start runs, and downgrade each error that may not stop that start."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from launchspec.base.problems import Problem
from launchspec.base.rules import Rule
from launchspec.catalog.images import build_release, is_latest, is_official, nearby_release, tagged_release
from launchspec.catalog.known_releases import OLDEST_RECENT, KnownReleases, in_scope
from launchspec.catalog.model import Catalog
from launchspec.catalog.replacements import REPLACEMENTS
from launchspec.catalog.store import built_in, release_order
from launchspec.catalog.typos import every_name, is_from_later_release, is_typo
from launchspec.lint.start_layer import Spot
from launchspec.pipeline.check.deployment.loopback_address import is_mended_by
from launchspec.pipeline.check.deployment.missing_parts import is_remedied
from launchspec.pipeline.check.vllm.single_flag import Fault, Validator
from launchspec.scan.model import FoundStart

NAME_RULES = frozenset(
    map(str, (Rule.UNKNOWN_FLAG, Rule.AMBIGUOUS_FLAG, Rule.UNKNOWN_JSON_KEY, Rule.UNKNOWN_VARIABLE))
)
_RELEASE_RULES = frozenset(
    map(
        str,
        (Rule.OFFLOAD_EXCEEDS_SHM, Rule.NO_GGUF_LOADER, Rule.NO_AUDIO_DECODER, Rule.NO_HARMONY_VOCABULARY),
    )
)
_IN_A_BRANCH = "it applies only under a condition"
_FORK = "a fork or a launcher may accept it"


class Release(NamedTuple):
    """The vLLM that a start runs."""

    name: str | None  # as --vllm, pip's pin or the image's tag gives it
    catalog: Catalog  # that release's catalog, or else the nearest one
    is_stock: bool  # nothing suggests a fork, a nightly build or a release without a catalog

    @property
    def is_exact(self) -> bool:
        return self.name == self.catalog.release


def release_of(start: FoundStart, chosen: Catalog | None, known: KnownReleases) -> Release:
    """Return the release `chosen` with --vllm, or else that of pip's pin or the image, or else the newest."""
    if chosen:
        return Release(chosen.release, chosen, True)
    image = start.image.by_default if start.image and not start.reinstalled else ""
    named = start.pinned or tagged_release(image)
    if named and (catalog := known.find(named)):
        return Release(catalog.release, catalog, is_official(image))
    # In another image's tag, a number without a catalog may be its owner's own.
    named = named if start.pinned or is_official(image) or build_release(image) else None
    if near := named or nearby_release(image):
        names = {*built_in().releases, *(catalog.release for catalog in known.added)}
        usable = [one for one in known.releases if one in names]
        earlier = [one for one in usable if release_order(one) <= release_order(near)] or usable[:1]
        return Release(named, known.load(near if near in usable else earlier[-1]), False)
    return Release(None, known.newest(), start.image is None or is_latest(image))


def adjust_severity(
    problem: Problem, spot: Spot | None, start: FoundStart, release: Release
) -> Problem | None:
    """Return the problem, as a warning if the start may still work, or None if it probably does."""
    if problem.rule in _RELEASE_RULES:
        return _for_its_release(problem, start, release)
    if problem.rule == str(Rule.LOOPBACK_ADDRESS):
        # A wrapper, such as Dynamo's, chooses the addresses itself.
        return None if start.wrapped or is_mended_by(start.at.file.text, problem, start.env) else problem
    if problem.severity != "error":
        return problem
    if spot and problem.rule in NAME_RULES:
        # A flag that is neither vLLM's nor a typo may belong to the wrapper.
        if start.wrapped and spot.group and not _is_in_some_release(spot) and not is_typo(spot.name):
            return None
        reason = _why_name_may_work(spot, start, release)
    elif problem.rule == str(Rule.UNKNOWN_ENTRY_POINT) and not release.is_exact:
        reason = _release_hint(release)
    else:
        reason = _why_value_may_work(spot, start, release)
    if not reason:
        return problem
    separator = " " if problem.hint.endswith("?") else "; "
    return problem._replace(severity="warning", hint=separator.join(filter(None, (problem.hint, reason))))


def _for_its_release(problem: Problem, start: FoundStart, release: Release) -> Problem | None:
    """Keep a problem that only some releases have, if the start runs one and the file does not mend it."""
    is_own_image = start.image is not None and not is_official(start.image.by_default)
    if is_remedied(problem, start.at.file.text) or not (release.is_exact or release.is_stock):
        return None
    if is_own_image and problem.rule != str(Rule.OFFLOAD_EXCEEDS_SHM):
        return None
    if release.is_exact:
        return problem
    return problem._replace(severity="warning", hint=f"{problem.hint}; {_release_hint(release)}")


def _release_hint(release: Release) -> str:
    return f"vLLM {release.name} may accept it" if release.name else "name your release with --vllm"


def _is_in_some_release(spot: Spot) -> bool:
    is_flag = spot.path[0] == "serve" and len(spot.path) == 2
    return spot.name in every_name() or (is_flag and _some_release_has_flag(spot.name, in_scope()))


@lru_cache(maxsize=4096)
def _some_release_has_flag(flag: str, known: KnownReleases) -> bool:
    is_start_of_a_name = any(name.startswith(flag.replace("_", "-")) for name in every_name())
    return is_start_of_a_name and any(catalog.flag(flag) for catalog in known.recent_catalogs())


def _why_name_may_work(spot: Spot, start: FoundStart, release: Release) -> str:
    """Say why a name that the release lacks may not stop this start. Empty means that it is an error."""
    if _is_in_some_release(spot) or in_scope().releases_with(spot.name):
        # A removed variable is an error only if it has a replacement, since its setting is then lost.
        if spot.path[0] == "env" and not (spot.name in REPLACEMENTS and REPLACEMENTS[spot.name].new):
            return "vLLM still starts"
        if not release.is_exact:
            return _release_hint(release)
        if not (release.is_stock or start.pinned) and is_from_later_release(spot.name, release.catalog):
            return "a build from after that release may accept it"
        return _IN_A_BRANCH if start.conditional else ""
    if is_typo(spot.name):
        return ""
    if spot.path[0] == "env":
        return "a launcher or a plugin may read it"
    if start.conditional:
        return _IN_A_BRANCH
    return "" if release.is_stock and not start.guessed else _FORK


def _why_value_may_work(spot: Spot | None, start: FoundStart, release: Release) -> str:
    """Say why a value that the release refuses may not stop this start. Empty means that it is an error."""
    if start.conditional:
        return _IN_A_BRANCH
    if release.name and not release.is_exact:
        return _release_hint(release)
    faults = _faults(spot, release.catalog)
    if start.guessed and not _is_plain_word(spot):
        return "the program that starts vLLM may change it first"
    # An image that names no release may be of any age, and so may that of an unknown chart.
    is_recent = release.is_stock and (start.call or not start.guessed)
    # Every release refuses a share above 1, though old catalogs have no bounds.
    is_share = any(one.rule is Rule.OUT_OF_RANGE and one.name == "gpu-memory-utilization" for one in faults)
    oldest = OLDEST_RECENT if is_recent or is_share else built_in().releases[0]
    if faults and not release.is_exact and _some_release_accepts(spot, faults[0].path[0], oldest):
        return _release_hint(release)
    # vLLM's parser leaves some JSON keys to the engine, which may have more choices in a custom image.
    custom_image = start.image and not is_official(start.image.by_default)
    may_be_fork = not release.is_stock or start.guessed or (custom_image and spot and len(spot.path) > 2)
    return _FORK if may_be_fork and any(release.catalog.has_choices(fault.name) for fault in faults) else ""


def _some_release_accepts(spot: Spot | None, name: str, oldest: str) -> bool:
    return bool(in_scope().releases_where(name, lambda catalog: not _faults(spot, catalog), oldest))


def _is_plain_word(spot: Spot | None) -> bool:
    """Tell whether the spot is a flag's value that no splitting or unquoting can change."""
    return bool(spot and spot.group and isinstance(spot.data, str) and spot.data.replace(".", "").isalnum())


def _faults(spot: Spot | None, catalog: Catalog) -> list[Fault]:
    if spot is None:
        return []
    faults = Validator(catalog).validate(spot.path[0], spot.path[1], spot.data)
    return [fault for fault in faults if fault.path == spot.path[1 : len(fault.path) + 1]]
