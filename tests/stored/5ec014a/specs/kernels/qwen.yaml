# Written by `launchspec record`, which keeps your comments.
kind: kernels
name: qwen
defaults: {kwargs: {}, num_stages: 3, num_ctas: 1, maxnreg: null, ir_override: null}
devices:
  cuda:sm90:
    triton: 3.7.1
    models:
      qwen:
        kernels:
          warmup_kernels.tunable:
            - {key: [float32], kwargs: {BLOCK: 16}, num_warps: 4}
