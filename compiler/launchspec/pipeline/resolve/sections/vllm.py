"""`vllm`: the release that a launch is checked against."""

from __future__ import annotations

from launchspec.catalog.store import load_catalog, read_catalog
from launchspec.pipeline.resolve.launch.model import Vllm
from launchspec.pipeline.resolve.layers.merge import Section
from launchspec.pipeline.resolve.sections.word_lists import words


def read(section: Section) -> Vllm | None:
    release, file = section.entries.get("release"), section.entries.get("catalog")
    named = release or file
    if not named:
        return None
    version = release.data if release else None
    catalog = read_catalog(file.data, version, named.at) if file else load_catalog(version, named.at)
    return Vllm(
        catalog.release, catalog, words(section, "extra-env"), words(section, "extra-flags"), named.at
    )


def style_of(vllm: Vllm | None, name: str) -> str | None:
    """How a flag is written in this release, or else in the newest. See `StyleOf`."""
    flag = (vllm.catalog if vllm else load_catalog()).flag(name)
    return None if flag is None else "optional" if flag.nargs == "?" else flag.style
