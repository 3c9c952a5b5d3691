"""A program: whether the installed vLLM's NIXL connector would let pairs of servers meet.

It reads [[PREFILL, DECODE], ...] as JSON, each half as {"arguments": [...], "env": {...}}, and prints for
each pair what vLLM says against it, or null. The settings, the hash and the handshake's checks are vLLM's
own. The sizes that a worker takes from its cache are worked out here, for one region of keys and values.
"""

import json
import os
import sys
from types import SimpleNamespace
from unittest import mock

from vllm_parser import _Vllm


def worker(vllm, half):
    from vllm.config import ModelConfig
    from vllm.distributed.kv_transfer.kv_connector.utils import TransferTopology
    from vllm.distributed.kv_transfer.kv_connector.v1.nixl.metadata import compute_nixl_compatibility_hash
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.platforms.cpu import CpuPlatform
    from vllm.v1.attention.backends.triton_attn import TritonAttentionBackend

    # The registry would start a process, and the CPU's platform would change settings that a GPU's keeps.
    registry = mock.MagicMock()
    abilities = mock.Mock(
        supports_multimodal=False, is_hybrid=False, is_attention_free=False, attn_type="decoder"
    )
    registry.inspect_model_cls.return_value = abilities, "Qwen3ForCausalLM"
    arguments = vllm.parser.parse_args(["serve", *half["arguments"], "--runner", "generate"])
    arguments.model = arguments.model_tag
    with (
        mock.patch.object(ModelConfig, "registry", registry),
        mock.patch.object(CpuPlatform, "check_and_update_config"),
    ):
        config = AsyncEngineArgs.from_cli_args(arguments).create_engine_config()
    model, transfer = config.model_config, config.kv_transfer_config
    size, block = config.parallel_config.tensor_parallel_size, config.cache_config.block_size
    backend = str(config.attention_config.backend)
    heads = model.get_total_num_kv_heads()
    width = 1 if config.cache_config.cache_dtype.startswith("fp8") else 2
    return SimpleNamespace(
        hash=compute_nixl_compatibility_hash(config, backend, False),
        transfer_topo=TransferTopology(
            0, size, block, transfer.engine_id, False, False, heads, [TritonAttentionBackend]
        ),
        block_len_per_layer=[block * max(1, heads // size) * model.get_head_size() * width],
        kv_cache_layout=half["env"].get("VLLM_KV_CACHE_LAYOUT", "HND"),
        kv_transfer_config=transfer,
        backend_name=backend,
        _physical_blocks_per_logical_kv_block=1,
        _is_region_replicated=lambda _: False,
        **dict.fromkeys(
            ("use_mla", "_has_mamba", "_is_hma_required", "use_host_buffer", "enable_permute_local_kv"), False
        ),
    )


def objection(prefill, decode):
    from vllm.distributed.kv_transfer.kv_connector.utils import EngineTransferInfo
    from vllm.distributed.kv_transfer.kv_connector.v1.nixl.base_worker import NixlBaseConnectorWorker

    if prefill.hash != decode.hash:
        return "the hashes differ"
    theirs = prefill.transfer_topo
    offer = SimpleNamespace(
        engine_id=theirs.engine_id,
        block_size=theirs.block_size,
        block_lens=prefill.block_len_per_layer,
        kv_cache_layout=prefill.kv_cache_layout,
        attn_backend_name=prefill.backend_name,
        physical_blocks_per_logical_kv_block=1,
        num_blocks=1,
        kv_caches_base_addr=[0],
    )
    decode.dst_num_blocks = {theirs.engine_id: 1}
    info = EngineTransferInfo(theirs.tp_size, offer.block_lens[0], theirs.block_size, 1)
    try:
        decode.transfer_topo.register_remote_engine(theirs.engine_id, info)
        NixlBaseConnectorWorker._validate_remote_agent_handshake(decode, offer, theirs.tp_size)
    except (AssertionError, RuntimeError) as error:
        return repr(error)
    return None


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # vLLM logs to standard output
    vllm = _Vllm()
    found = [objection(*(worker(vllm, half) for half in pair)) for pair in json.load(sys.stdin)]
    print(json.dumps(found), file=answers, flush=True)
    os._exit(0)  # torch takes seconds to shut down
