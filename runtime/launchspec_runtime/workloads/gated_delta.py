"""FLA's chunked gated delta rule on seeded random tensors, with the shapes of a model's config.json."""

from __future__ import annotations

import argparse
import hashlib
import itertools
import json
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

LENGTHS = (300, 1000, 4000, 9000)

# The tensors that a call passes are part of the tuning key, so each form is tuned separately.
FORMS = {
    "prefill": "returns the final state, as generation does",
    "plain": "no state, as scoring does",
    "continue": "starts from a state and returns the next",
    "packed": "as continue, with the batch packed into one row by cu_seqlens",
}
_FIELDS = ("linear_num_key_heads", "linear_num_value_heads", "linear_key_head_dim", "linear_value_head_dim")
_DTYPES = ("bfloat16", "float16", "float32")


class WorkloadError(Exception):
    """The config does not describe a gated-delta-rule model."""


class Shapes(NamedTuple):
    key_heads: int
    value_heads: int
    key_dim: int
    value_dim: int
    dtype: str = "bfloat16"


def read_shapes(path: Path) -> Shapes:
    """Read a Qwen3-Next or Qwen3.5 style config.json, or the folder that holds it."""
    file = path / "config.json" if path.is_dir() else path
    try:
        config = json.loads(file.read_bytes())
    except OSError as error:
        raise WorkloadError(f"cannot read {file}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise WorkloadError(f"{file} is not JSON: {error}") from None
    if not isinstance(config, dict):
        raise WorkloadError(f"{file} must hold a JSON object")
    if isinstance(config.get("text_config"), dict):
        config = {**config, **{name: value for name, value in config["text_config"].items() if value}}
    bad = [name for name in _FIELDS if type(config.get(name)) is not int or config[name] < 1]
    if bad:
        raise WorkloadError(
            f"{file} needs a positive whole number for {', '.join(bad)}; "
            "for a model with other layers, give a command after --"
        )
    dtype = config.get("dtype") or config.get("torch_dtype") or "bfloat16"
    if dtype not in _DTYPES:
        raise WorkloadError(f"{file} has dtype {dtype}; the workload takes {', '.join(_DTYPES)}")
    return Shapes._make([*(config[name] for name in _FIELDS), dtype])


def command(
    config: Path,
    lengths: Sequence[int] = LENGTHS,
    batches: Sequence[int] = (1,),
    forms: Sequence[str] = ("prefill",),
) -> list[str]:
    """Return the command line that runs this workload in a separate process."""
    options = ["--lengths", *map(str, lengths), "--batches", *map(str, batches), "--forms", *forms]
    return [sys.executable, "-m", "launchspec_runtime.workloads.gated_delta", str(config), *options]


def make_inputs(shapes: Shapes, length: int, batch: int = 1, form: str = "prefill") -> dict[str, Any]:
    """Build arguments for `chunk_gated_delta_rule`. As in transformers, q and k have as many heads as v."""
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    generator = torch.Generator(device).manual_seed(length * 1000 + batch)
    dtype = getattr(torch, shapes.dtype)

    def random(*size: int) -> Any:
        return torch.randn(size, generator=generator, device=device)

    tokens = (1, batch * length) if form == "packed" else (batch, length)
    rows = (*tokens, shapes.value_heads)
    inputs = {
        "q": random(*rows, shapes.key_dim).to(dtype),
        "k": random(*rows, shapes.key_dim).to(dtype),
        "v": random(*rows, shapes.value_dim).to(dtype),
        "g": torch.nn.functional.logsigmoid(random(*rows) + 3),
        "beta": random(*rows).sigmoid().to(dtype),
        "output_final_state": form != "plain",
        "use_qk_l2norm_in_kernel": True,
    }
    if form in ("continue", "packed"):
        inputs["initial_state"] = random(batch, shapes.value_heads, shapes.key_dim, shapes.value_dim)
    if form == "packed":
        inputs["cu_seqlens"] = torch.arange(batch + 1, device=device, dtype=torch.int32) * length
    return inputs


def run(
    shapes: Shapes,
    lengths: Sequence[int] = LENGTHS,
    batches: Sequence[int] = (1,),
    forms: Sequence[str] = ("prefill",),
) -> list[Any]:
    """Run every combination, wait for the device, and return the output tensors."""
    import torch
    from fla.ops.gated_delta_rule import chunk_gated_delta_rule

    outputs: list[Any] = []
    with torch.no_grad():
        for form, batch, length in itertools.product(forms, batches, lengths):
            results = chunk_gated_delta_rule(**make_inputs(shapes, length, batch, form))
            outputs += [result for result in results if result is not None]
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return outputs


def digest(outputs: Sequence[Any]) -> str:
    """Hash the outputs. Two hashes are equal only if the outputs are bit-identical."""
    import torch

    total = hashlib.sha256()
    for output in outputs:
        total.update(output.contiguous().view(torch.uint8).cpu().numpy())
    return total.hexdigest()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("--lengths", type=int, nargs="+", default=LENGTHS)
    parser.add_argument("--batches", type=int, nargs="+", default=[1])
    parser.add_argument("--forms", choices=FORMS, nargs="+", default=["prefill"])
    args = parser.parse_args()
    try:
        shapes = read_shapes(args.config)
    except WorkloadError as error:
        parser.exit(2, f"error: {error}\n")

    import torch
    import triton

    if not torch.cuda.is_available() and not triton.knobs.runtime.interpret:
        parser.exit(2, "error: the gated delta rule workload needs a GPU, and torch finds none\n")
    import fla.ops.gated_delta_rule  # noqa: F401  (outside the time that is reported)

    start = time.perf_counter()
    outputs = run(shapes, args.lengths, args.batches, args.forms)
    print(json.dumps({"seconds": round(time.perf_counter() - start, 3), "sha256": digest(outputs)}))
    return 0


if __name__ == "__main__":
    sys.exit(main())
