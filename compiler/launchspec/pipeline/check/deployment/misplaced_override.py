"""Keys of `hf-overrides` at a level of the config where the model does not look for them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from launchspec.base.problems import Position, Problem
from launchspec.base.rules import Rule
from launchspec.pipeline.check.deployment.default_values import Read, json_object, unless_unknown
from launchspec.pipeline.resolve.launch.model import Setting
from launchspec.pipeline.resolve.launch.serve_flags import ServeFlags

FLAGS = frozenset({"hf-overrides"})
_TEXT_PARTS = ("text_config",), ("llm_config",), ("language_config",), ("thinker_config", "text_config")
# The text model's, even where its part of the file leaves them out or the top repeats them.
_TEXT_KEYS = {"rope_parameters", "rope_scaling", "rope_theta", "max_position_embeddings"}
_ROPE_KEYS = {"rope_type", "factor"}
# These mean something at the top, wherever else they stand.
_TOP_KEYS = {
    "architectures", "model_type", "auto_map", "dtype", "torch_dtype", "quantization_config",
    "tie_word_embeddings", "bos_token_id", "eos_token_id", "pad_token_id", "is_causal", "num_labels",
    "id2label", "label2id", "problem_type",
}  # fmt: skip
# Their config classes pass a key on to the text part.
_FORWARDING = "hunyuan_vl", "ultravox"


@unless_unknown
def check_override_levels(flags: ServeFlags, read: Read, written: Setting | None = None) -> Iterator[Problem]:
    """The overrides that vLLM would take and not apply.

    `read` gives a file of the model by its name. With the flag's setting, a problem points at its own key.
    """
    overrides = flags.mapping("hf-overrides")
    config = json_object(read("config.json")) if overrides else {}
    if not config or config.get("model_type") in _FORWARDING:
        return

    def place(key: str) -> Position:
        return written.position(key) if written else flags["hf-overrides"].at

    path = next((path for path in _TEXT_PARTS if _part(config, path)), ())
    for key in overrides:
        if home := _home(key, path, config, overrides):
            yield Rule.MISPLACED_OVERRIDE.problem(
                f"hf-overrides sets {key} at the top of the config, but this model reads it from {home}",
                place(key),
                hint=f"move it under {home}",
            )
    # The class of a file with other parts, such as vision_config, makes a text part that the file lacks.
    has_parts = any(key.endswith("_config") and key != "quantization_config" for key in config)
    if "text_config" in overrides and not has_parts:
        message = "hf-overrides sets text_config, but this model's config has no such part"
        yield Rule.MISPLACED_OVERRIDE.problem(
            message, place("text_config"), hint="move its keys up one level"
        )


def _home(key: str, path: tuple[str, ...], config: Mapping[str, Any], overrides: Mapping[str, Any]) -> str:
    """The place where a top-level override belongs, or "" where that is the top."""
    if key in _ROPE_KEYS and key not in config:
        return ".".join((*path, "rope_parameters"))
    if not path or key in _TOP_KEYS or key in _part(overrides, path):
        return ""
    return ".".join(path) if key in _TEXT_KEYS or (key in _part(config, path) and key not in config) else ""


def _part(data: Mapping[str, Any], path: tuple[str, ...]) -> Mapping[str, Any]:
    for key in path:
        inner = data.get(key)
        data = inner if isinstance(inner, dict) else {}
    return data
