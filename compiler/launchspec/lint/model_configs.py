"""Read `--model-config NAME=PATH`, which stands in for a model that only the serving machine has."""

from __future__ import annotations

import os
from collections.abc import Sequence

from launchspec.base.problems import option_at
from launchspec.base.rules import Rule
from launchspec.base.source import read_file
from launchspec.base.value_text import as_mapping
from launchspec.pipeline.resolve.launch.model import ModelConfig


def read_model_configs(options: Sequence[str]) -> dict[str, ModelConfig]:
    """Return the config of each model, by the name or path that starts give it."""
    configs = {}
    for option in options:
        name, _, path = option.partition("=")
        if not (name and path):
            hint = "write it as /models/qwen=configs/qwen, with a config.json or the folder that has one"
            raise Rule.USAGE.error(f'--model-config takes NAME=PATH, not "{option}"', hint=hint)
        folder = os.path.abspath(path) if os.path.isdir(path) else None
        file = read_file(os.path.join(path, "config.json") if folder else path)
        if not as_mapping(file.text):
            raise Rule.BAD_MODEL_CONFIG.error(f"{file.name} is not a model's config")
        configs[name.rstrip("/")] = ModelConfig(file, folder, option_at("--model-config", option))
    return configs
