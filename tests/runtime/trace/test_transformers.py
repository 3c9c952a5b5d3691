"""Capture through transformers, on a tiny random model of each family."""

import json

import numpy as np
import pytest

import trace_models
from launchspec_runtime.trace.layout import read_layout
from launchspec_runtime.trace.model import CaptureError, Prompt
from launchspec_runtime.trace.source_transformers import TransformersSource
from launchspec_runtime.trace.table import TraceTable

pytestmark = pytest.mark.torch

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")

MOE_LAYERS = {"qwen3_moe": [1, 2, 3], "qwen3_next": [1, 3], "deepseek_v3": [2, 3], "glm4_moe": [1, 2, 3]}


def source_for(folder):
    arguments = {"model": ["--model", str(folder)]}
    return TransformersSource(
        TraceTable("t", "l", "transformers", arguments, {}, [], None, 1, True, {}, {}, None, None)
    )


def run(source, text="Which experts?", tokens=6, exact=True):
    results = []
    source.generate([Prompt("0", "label", text, tokens, exact)], lambda _, one: results.append(one))
    return results[0]


@pytest.mark.parametrize(
    "family", [family for family in trace_models.FAMILIES if family not in ("qwen3", "llama4_text")]
)
def test_the_recorded_experts_are_those_that_shaped_each_token(tmp_path, family):
    source = source_for(trace_models.save_model(tmp_path, family))
    generation, layout = run(source), source.layout
    assert (layout.moe_layers, layout.experts) == (MOE_LAYERS.get(family, [0, 1, 2, 3]), 8)
    assert generation.routes.shape == (len("Which experts?") + 2 + 6 - 1, 4, 2)
    # What the vLLM sources read from the config alone is what the built model has.
    config = json.loads((tmp_path / "config.json").read_text())
    assert read_layout(config, "tiny", None).moe_layers == layout.moe_layers

    # An outside witness: only an expert that a token really used gets a gradient from it.
    ids = torch.tensor([[*generation.prompt_ids, *generation.output_ids[:-1]]], device=source.model.device)
    layer = layout.moe_layers[-1]
    name = next(n for n, _ in source.model.named_modules() if f".{layer}." in n and n.endswith(".experts"))
    experts, outputs = source.model.get_submodule(name), []
    experts.register_forward_hook(lambda module, given, output: outputs.append(output))
    source.model(ids)
    for position, row in enumerate(outputs[0].flatten(0, -2)):
        (gradient,) = torch.autograd.grad(row.sum(), experts.down_proj, retain_graph=True)
        used = gradient.flatten(1).any(dim=1).nonzero().ravel().tolist()
        assert sorted(generation.routes[position, layer]) == used
    assert layout.expert_bytes[-1] >= 3 * 32 * 16 * 4


def test_deepseeks_experts_are_not_the_top_of_its_logits(tmp_path):
    source = source_for(trace_models.save_model(tmp_path, "deepseek_v3"))
    router, tops = source.model.model.layers[3].mlp.gate, []
    router.register_forward_pre_hook(
        lambda gate, given: tops.append((given[0][0] @ gate.weight.T).topk(2)[1])
    )
    routes = run(source, tokens=1).routes
    assert (np.sort(routes[:, 3]) != np.sort(tops[0].cpu().numpy())).any()


def test_an_exact_length_holds_the_end_token_back_and_ignores_the_models_penalties(tmp_path):
    free = run(source_for(trace_models.save_model(tmp_path)), tokens=12).output_ids
    defaults = {"eos_token_id": free[2], "no_repeat_ngram_size": 1, "do_sample": True, "top_k": 200}
    (tmp_path / "generation_config.json").write_text(json.dumps(defaults))
    source = source_for(tmp_path)
    assert run(source, tokens=12, exact=False).output_ids == free[: free.index(free[2]) + 1]
    exact = run(source, tokens=12).output_ids
    assert len(exact) == 12
    assert free[2] not in exact


def test_a_family_that_hands_its_experts_no_ids_is_refused(tmp_path):
    with pytest.raises(CaptureError, match="is not given expert ids"):
        run(source_for(trace_models.save_model(tmp_path, "llama4_text")))
