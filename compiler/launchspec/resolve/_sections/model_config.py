"""`model-config`: the model's config.json, for the checks of its fit."""

from __future__ import annotations

from launchspec._rules import Rule
from launchspec.resolve._launch.model import ModelConfig
from launchspec.resolve._layers.merge import Section


def read(section: Section) -> ModelConfig | None:
    path, measured = section.entries.get("path"), section.entries.get("kv-bytes-per-token")
    if measured and not path:
        raise Rule.BAD_MODEL_CONFIG.error(
            "model-config needs a path", measured.edit_of().key_at, hint="name the model's config.json"
        )
    return ModelConfig(path.data, measured.data if measured else None, path.at) if path else None
