# Written by `launchspec warmup record`. bf16* is a pointer aligned to 16 bytes, and "bf16* offset" one that
# is not. i32/16 is a multiple of 16, and i32 any other integer but 1. Constants stand as they are.
kind: warmup
name: qwen
recorded:
  moe: {"E=8,N=128": default}
  vllm: 0.25.0
  engine-env: {VLLM_MODE: "1"}
  engine-imports: [triton.runtime.autotuner, vllm.v1.worker.slow, triton.experimental.gluon.nvidia.hopper]
groups:
  counted:
    kernel: warmup_kernels:counted
    axes: {out: fp32*, BLOCKS: 1, VALUE: 2}

  fill:
    kernel: warmup_kernels:fill
    axes: {out: fp32*, size: [i32, i32/16, 1], BLOCK: 64}

  tunable:
    kernel: warmup_kernels:tunable
    axes: {out: fp32*, BLOCK: 16, options: {num_warps: 4, num_ctas: 1, num_stages: 3}}
