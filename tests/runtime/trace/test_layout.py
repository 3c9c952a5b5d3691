import pytest

from launchspec_runtime.trace.layout import read_layout
from launchspec_runtime.trace.model import CaptureError

pytestmark = pytest.mark.torch

BASE = {"num_hidden_layers": 4, "num_experts": 8, "num_experts_per_tok": 2}


@pytest.mark.parametrize(
    ("keys", "moe_layers"),
    [
        ({}, [0, 1, 2, 3]),
        ({"first_k_dense_replace": 1, "moe_layer_freq": 2}, [2]),
        ({"moe_layer_freq": [0, 1, 1, 0]}, [1, 2]),
        ({"mlp_only_layers": [3], "decoder_sparse_step": 2}, [1]),
        ({"hybrid_override_pattern": "ME*E"}, [1, 3]),
        ({"moe_layers": [2]}, [2]),
    ],
)
def test_dense_layers_as_published_configs_mark_them(keys, moe_layers):
    assert read_layout(BASE | keys, "m", None).moe_layers == moe_layers
    assert read_layout({"text_config": BASE | keys}, "m", None).moe_layers == moe_layers
    assert read_layout(BASE | keys, "m", dense_layers=[1]).moe_layers == [0, 2, 3]


@pytest.mark.parametrize("family", ["afmoe", "ernie4_5_moe", "glm4_moe", "jamba", "exaone_moe", "nemotron_h"])
def test_the_config_says_what_transformers_builds(family):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    config = transformers.AutoConfig.for_model(family)
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config)
    built = [int(name.split(".")[2]) for name, _ in model.named_modules() if name.endswith(".experts")]
    assert read_layout(config.to_dict(), family, None).moe_layers == built


@pytest.mark.parametrize("keys", [{"num_experts": 0}, {"num_experts": None}, {"first_k_dense_replace": 4}])
def test_a_model_without_experts(keys):
    with pytest.raises(CaptureError, match="m has no routed experts"):
        read_layout(BASE | keys, "m", None)
