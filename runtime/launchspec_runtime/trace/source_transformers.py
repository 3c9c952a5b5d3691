"""Capture by running the model with transformers, one prompt at a time, on a GPU if there is one."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from launchspec_runtime.trace.layout import read_layout
from launchspec_runtime.trace.model import CaptureError, Deliver, ExpertLayout, Generation, Prompt, explaining
from launchspec_runtime.trace.table import TraceTable
from launchspec_runtime.trace.version_pins import check_pins, installed_versions

_DTYPES = {"half": "float16", "float": "float32"}


class TransformersSource:
    api = "transformers.generate"
    sees_drafts = False
    layout: ExpertLayout
    model: Any
    tokenizer: Any

    def __init__(self, table: TraceTable) -> None:
        versions = installed_versions(with_vllm=False)
        check_pins(table.pins, versions, "transformers")
        import torch

        self._table = table
        with explaining(f"transformers cannot load {table.model}"):
            self._load(table)
        self._experts = _expert_modules(self.model)
        if not self._experts:
            raise CaptureError(
                f"the experts of {type(self.model).__name__} cannot be traced through transformers",
                "use --source vllm",
            )
        sizes = [sum(weight.nbytes for weight in module.parameters()) for module in self._experts.values()]
        self.layout = replace(
            self.layout,
            moe_layers=list(self._experts),
            expert_bytes=[size // self.layout.experts for size in sizes] if all(sizes) else None,
        )
        self.environment = {
            **versions,
            "torch_cuda": torch.version.cuda,
            "gpu": torch.cuda.get_device_name() if self.model.device.type == "cuda" else None,
            "model": table.model,
            "dtype": str(self.model.dtype).removeprefix("torch."),
            "tensor_parallel_size": 1,
            "max_num_batched_tokens": None,
            "max_num_seqs": 1,
            "prefix_caching": False,
            "chunked_prefill": False,
            "attention_backend": self.model.config._attn_implementation,
        }

    def _load(self, table: TraceTable) -> None:
        import torch
        import transformers

        trust = {"trust_remote_code": bool(table.flag("trust-remote-code"))}
        revision = table.option("revision")
        config = transformers.AutoConfig.from_pretrained(
            table.option("hf-config-path") or table.model,
            revision=revision,
            **trust,
            **table.json_option("hf-overrides"),
        )
        self.layout = read_layout(config.get_text_config().to_dict(), table.model, dense_layers=[])
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(
            table.option("tokenizer") or table.model,
            revision=table.option("tokenizer-revision") or (None if table.option("tokenizer") else revision),
            **trust,
        )
        self._template = table.chat_template
        if not (self._template or self.tokenizer.chat_template):
            raise CaptureError(f"{table.model} has no chat template", "give the launch a `chat-template`")
        dtype = table.option("dtype") or "auto"
        model = transformers.AutoModelForCausalLM.from_pretrained(
            table.model, config=config, revision=revision, dtype=_DTYPES.get(dtype, dtype), **trust
        )
        self.model = model.to("cuda" if torch.cuda.is_available() else "cpu").eval()
        # Plain greedy decoding, whatever penalties the model's own defaults add.
        stop = model.generation_config.eos_token_id
        self.model.generation_config = transformers.GenerationConfig(
            eos_token_id=stop, pad_token_id=stop[0] if isinstance(stop, list) else stop
        )
        self._context = _token_count(table.option("max-model-len")) or getattr(
            config.get_text_config(), "max_position_embeddings", None
        )

    def count_tokens(self, text: str) -> int:
        return len(self.tokenizer.encode(text, add_special_tokens=False))

    def generate(self, prompts: Sequence[Prompt], deliver: Deliver) -> None:
        import torch

        # Validate all prompts first, since running one can take minutes.
        with explaining("the chat template failed"):
            encoded = [self._encode(prompt) for prompt in prompts]
        for index, (prompt, (ids, length)) in enumerate(zip(prompts, encoded, strict=True)):
            inputs = torch.tensor([ids], device=self.model.device)
            with explaining(f"row {prompt.id} failed"), self._recording() as seen, torch.inference_mode():
                output = self.model.generate(
                    inputs,
                    attention_mask=torch.ones_like(inputs),
                    do_sample=False,
                    max_new_tokens=length,
                    min_new_tokens=length if prompt.exact else None,
                )
            deliver(index, Generation(ids, output[0, len(ids) :].tolist(), self._stacked(seen)))

    def close(self) -> None:
        del self.model, self._experts

    def _encode(self, prompt: Prompt) -> tuple[list[int], int]:
        """Return the prompt's tokens, and the number of tokens to generate."""
        text = self.tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt.text}],
            chat_template=self._template,
            **{"add_generation_prompt": True, **self._table.template_kwargs, "tokenize": False},
        )
        ids = self.tokenizer.encode(text, add_special_tokens=False)
        room = self._context - len(ids) if self._context else prompt.max_tokens
        if room < (prompt.max_tokens if prompt.exact else 1):
            raise CaptureError(
                f"row {prompt.id} has {len(ids)} prompt tokens and up to {prompt.max_tokens} to decode, "
                f"but the context is {self._context}",
                "raise max-model-len, or shorten the prompt",
            )
        return ids, min(room, prompt.max_tokens)

    @contextmanager
    def _recording(self) -> Iterator[dict[int, list[Any]]]:
        seen: dict[int, list[Any]] = {layer: [] for layer in self._experts}
        with ExitStack() as hooks:
            for layer, module in self._experts.items():
                hooks.enter_context(module.register_forward_pre_hook(partial(self._save_ids, seen[layer])))
            yield seen

    def _save_ids(self, calls: list[Any], module: Any, arguments: tuple[Any, ...]) -> None:
        """Save the ids passed to an experts module. Router logits would miss biases, groups and ties."""
        ids = arguments[1] if len(arguments) > 1 else None
        if ids is None or ids.is_floating_point() or ids.shape[-1] != self.layout.top_k:
            raise CaptureError(
                f"{type(module).__name__} is not given expert ids, so transformers cannot trace this model",
                "use --source vllm",
            )
        calls.append(ids.clone())

    def _stacked(self, seen: dict[int, list[Any]]) -> Any:
        """Return the routes as a numpy array, or None if a layer's experts were never called."""
        import torch

        if not all(seen.values()):
            return None
        top_k = self.layout.top_k
        columns = [torch.cat([ids.reshape(-1, top_k) for ids in calls]).short() for calls in seen.values()]
        routes = torch.zeros((len(columns[0]), self.layout.layers, top_k), dtype=torch.int16)
        routes[:, list(seen)] = torch.stack(columns, dim=1).cpu()
        return routes.numpy()


def _expert_modules(model: Any) -> dict[int, Any]:
    """Find each layer's module that holds all its experts and is called with their ids."""
    found = {}
    for name, module in model.named_modules():
        match = re.search(r"(?:^|\.)(?:layers|blocks)\.(\d+)\.(?:\w+\.)?experts$", name)
        if match and "mtp" not in name and type(module).__name__ not in ("ModuleList", "ModuleDict"):
            found[int(match[1])] = module
    return found


def _token_count(text: str | None) -> int | None:
    """Parse a length as vLLM does, where 8k is 8000 and 8K is 8192. Return None for `auto`."""
    match = re.fullmatch(r"([0-9.]+)([kKmM]?)", text or "")
    scale = {"": 1, "k": 10**3, "K": 2**10, "m": 10**6, "M": 2**20}
    return int(float(match[1]) * scale[match[2]]) if match else None
