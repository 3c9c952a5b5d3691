"""Write safetensors files of random weights for a Qwen3 or Qwen3-MoE config, in the published layout.

The weights are scaled so that answers depend on the prompt, which those of vLLM's dummy loader do not.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_SHARD_BYTES = 4 * 10**9


def shapes(config: dict[str, Any]) -> Iterator[tuple[str, tuple[int, ...]]]:
    hidden, head = config["hidden_size"], config["head_dim"]
    queries, keys = config["num_attention_heads"] * head, config["num_key_value_heads"] * head
    experts = config.get("num_experts", 0)
    width = config["moe_intermediate_size" if experts else "intermediate_size"]
    layer: dict[str, tuple[int, ...]] = {"input_layernorm": (hidden,), "post_attention_layernorm": (hidden,)}
    attention = {"q_proj": (queries, hidden), "k_proj": (keys, hidden), "v_proj": (keys, hidden)}
    for name, shape in {
        **attention,
        "o_proj": (hidden, queries),
        "q_norm": (head,),
        "k_norm": (head,),
    }.items():
        layer[f"self_attn.{name}"] = shape
    for block in [f"mlp.experts.{number}" for number in range(experts)] or ["mlp"]:
        layer[f"{block}.gate_proj"] = layer[f"{block}.up_proj"] = width, hidden
        layer[f"{block}.down_proj"] = hidden, width
    if experts:
        layer["mlp.gate"] = experts, hidden
    yield "model.embed_tokens.weight", (config["vocab_size"], hidden)
    for number in range(config["num_hidden_layers"]):
        yield from ((f"model.layers.{number}.{name}.weight", shape) for name, shape in layer.items())
    yield "model.norm.weight", (hidden,)
    yield "lm_head.weight", (config["vocab_size"], hidden)


def write(folder: Path, device: str = "cuda") -> None:
    import torch
    from safetensors.torch import save_file

    config = json.loads((folder / "config.json").read_bytes())
    generator = torch.Generator(device).manual_seed(0)

    def tensor(name: str, shape: tuple[int, ...]) -> torch.Tensor:
        if len(shape) == 1:
            return torch.ones(shape, dtype=torch.bfloat16)
        spread = 1 if "embed" in name else shape[1] ** -0.5
        # Small steps along the residual stream keep a rounding error from growing with depth.
        if "down_proj" in name:
            spread /= math.sqrt(config["num_hidden_layers"])
        values = torch.empty(shape, dtype=torch.bfloat16, device=device)
        return values.normal_(0, spread, generator=generator).cpu()

    shards: dict[int, dict[str, tuple[int, ...]]] = {}
    total = 0
    for name, shape in shapes(config):
        shards.setdefault(total // _SHARD_BYTES, {})[name] = shape
        total += 2 * math.prod(shape)
    files = {}
    for number, shard in enumerate(shards.values(), 1):
        file = f"model-{number:05}-of-{len(shards):05}.safetensors"
        save_file(
            {name: tensor(name, shape) for name, shape in shard.items()}, folder / file, {"format": "pt"}
        )
        files |= dict.fromkeys(shard, file)
    index = {"metadata": {"total_size": total}, "weight_map": files}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))


if __name__ == "__main__":
    import sys

    write(Path(sys.argv[1]))
