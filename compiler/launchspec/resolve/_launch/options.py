"""The sections that say how a launch is checked and written: vllm, model-config and targets."""

from __future__ import annotations

from typing import NamedTuple

from launchspec.diagnostics import Position, SourceFile, SpecError
from launchspec.resolve._launch.model import ModelConfig, Target, Vllm
from launchspec.resolve._launch.text import StyleOf
from launchspec.resolve._layers.edits import settle
from launchspec.resolve._layers.merge import Section


class Options(NamedTuple):
    vllm: Vllm | None
    model_config: ModelConfig | None
    targets: tuple[Target, ...]
    prefixes: tuple[str, ...]
    style_of: StyleOf


# The place of a target that no spec names.
NOWHERE = Position(SourceFile("", ""))


def read_options(vllm: Section, model_config: Section, targets: Section, prefix: Section) -> Options:
    release = _vllm(vllm)
    named = tuple(
        Target(name, settle(entry.data), entry.edit_of().key_at)
        for name, entry in targets.entries.items()
        if name
    )

    def style_of(name: str) -> str | None:
        from launchspec.catalog import load_catalog

        flag = (release.catalog if release else load_catalog()).flag(name)
        return None if flag is None else "optional" if flag.nargs == "?" else flag.style

    return Options(
        release,
        _model_config(model_config),
        named if targets.entries else (Target("env", {}, NOWHERE),),
        _words(prefix, "all"),
        style_of,
    )


def _words(section: Section, key: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(settle(section.entries[key].data))) if key in section.entries else ()


def _vllm(section: Section) -> Vllm | None:
    release, file = section.entries.get("release"), section.entries.get("catalog")
    named = release or file
    if not named:
        return None
    from launchspec.catalog import load_catalog, read_catalog

    version = release.data if release else None
    catalog = read_catalog(file.data, version, named.at) if file else load_catalog(version, named.at)
    return Vllm(
        catalog.release, catalog, _words(section, "extra-env"), _words(section, "extra-flags"), named.at
    )


def _model_config(section: Section) -> ModelConfig | None:
    path, measured = section.entries.get("path"), section.entries.get("kv-bytes-per-token")
    if measured and not path:
        raise SpecError(
            "model-config needs a path", measured.edit_of().key_at, hint="name the model's config.json"
        )
    return ModelConfig(path.data, measured.data if measured else None, path.at) if path else None
