# FLA's chunked gated delta rule with heads of 128, recorded on an NVIDIA H200 by:
#   launchspec kernels record --set gated-delta --model gated-delta-16x128 --config specs/kernels/shapes/16x128.json
# and the same for 32x128, which are the head shapes of Qwen3-Next-80B.
kind: kernels
name: gated-delta
defaults: {kwargs: {}, num_stages: 3, num_ctas: 1, maxnreg: null, ir_override: null}
devices:
  cuda:sm90:
    fla: 0.5.2
    triton: 3.6.0
    models:
      gated-delta-16x128:
        kernels:
          chunk_fwd_kernel_o:
            - {key: [16, 16, 128, 128, 64, false], dtypes: [bf16, bf16, bf16, bf16, f32, bf16], kwargs: {BK: 128, BV: 128}, num_warps: 8}
          chunk_gated_delta_rule_fwd_kernel_h_blockdim64:
            - {key: [16, 16, 128, 128, 64, false], dtypes: [bf16, bf16, bf16, bf16, f32, bf16, f32], kwargs: {BV: 64}, num_warps: 4}
          chunk_gated_delta_rule_fwd_kkt_solve_kernel:
            - {key: [16, 16, 128, 16], dtypes: [bf16, f32, bf16, bf16], kwargs: {BK: 64}, num_warps: 2}
          chunk_local_cumsum_scalar_kernel:
            - {key: [1, 16, 64, false, false], dtypes: [f32, f32], num_warps: 1}
          l2norm_fwd_kernel:
            - {key: [128, 1], dtypes: [bf16, bf16, f32], kwargs: {BT: 16}, num_warps: 8}
            - {key: [128, 3], dtypes: [bf16, bf16, f32], kwargs: {BT: 32}, num_warps: 2}
          recompute_w_u_fwd_kernel:
            - {key: [16, 16, 128, 128, 64, 64, 64, false], dtypes: [bf16, bf16, bf16, bf16, bf16, bf16, f32], num_warps: 4, num_stages: 4}
      gated-delta-32x128:
        kernels:
          chunk_fwd_kernel_o:
            - {key: [32, 32, 128, 128, 64, false], dtypes: [bf16, bf16, bf16, bf16, f32, bf16], kwargs: {BK: 64, BV: 64}, num_warps: 4}
          chunk_gated_delta_rule_fwd_kernel_h_blockdim64:
            - {key: [32, 32, 128, 128, 64, false], dtypes: [bf16, bf16, bf16, bf16, f32, bf16, f32], kwargs: {BV: 64}, num_warps: 4, num_stages: 4}
          chunk_gated_delta_rule_fwd_kkt_solve_kernel:
            - {key: [32, 32, 128, 16], dtypes: [bf16, f32, bf16, bf16], kwargs: {BK: 64}, num_warps: 2}
          chunk_local_cumsum_scalar_kernel:
            - {key: [1, 32, 64, false, false], dtypes: [f32, f32], num_warps: 2}
          l2norm_fwd_kernel:
            - {key: [128, 1], dtypes: [bf16, bf16, f32], kwargs: {BT: 8}, num_warps: 1}
            - {key: [128, 2], dtypes: [bf16, bf16, f32], kwargs: {BT: 8}, num_warps: 4}
            - {key: [128, 5], dtypes: [bf16, bf16, f32], kwargs: {BT: 8}, num_warps: 2}
          recompute_w_u_fwd_kernel:
            - {key: [32, 32, 128, 128, 64, 64, 64, false], dtypes: [bf16, bf16, bf16, bf16, bf16, bf16, f32], num_warps: 8, num_stages: 4}
