"""The names in vLLM that the runtime imports, calls or replaces. A test keeps the list complete.

They are written as in preflight's `dry/vllm_names.py`. A release needs at least one name of each row.
"""

from __future__ import annotations

from launchspec_runtime.warmup.adapters import FUNCTIONS

_WORKER = "vllm.v1.worker.gpu_worker:Worker"
_RUNNER = "vllm.v1.worker.gpu*model_runner:GPUModelRunner"
_NEEDED = (
    "vllm:LLM",
    "vllm:SamplingParams",
    "vllm.compilation.backends:CompilerManager.load",
    "vllm.compilation.compiler_interface:InductorStandaloneAdaptor.load",
    "vllm.engine.arg_utils:EngineArgs",
    "vllm.entrypoints.cli.main",
    "vllm.envs:compile_factors",
    "vllm.model_executor.layers.fused_moe.fused_moe:get_moe_configs",
    "vllm.model_executor.models.registry:_LazyRegisteredModel._load_modelinfo_from_cache",
    "vllm.platforms:current_platform",
    "vllm.plugins:load_general_plugins",
    "vllm.utils.argparse_utils:FlexibleArgumentParser",
    "vllm.v1.engine.async_llm:AsyncLLM.__init__",
    "vllm.v1.engine.async_llm:renderer_from_config",
    "vllm.v1.engine.core:EngineCore._initialize_kv_caches",
    "vllm.v1.engine.utils:wait_for_engine_startup",
    "vllm.v1.executor.multiproc_executor:MultiprocExecutor._init_executor",
    "vllm.v1.executor.multiproc_executor:WorkerProc.wait_for_ready",
    "vllm.v1.structured_output:cached_tokenizer_from_config",
    "vllm.v1.worker.worker_base:WorkerWrapperBase.init_device",
    *(f"{_WORKER}.{name}" for name in ("vllm_config", "local_rank", "rank", "model_runner")),
    *(f"{_WORKER}.{name}" for name in ("load_model", "compile_or_warm_up_model")),
    *(f"{_RUNNER}.{name}" for name in ("attn_groups", "device", "is_pooling_model", "get_model")),
    f"{_RUNNER}.execute_model",
)
_STEPS = "a trace of speculative decoding has no rejected routes"
_GRAPHS, _PASSES = "vllm.v1.worker.gpu.cudagraph_utils", "no eager pass is skipped"
# The names that the runtime is known to do without, and what is then lost.
OPTIONAL = {
    "vllm.v1.sample.sampler:Sampler.gather_logprobs": "no torch.compile function is warmed for logprobs",
    f"{_GRAPHS}:descs_to_warm": _PASSES,
    f"{_GRAPHS}:CudaGraphManager._warmup_for_capture": _PASSES,
    f"{_RUNNER}.routed_experts_capturer": _STEPS,
    f"{_RUNNER}.input_batch": _STEPS,
    FUNCTIONS["sparse_mla.prefill_metadata"][0]: "`generate` warns of a table that uses its adapter",
}
NAMES: tuple[tuple[str, ...], ...] = (
    *((name,) for name in _NEEDED),
    *(places for places in FUNCTIONS.values() if places[0] not in OPTIONAL),
    *((name,) for name in OPTIONAL),
    tuple(f"vllm.entrypoints.{name}.cli_args:make_arg_parser" for name in ("common", "launchers", "openai")),
    (f"{_RUNNER}._freeze_gc", "vllm.v1.worker.gpu.model_runner:freeze_gc_for_cudagraph_capture"),
)
