"""`launchspec.resolve.options` as released. The table of sections took its place."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from launchspec.resolve._launch.model import ModelConfig, Target, Vllm
from launchspec.resolve._launch.text import StyleOf
from launchspec.resolve._layers.merge import Section
from launchspec.resolve._sections import lists
from launchspec.resolve._sections.model_config import read as read_model_config
from launchspec.resolve._sections.targets import NOWHERE as NOWHERE
from launchspec.resolve._sections.targets import read as read_targets
from launchspec.resolve._sections.vllm import read as read_vllm
from launchspec.resolve._sections.vllm import style_of


class Options(NamedTuple):
    vllm: Vllm | None
    model_config: ModelConfig | None
    targets: tuple[Target, ...]
    prefixes: tuple[str, ...]
    style_of: StyleOf


def read_options(vllm: Section, model_config: Section, targets: Section, prefix: Section) -> Options:
    release = read_vllm(vllm)
    read = read_model_config(model_config), read_targets(targets), lists.read_prefixes(prefix)
    return Options(release, *read, partial(style_of, release))
