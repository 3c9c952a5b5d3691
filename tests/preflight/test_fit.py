"""`fit`, from its arguments to a spec that passes preflight in the real vLLM."""

import json
import shlex

import pytest

import model_shapes as shapes
import small_servers as small
from model_shapes import by_name

AWQ = {"quant_method": "awq", "bits": 4, "group_size": 128, "zero_point": True, "version": "gemm"}
ON_OLDER = "--vllm", "0.25.0"


def in_real_vllm(test):
    return pytest.mark.slow(pytest.mark.timeout(1800)(test))


def fit(project, config, *words):
    project.write("model.json", json.dumps(config))
    return project.run("fit", "model.json", *words)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["model.json", "--gpu", "L41"], '"L41" is not a listed GPU'),
        (["model.json", "--gpu", "A100"], "comes in several sizes"),
        (["model.json", "--gpu", "L4", "--context", "lots"], "such as 8192 or 32k"),
        (["model.json", "--gpu", "L4", "--count", "99"], "from 1 to 16"),
        (["model.json", "--gpu", "L4", "--write", "a"], 'the launch "a" exists'),
        (["model.json", "--gpu", "L4", "--write", "../b"], "name"),
        (["absent.json", "--gpu", "L4"], "absent.json does not exist"),
        (["specs/a.yaml.txt", "--gpu", "L4"], "is not a model's config"),
    ],
)
def test_bad_input_is_refused_before_any_start(project, rig, words, said):
    project.write("model.json", json.dumps(shapes.qwen3_8b(1)))
    project.write("specs/a.yaml.txt", "text")
    result = project.run("fit", *words, *ON_OLDER)
    assert (result.code, said in result.err, rig.starts) == (2, True, [])
    assert "Traceback" not in result.err


def test_a_name_stays_text_in_the_spec_and_the_command(project, rig):
    name = "my $model {{ x }}"
    project.write(f"{name}/config.json", json.dumps(shapes.qwen3_8b(1)))
    words = "fit", name, "--gpu", "L4", "--context", "2k", *ON_OLDER
    rig.script(answer={"limits": {"max-num-seqs": 8}, "most": {"tokens": None, "max_model_len": 2048}})
    command = next(line for line in project.run(*words).out.splitlines() if "vllm serve" in line)
    assert shlex.split(command) == ["vllm", "serve", str(project.root / name), "--max-model-len", "2048"]
    assert project.run(*words, "--write", "mine").code == 0
    assert project.run("show", "mine", "--format", "json").json["serve"]["model"] == str(project.root / name)


@in_real_vllm
def test_a_latent_models_pool_leaves_room_for_its_decode_workspace(project):
    """On a GPU, 361,344 tokens held this goal, and a pool that was 0.7 GiB larger ran out of memory."""
    goal = "--gpu", "{name: H100, memory: 44.4GiB}", "--count", "1", "--context", "16k", "--requests", "22"
    result = fit(project, shapes.deepseek_v2_lite(), *goal, "--vllm", "0.36.0", "--format", "json")
    assert 22 * 16384 <= result.json["plans"][0]["kv_tokens"] <= 361_344


@in_real_vllm
def test_a_32b_awq_model_gets_onto_one_4090_and_its_spec_passes(project):
    config = shapes.qwen3_32b() | {"dtype": "float16", "quantization_config": AWQ}
    goal = "--gpu", "RTX 4090", "--context", "8k", *ON_OLDER
    result = fit(project, config, *goal, "--write", "awq", "--format", "json")
    (plan,) = result.json["plans"]
    assert (plan["gpus"], plan["context"], plan["requests"]) == (1, 8192, 1)
    assert {"model", "max-model-len"} < plan["serve"].keys() == {"model", *plan["reasons"]}
    assert "kv-cache-dtype" not in plan["serve"]
    assert [other["lossy"] for other in result.json["alternatives"]] == [["kv-cache-dtype"]]
    assert project.run("generate", "--strict").code == 0
    row = by_name(project.run("preflight", "--strict", "--format", "json"))["awq"]
    assert (row["verdict"], row["kv_tokens"][0]) == ("ok", plan["kv_tokens"])
    assert "model: model  # only a config file" in project.read("specs/awq.yaml")
    assert all(f"# {why}" in project.read("specs/awq.yaml") for why in plan["reasons"].values())


@in_real_vllm
def test_where_nothing_fits_it_says_by_how_much_and_lossy_takes_what_would(project):
    goal = (
        "--gpu",
        "L4",
        "--count",
        "1",
        "--context",
        "32k",
        "--requests",
        "12",
        *ON_OLDER,
        "--format",
        "json",
    )
    result = fit(project, shapes.qwen3_8b(12), *goal)
    assert (result.code, result.json["plans"]) == (1, [])
    assert "each GPU lacks" in result.json["problems"][0]["message"]
    others = {(one["gpus"], *one["lossy"]): one["requests"] for one in result.json["alternatives"]}
    assert others[1,] < 12 <= min(others[2,], others[1, "kv-cache-dtype"])
    (plan,) = fit(project, shapes.qwen3_8b(12), *goal, "--lossy").json["plans"]
    assert plan["serve"].pop("kv-cache-memory-bytes") > 12 * 2**30
    assert plan["serve"] == {"model": "model", "max-model-len": 32768, "kv-cache-dtype": "fp8"}


@in_real_vllm
def test_with_no_goal_it_shows_each_count_and_the_parsers(project):
    for name, text in small.files_of(small.text_model(), small.template_with(small.AS_JSON)).items():
        project.write(f"tiny/{name}", text)
    result = project.run("fit", "tiny", "--gpu", "L4", "--count", "2", *ON_OLDER, "--format", "json")
    assert [(plan["gpus"], plan["context"]) for plan in result.json["plans"]] == [(1, 2048), (2, 2048)]
    assert "hermes" in result.json["parsers"]["tool-call-parser"]
    text = project.run("fit", "tiny", "--gpu", "L4", "--count", "2", *ON_OLDER).out
    assert ["CONTEXT", "1", "GPU", "2", "GPUs"] in [line.split() for line in text.splitlines()]
