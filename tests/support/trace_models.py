"""Tiny random models, fixtures and traces for the tests of expert tracing."""

import hashlib
import json

import numpy as np

CHAT_TEMPLATE = (
    "{% for message in messages %}<|user|>{{ message.content }}{% endfor %}"
    "{% if add_generation_prompt %}<|bot|>{% if enable_thinking is false %}no thinking{% endif %}{% endif %}"
)
END = 256

_SMALL = {
    "vocab_size": 264,
    "hidden_size": 32,
    "intermediate_size": 16,
    "num_hidden_layers": 4,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
    "initializer_range": 0.2,
    "bos_token_id": None,
    "pad_token_id": None,
    "eos_token_id": END,
}
_QWEN = {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 16, "head_dim": 16}
_LINEAR = {f"linear_{key}": 8 for key in ("key_head_dim", "value_head_dim")}
_MLA = {"q_lora_rank": 8, "kv_lora_rank": 8, "qk_rope_head_dim": 8, "qk_nope_head_dim": 8, "v_head_dim": 8}
FAMILIES = {
    "qwen3_moe": {**_QWEN, "mlp_only_layers": [0]},
    "qwen3_next": {**_QWEN, **_LINEAR, "shared_expert_intermediate_size": 16, "decoder_sparse_step": 2},
    "mixtral": {"num_local_experts": 8, "num_experts_per_tok": 2},
    "olmoe": {"num_experts": 8, "num_experts_per_tok": 2},
    "granitemoe": {"num_local_experts": 8, "num_experts_per_tok": 2},
    "gpt_oss": {"num_local_experts": 8, "num_experts_per_tok": 2, "head_dim": 16},
    "deepseek_v3": {
        **_MLA,
        "n_routed_experts": 8,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 16,
        "n_group": 4,
        "topk_group": 2,
        "first_k_dense_replace": 2,
    },
    "glm4_moe": {
        "n_routed_experts": 8,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 16,
        "head_dim": 16,
    },
    "llama4_text": {"num_local_experts": 8, "intermediate_size_mlp": 16, "head_dim": 16},
    "qwen3": {"head_dim": 16},
}


def save_model(folder, family="qwen3_moe", dtype="float32", **changes):
    """A model with a tokenizer of one token a byte."""
    import tokenizers
    import torch
    import transformers

    torch.set_num_threads(1)
    torch.manual_seed(0)
    transformers.logging.disable_progress_bar()
    config = transformers.AutoConfig.for_model(family, **_SMALL | FAMILIES[family] | changes)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, buffer in model.named_buffers():
        if name.endswith("e_score_correction_bias"):
            buffer.normal_(std=0.3)
    model.to(getattr(torch, dtype)).save_pretrained(folder)

    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    core = tokenizers.Tokenizer(tokenizers.models.BPE({byte: at for at, byte in enumerate(alphabet)}, []))
    core.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    core.add_special_tokens(["<|end|>", "<|user|>", "<|bot|>", *(f"<|spare{at}|>" for at in range(5))])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<|end|>")
    tokenizer.chat_template = CHAT_TEMPLATE
    tokenizer.save_pretrained(folder)
    return folder


def fixture_row(index, prompt, output_length=5, **changes):
    return {
        "fixture_index": index,
        "row_id": 10 + index,
        "chat_id": index,
        "parent_chat_id": -1,
        "turn": 1,
        "input_length": len(prompt),
        "output_length": output_length,
        "hash_ids": [index],
        "prompt": prompt,
        "prompt_sha256": hashlib.sha256(prompt.encode()).hexdigest(),
    } | changes


OPENING = "The lighthouse keeper counted the ships."
CHATS = [
    fixture_row(0, OPENING, 6, hash_ids=[1, 2, 3]),
    fixture_row(1, "def area(r): return 3.14 * r * r", 1),
    fixture_row(2, f"{OPENING} How many were there?", 9, parent_chat_id="0", turn=2, hash_ids=[1, 2, 7, 8]),
]


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def random_routes(rows, layers=3, experts=8, top_k=2, seed=0):
    """Distinct experts in each cell, the low numbers more often."""
    noise = np.random.default_rng(seed).gumbel(size=(rows, layers, experts)) - np.log1p(np.arange(experts))
    return np.argsort(-noise, axis=2)[:, :, :top_k].astype(np.int16)


def save_trace(folder, requests, experts=8, steps=None, model=(), environment=(), contract=()):
    """A capture's folder from (label, prompt length, routes) for each request."""
    folder.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(folder / "routes.npz", **{f"row_{at}": one[2] for at, one in enumerate(requests)})
    if steps:
        np.savez_compressed(folder / "steps.npz", **steps)
    _, layers, top_k = requests[0][2].shape
    report = {
        "schema_version": "launchspec.trace.v1",
        "environment": {"model": "tiny", **dict(environment)},
        "capture_contract": {"routes_npz": "routes.npz", "draft_rows": "captured" if steps else "none"}
        | dict(contract),
        "model": {"layers": layers, "moe_layers": [*range(layers)], "experts": experts, "top_k": top_k}
        | dict(model),
        "requests": [
            {"row_id": at, "label": label, "prompt_tokens_vllm": n, "generated_tokens": len(routes) - n + 1}
            for at, (label, n, routes) in enumerate(requests)
        ],
    }
    (folder / "report.json").write_text(json.dumps(report))
    return folder
