import json
import sys

import pytest

from warmup_rig import Rig

pytestmark = [pytest.mark.torch, pytest.mark.gpu]


def test_a_kernel_compiled_in_a_fork_from_stand_ins_computes_the_right_values(project):
    project.generate("""
        kind: warmup
        name: t
        groups:
          fill:
            kernel: warmup_kernels:fill
            axes: {out: [fp32*, fp32* offset], size: [1, i32, i32/16], BLOCK: 64}
    """)
    assert Rig(project).python("""
        import json, torch, triton
        from launchspec_runtime import warmup
        from warmup_kernels import fill

        torch.zeros(1, device="cuda")
        compiled = warmup.run("generated/warmup/t.json", strict=True, processes=4).compiled
        late, sums = [], []
        triton.knobs.runtime.jit_post_compile_hook = lambda key, **_: late.append(key)
        for offset in 0, 1:
            for size in 1, 7, 32:
                out = torch.zeros(80, device="cuda")
                fill[(1,)](out[offset:], size, BLOCK=64)
                sums.append(out.sum().item())
        print(json.dumps([compiled, late, sums]))
    """) == [6, [], [1, 7, 32] * 2]


def test_the_committed_table_covers_other_lengths_and_batches_under_the_committed_pins(project, repo):
    pytest.importorskip("fla")
    if pytest.importorskip("torch").cuda.get_device_capability() != (9, 0):
        pytest.skip("the committed pins are for cuda:sm90")
    done = Rig(project).launchspec(
        *("warmup", "verify", "--out", repo / "generated", "--table", "gated-delta-16x128"),
        *("--pins", repo / "generated/fla/cuda-sm90/gated-delta-16x128"),
        *(
            "--config",
            repo / "specs/kernels/shapes/16x128.json",
            "--lengths",
            1,
            64,
            777,
            13000,
            "--batches",
            1,
            3,
        ),
    )
    assert (done.returncode, done.stdout[:15]) == (0, "0 late compiles"), done.stdout + done.stderr


def test_a_served_model_compiles_nothing_late_in_a_worker_process(project, repo):
    """With vLLM's monitor raising on any late compile, and the runtime reached only by the launch's flag."""
    pytest.importorskip("vllm")
    model = {
        "architectures": ["Qwen3ForCausalLM"],
        "model_type": "qwen3",
        "dtype": "bfloat16",
        "vocab_size": 1024,
        "hidden_size": 256,
        "intermediate_size": 512,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 64,
    }
    project.write("model/config.json", json.dumps(model))
    base = """
        kind: base
        name: tiny
        env: {VLLM_PLUGINS: ""}
        serve:
          {model: model, load-format: dummy, skip-tokenizer-init: true, max-model-len: 8192, max-num-seqs: 16,
           kv-cache-memory-bytes: 268435456, gpu-memory-utilization: 0.05, enforce-eager: true,
           attention-backend: TRITON_ATTN, distributed-executor-backend: mp}
        ---
        {kind: launch, name: plain, base: tiny}
    """
    project.generate(base)
    rig = Rig(project)

    def traffic(launch, kind):
        script = repo / "tests/support/engine_traffic.py"
        return ["--", sys.executable, script, f"generated/launch/{launch}.env", kind, "report.json"]

    recorded = rig.launchspec("warmup", "record", "--table", "tiny", *traffic("plain", "broad"))
    assert recorded.returncode == 0, recorded.stderr
    rules = (repo / "specs/warmup/sparse-mla.yaml").read_text()
    project.write("specs/mla.yaml", rules.replace("[DEEPSEEK_V32_INDEXER]", "[TRITON_ATTN]"))
    project.write(
        "specs/warm.yaml",
        "{kind: launch, name: warm, base: tiny, warmup: [tiny, sparse-mla],"
        " env: {LAUNCHSPEC_STRICT: 1}, serve: {jit-monitor-mode: error}}",
    )
    project.generate(base)
    rig.cache = project.root / "cold"
    verified = rig.launchspec("warmup", "verify", *traffic("warm", "unseen"))
    assert verified.returncode == 0, verified.stdout + verified.stderr
    assert verified.stdout.startswith("0 late compiles")
    assert "launchspec: warmed 8 cases" in verified.stderr
