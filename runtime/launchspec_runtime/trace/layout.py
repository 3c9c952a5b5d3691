"""Read a model's MoE layers and expert counts from its config."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from launchspec_runtime.trace.model import CaptureError, ExpertLayout, brief
from launchspec_runtime.trace.table import TraceTable

_EXPERTS = ("num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts")
_TOP_K = ("num_experts_per_tok", "num_experts_per_token", "top_k_experts", "moe_topk", "moe_k")


def read_layout(config: Mapping[str, Any], model: str, dense_layers: list[int] | None) -> ExpertLayout:
    """Return the layers and experts that a config describes. `dense_layers` overrides the config."""
    config = config.get("text_config") or config
    experts, top_k = (_first_count(config, keys) for keys in (_EXPERTS, _TOP_K))
    layers = _first_count(config, ("num_hidden_layers",)) or len(config.get("layers_block_type") or ())
    if dense_layers is None:
        moe_layers = [layer for layer in range(layers) if _has_experts(config, layer)]
    else:
        moe_layers = [layer for layer in range(layers) if layer not in dense_layers]
    if experts < 2 or not top_k or not moe_layers:
        raise CaptureError(f"{model} has no routed experts", "only a mixture-of-experts model can be traced")
    return ExpertLayout(layers, moe_layers, experts, top_k)


def _first_count(config: Mapping[str, Any], keys: tuple[str, ...]) -> int:
    return next((int(config[key]) for key in keys if isinstance(config.get(key), int) and config[key]), 0)


def _has_experts(config: Mapping[str, Any], layer: int) -> bool:
    """Check whether a layer has experts. Each model family marks its dense layers differently."""
    if kinds := config.get("mlp_layer_types"):
        return bool(kinds[layer] != "dense")
    if config.get("moe_layers") is not None:
        return layer in config["moe_layers"]
    if pattern := config.get("hybrid_override_pattern"):
        return bool(pattern[layer] == "E")
    if "moe" in (kinds := config.get("layers_block_type") or ()):
        return bool(kinds[layer] == "moe")
    if period := config.get("expert_layer_period"):
        return bool(layer % period == config.get("expert_layer_offset", 0))
    if isinstance(frequency := config.get("moe_layer_freq") or 1, list):
        return bool(frequency[layer])
    first = _first_count(config, ("first_k_dense_replace", "num_dense_layers", "moe_layer_start_index"))
    step = _first_count(config, ("decoder_sparse_step", "interleave_moe_layer_step", "moe_layer_interval"))
    return (
        layer >= first
        and not 0 <= config.get("moe_layer_end_index", -1) < layer
        and layer not in (config.get("mlp_only_layers") or ())
        and layer % frequency == 0
        and (layer + 1) % (step or 1) == 0
    )


def fetch_config(table: TraceTable) -> dict[str, Any]:
    """Read the launch's config.json from a folder or the Hub, without loading the model."""
    folder = table.option("hf-config-path") or table.model
    path = Path(folder) / "config.json"
    try:
        if not path.is_file():
            from huggingface_hub import hf_hub_download

            path = Path(hf_hub_download(folder, "config.json", revision=table.option("revision")))
        return {**json.loads(path.read_bytes()), **table.json_option("hf-overrides")}
    except (ImportError, OSError, ValueError, TypeError) as error:
        raise CaptureError(
            f"cannot read the config.json of {folder}, which says which layers have experts: {brief(error)}",
            "pass --model with a folder that holds a copy",
        ) from None
