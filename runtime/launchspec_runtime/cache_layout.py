"""The names that a launch's `cache` and the runtime agree on."""

VARIABLE = "LAUNCHSPEC_CACHE"
START_VARIABLE = "LAUNCHSPEC_START_CACHE"
BYTECODE_VARIABLE = "LAUNCHSPEC_CACHE_BYTECODE"
# Each library's variable, and its place in the folder.
PARTS = {
    "VLLM_CACHE_ROOT": "vllm",
    "TRITON_CACHE_DIR": "triton",
    "TORCHINDUCTOR_CACHE_DIR": "inductor",
    "FLASHINFER_WORKSPACE_BASE": "flashinfer",
    "DG_JIT_CACHE_DIR": "deep_gemm",
}
BYTECODE = "bytecode"
# vLLM hashes these into its cache key, though no compiled code depends on them. The first two lie under
# $HOME, and vLLM would write the third into the cache as text.
UNHASHED = ("VLLM_CONFIG_ROOT", "VLLM_XLA_CACHE_PATH", "VLLM_API_KEY")
