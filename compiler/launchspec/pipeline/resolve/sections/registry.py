"""The registry of the sections that a layer can have."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple

from launchspec.base.problems import Position, SourceFile
from launchspec.base.rules import FINDINGS
from launchspec.pipeline.load.documents import Document
from launchspec.pipeline.resolve.context import Context
from launchspec.pipeline.resolve.layers.merge import Section
from launchspec.pipeline.resolve.sections import cache, gpu, model_config, pairs_with, targets, vllm


class Field(NamedTuple):
    """The field of `Launch` that a section becomes, and the function that reads the merged section."""

    name: str
    read: Callable[[Section], object]


class SectionType(NamedTuple):
    """How layers write and merge one section, and what becomes of it."""

    # "values" merge key by key at any depth, and may be computed. "declarations" are named things with
    # fields of their own. "options" are taken as written, and a later one replaces an earlier one.
    keys: Literal["values", "declarations", "options"]
    field: Field | None  # None for the sections that the resolver handles itself
    short_form: str = ""  # the key that `section: VALUE` stands for
    adding_up: tuple[str, ...] = ()  # keys whose words accumulate across layers
    files: tuple[str, ...] = ()  # keys that name a file, which is read
    numbers_as_text: bool = False  # so that a release 0.20 keeps its zero
    read_file: Callable[[Context, Document, str, Position], SourceFile] = Context.read
    describing: tuple[str, ...] = ()  # keys that describe the short form's value, and are reset with it


def _read_prefixes(section: Section) -> tuple[str, ...]:
    return section.words("all")


def _read_allow(section: Section) -> frozenset[str]:
    """Return the allowed rules that can be silenced. Any other could hide the error about allowing it."""
    return FINDINGS.intersection(section.words("all"))


SECTIONS = {
    "vars": SectionType("values", None),
    "env": SectionType("values", None),
    "serve": SectionType("values", None),
    "container": SectionType("values", None),
    "switches": SectionType("declarations", None),
    "nodes": SectionType("declarations", None),
    "defaults": SectionType("options", None),
    "kernels": SectionType("options", None, "set", numbers_as_text=True),
    "warmup": SectionType("options", None, "tables"),
    "vllm": SectionType(
        "options",
        Field("vllm", vllm.read),
        "release",
        adding_up=("extra-env", "extra-flags"),
        files=("catalog",),
        numbers_as_text=True,
    ),
    "model-config": SectionType(
        "options",
        Field("model_config", model_config.read),
        "path",
        files=("path", "draft"),
        read_file=model_config.read_config,
    ),
    "gpu": SectionType(
        "options", Field("gpu", gpu.read), "name", numbers_as_text=True, describing=("memory", "capability")
    ),
    "cache": SectionType("options", Field("cache", cache.read), "path"),
    "pairs-with": SectionType("options", Field("pairs_with", pairs_with.read), "launch"),
    "targets": SectionType("values", Field("targets", targets.read)),
    "prefix": SectionType("options", Field("prefixes", _read_prefixes), "all", adding_up=("all",)),
    "allow": SectionType("options", Field("allow", _read_allow), "all", adding_up=("all",)),
}
FIELDS = {name: section.field for name, section in SECTIONS.items() if section.field}
