"""The published shapes of some models, as configs, and the launches that preflight's tests make of them."""

import json


def _config(architecture, model_type, layers, hidden, intermediate, vocabulary, heads, kv_heads, **others):
    return {
        "architectures": [architecture],
        "model_type": model_type,
        "dtype": "bfloat16",
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "intermediate_size": intermediate,
        "vocab_size": vocabulary,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "max_position_embeddings": 131072,
    } | others


def qwen3_8b(layers=36, **others):
    return _config("Qwen3ForCausalLM", "qwen3", layers, 4096, 12288, 151936, 32, 8, head_dim=128) | {
        "max_position_embeddings": 40960,
        **others,
    }


def qwen3_32b():
    return qwen3_8b(64, hidden_size=5120, intermediate_size=25600, num_attention_heads=64)


def qwen3_30b(layers=48, **others):
    experts = {"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768}
    shape = _config("Qwen3MoeForCausalLM", "qwen3_moe", layers, 2048, 6144, 151936, 32, 4, head_dim=128)
    return shape | experts | {"max_position_embeddings": 40960} | others


def llama_8b(layers=32, **others):
    return _config("LlamaForCausalLM", "llama", layers, 4096, 14336, 128256, 32, 8, **others)


def eagle3_of_llama_8b():
    return llama_8b(1, dtype="float16", draft_vocab_size=32000)


def gemma3_12b(layers=48):
    shape = _config("Gemma3ForCausalLM", "gemma3_text", layers, 3840, 15360, 262208, 16, 8, head_dim=256)
    return shape | {"sliding_window": 1024, "rope_scaling": {"rope_type": "linear", "factor": 8.0}}


def gpt_oss_20b(layers):
    shape = _config("GptOssForCausalLM", "gpt_oss", layers, 2880, 2880, 201088, 64, 8, head_dim=64)
    return shape | {"num_local_experts": 32, "num_experts_per_tok": 4, "sliding_window": 128}


def deepseek_v3(layers):
    shape = _config("DeepseekV3ForCausalLM", "deepseek_v3", layers, 7168, 18432, 129280, 128, 128)
    return shape | {"topk_method": "noaux_tc", "scoring_func": "sigmoid", "num_nextn_predict_layers": 1}


def deepseek_v2_lite():
    shape = _config("DeepseekV2ForCausalLM", "deepseek_v2", 27, 2048, 10944, 102400, 16, 16)
    experts = {"n_routed_experts": 64, "n_shared_experts": 2, "num_experts_per_tok": 6, "n_group": 1}
    routing = {"topk_group": 1, "topk_method": "greedy", "first_k_dense_replace": 1}
    return shape | experts | routing | {"moe_intermediate_size": 1408, "q_lora_rank": None}


def jamba(layers=32):
    """Jamba Mini, in which every eighth layer has attention and every second one has experts."""
    shape = _config("JambaForCausalLM", "jamba", layers, 4096, 14336, 65536, 32, 8)
    return shape | {"num_experts": 16, "attn_layer_period": 8, "attn_layer_offset": 4}


def qwen35_27b(layers=64):
    text = _config("", "qwen3_5_text", layers, 5120, 17408, 248320, 24, 4, head_dim=256)
    rope = {"rope_type": "default", "mrope_section": [11, 11, 10], "partial_rotary_factor": 0.25}
    text |= {"linear_num_key_heads": 16, "linear_num_value_heads": 48, "mamba_ssm_dtype": "float32"}
    text |= {"max_position_embeddings": 262144, "rope_parameters": rope | {"rope_theta": 10**7}}
    del text["architectures"]
    return {
        "architectures": ["Qwen3_5ForConditionalGeneration"],
        "model_type": "qwen3_5",
        "text_config": text,
        "vision_config": {"out_hidden_size": 5120, "deepstack_visual_indexes": []},
    }


def add_launch(project, name, config, serve=(), draft=None, **sections):
    """Write a launch with its model's config. A section that is None is left out."""
    files = {"path": config, "draft": draft}
    for key in [key for key in files if files[key]]:
        project.write(f"specs/{name}.{key}.json", json.dumps(files[key]))
    named = {key: f"{name}.{key}.json" for key in files if files[key]}
    launch = {"kind": "launch", "name": name, "vllm": "0.25.0", "gpu": "H100", "model-config": named or None}
    launch |= {"serve": {"model": "example/model", **dict(serve)}, **sections}
    kept = {key: value for key, value in launch.items() if value is not None}
    project.write(f"specs/{name}.yaml", json.dumps(kept, indent=1))


def by_name(result):
    assert "Traceback" not in result.err
    return {row["name"]: row for row in result.json["launches"]}


def problems_of(result, name):
    return [problem for problem in result.json["problems"] if name in problem["launches"]]


def line_of(project, problem):
    """The text of the spec line at which a problem is shown first."""
    place = problem["positions"][0]
    return project.read(place["file"]).splitlines()[place["line"] - 1].strip(" ,").replace('"', "")
