"""The variables and subfolders of a launch's `cache`, shared by the compiler and the runtime."""

VARIABLE = "LAUNCHSPEC_CACHE"
START_VARIABLE = "LAUNCHSPEC_START_CACHE"
BYTECODE_VARIABLE = "LAUNCHSPEC_CACHE_BYTECODE"
# Each library's cache variable, and the subfolder that it points to.
PARTS = {
    "VLLM_CACHE_ROOT": "vllm",
    "TRITON_CACHE_DIR": "triton",
    "TORCHINDUCTOR_CACHE_DIR": "inductor",
    "FLASHINFER_WORKSPACE_BASE": "flashinfer",
    "DG_JIT_CACHE_DIR": "deep_gemm",
}
# The same for the compilers that only some models use. A launch may point these elsewhere.
OPTIONAL_PARTS = {
    "CUDA_CACHE_PATH": "cuda",
    "TORCH_EXTENSIONS_DIR": "torch_extensions",
    "TVM_FFI_CACHE_DIR": "tvm_ffi",
    "TILELANG_CACHE_DIR": "tilelang",
    "HUMMING_CACHE_DIR": "humming",
    "QUACK_CACHE_DIR": "quack",
    "CUTE_DSL_CACHE_DIR": "cute_dsl",
    "FLASH_ATTENTION_CUTE_DSL_CACHE_DIR": "flash_attention",
    "MINFER_FMHA_CACHE_DIR": "minfer",
    "B12X_COMPILE_CACHE_DIR": "b12x",
}
PARTS |= OPTIONAL_PARTS
BYTECODE = "bytecode"
SCANS = "scans"
# vLLM hashes these into its cache key, though no compiled code depends on them. The first two are under
# $HOME, and vLLM would write the API key into the cache as plain text.
UNHASHED = ("VLLM_CONFIG_ROOT", "VLLM_XLA_CACHE_PATH", "VLLM_API_KEY")
