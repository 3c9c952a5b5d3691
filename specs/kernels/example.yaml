# An example of the format: these choices were written, not recorded.
kind: kernels
name: example
defaults: {kwargs: {}, num_stages: 3, num_ctas: 1, maxnreg: null, ir_override: null}
devices:
  cuda:sm90:
    fla: 0.5.2
    triton: 3.6.0
    models:
      example:
        kernels:
          l2norm_fwd_kernel:
            - {key: [128, 1], dtypes: [bf16, bf16, f32], kwargs: {BT: 16}, num_warps: 4}
