"""The repository's table against the real vLLM, whose 0.25 has a warmup of its own to compare with."""

import importlib.util

import pytest

from warmup_rig import Rig

pytestmark = [
    pytest.mark.torch,
    pytest.mark.skipif(importlib.util.find_spec("vllm") is None, reason="needs vLLM"),
]


@pytest.fixture
def rig(project, repo):
    project.generate((repo / "specs/warmup/sparse-mla.yaml").read_text())
    return Rig(project)


def test_every_launch_equals_vllms_own_and_faults_are_named(rig):
    found = rig.python("""
        import json, os, sys
        from types import SimpleNamespace as Space
        import fake_launches, torch
        from triton.runtime.jit import JITFunction
        from vllm.model_executor.warmup.sparse_mla_triton_warmup import sparse_mla_triton_warmup_if_needed
        from launchspec_runtime import warmup
        from launchspec_runtime.warmup import arguments, compiling, model, names, sparse_mla

        OUTPUTS = ("prefill_gather_lens", "token_to_seq", "cu_compressed_seq_len_k", "combined_lens")
        launches = []

        def note(kernel, *args, grid, warmup, **kwargs):
            if warmup:
                return Space(run=None)
            passed = arguments.bind(kernel, args, kwargs)
            for name, value in passed.items():
                if torch.is_tensor(value):
                    content = None if name.startswith(OUTPUTS) else hash(tuple(value.flatten().tolist()))
                    passed[name] = [value.shape, str(value.dtype), value.storage_offset(), content]
            launches.append(json.dumps([kernel.__name__, grid, passed]))

        JITFunction.run = note

        def compare(backend, tokens=8192, window=None, pooling=False):
            groups = [[Space(backend=Space(get_name=lambda: backend))]]
            config = Space(
                scheduler_config=Space(max_num_batched_tokens=tokens),
                model_config=Space(hf_config=Space(sliding_window=window)),
            )
            runner = Space(is_pooling_model=pooling, device="cpu", attn_groups=groups, vllm_config=config)
            worker = Space(model_runner=runner, vllm_config=config, scheduler_config=config.scheduler_config)
            launches.clear()
            outcome = warmup.run("generated/warmup/sparse-mla.json", model=model.model_of(worker))
            ours = sorted(launches)
            launches.clear()
            sparse_mla_triton_warmup_if_needed(worker)
            return [outcome.cases, len(ours), ours == sorted(launches), *map(str, outcome.failures)]

        found = [
            compare("DEEPSEEK_SPARSE_SWA"),
            compare("FLASHMLA_SPARSE_DSV4", tokens=3, window=64),
            compare("FLASHMLA_SPARSE", window=0),
            compare("DEEPSEEK_V32_INDEXER", tokens=1),
            compare("FLASH_ATTN"),
            compare("FLASHMLA_SPARSE", pooling=True),
            compare("FLASHMLA_SPARSE", tokens=0),
        ]
        # As in other releases: one function is gone, one takes more, and one is in its older module.
        swa, indexer, ops = (sys.modules[places[0].split(":")[0]] for places in (
            sparse_mla.PREFILL_METADATA, sparse_mla.CHUNK_METADATA, sparse_mla.COMBINE_INDICES))
        del swa._compute_prefill_metadata_kernel
        indexer.build_prefill_chunk_metadata = lambda plan, **others: None
        sys.modules[sparse_mla.COMBINE_INDICES[1].split(":")[0]] = Space(**vars(ops))
        del ops.combine_topk_swa_indices
        print(json.dumps([*found, compare("DEEPSEEK_SPARSE_SWA")]))
    """)
    assert found[:-1] == [[count, count, True] for count in (82, 82, 20, 8, 0, 0, 0)]
    warmed, _, _, gone, changed = found[-1]
    assert warmed == 54
    assert gone.startswith("12 cases of prefill failed: cannot find _compute_prefill_metadata_kernel")
    assert "build_prefill_chunk_metadata has another signature in vllm 0." in changed
    assert "'plan'" in changed
    assert rig.err.count("launchspec: warmup:") == 2


def test_the_kernels_run_in_tritons_interpreter(rig):
    outcome = rig.python(
        """
        import json
        from triton.backends import backends
        backends["nvidia"].driver.is_active = staticmethod(lambda: True)
        from launchspec_runtime import warmup

        outcome = warmup.run("generated/warmup/sparse-mla.json", model=warmup.Model(("FLASHMLA_SPARSE",)))
        print(json.dumps([outcome.cases, outcome.compiled, outcome.failures]))
        """,
        TRITON_INTERPRET="1",
    )
    assert outcome == [20, 0, []]
