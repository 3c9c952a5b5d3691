"""Write safetensors files of random weights for a Qwen3 or Qwen3-MoE config, with the published names.

The weights are scaled so that answers depend on the prompt, which those of vLLM's dummy loader do not.
"""

from __future__ import annotations

import json
import math
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))
import checkpoints

_SHARD_BYTES = 4 * 10**9


def write(folder: Path, device: str = "cuda") -> None:
    import torch
    from safetensors.torch import save_file

    config = json.loads((folder / "config.json").read_bytes())
    generator = torch.Generator(device).manual_seed(0)

    def tensor(name: str, shape: list[int]) -> torch.Tensor:
        if len(shape) == 1:
            return torch.ones(shape, dtype=torch.bfloat16)
        spread = 1 if "embed" in name else shape[1] ** -0.5
        # Small steps along the residual stream keep a rounding error from growing with depth.
        if "down_proj" in name:
            spread /= math.sqrt(config["num_hidden_layers"])
        values = torch.empty(shape, dtype=torch.bfloat16, device=device)
        return values.normal_(0, spread, generator=generator).cpu()

    shards: dict[int, dict[str, list[int]]] = {}
    total = 0
    for name, (_, *shape) in checkpoints.qwen3(config)[1].items():
        shards.setdefault(total // _SHARD_BYTES, {})[name] = shape
        total += 2 * math.prod(shape)
    files = {}
    for number, shard in enumerate(shards.values(), 1):
        file = f"model-{number:05}-of-{len(shards):05}.safetensors"
        save_file(
            {name: tensor(name, shape) for name, shape in shard.items()}, folder / file, {"format": "pt"}
        )
        # safetensors leaves the file to its owner, and the benchmark can serve it as another user.
        (folder / file).chmod(0o644)
        files |= dict.fromkeys(shard, file)
    index = {"metadata": {"total_size": total}, "weight_map": files}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
