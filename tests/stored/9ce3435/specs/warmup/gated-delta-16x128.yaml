# Written by `launchspec warmup record`. bf16* is a pointer aligned to 16 bytes, and "bf16* offset" one that
# is not. i32/16 is a multiple of 16, and i32 any other integer but 1. Constants stand as they are.
kind: warmup
name: gated-delta-16x128
doc: FLA's gated delta rule under the kernel choices of the same name, recorded on an NVIDIA H200.
groups:
  l2norm_fwd_kernel:
    kernel: fla.modules.l2norm:l2norm_fwd_kernel
    axes: {x: bf16*, y: bf16*, rstd: fp32*, eps: float, T: i32, D: 128, BD: 128}
    cases:
      - {NB: 1, BT: 16, options: {num_warps: 8, num_ctas: 1, num_stages: 3}}
      - {NB: 3, BT: 32, options: {num_warps: 2, num_ctas: 1, num_stages: 3}}

  chunk_gated_delta_rule_fwd_kernel_h_blockdim64:
    kernel: fla.ops.common.chunk_delta_h:chunk_gated_delta_rule_fwd_kernel_h_blockdim64
    axes: {k: bf16*, v: bf16*, w: bf16*, v_new: bf16*, g: fp32*, gk: null, h: bf16*, h0: null, ht: fp32*,
           cu_seqlens: null, chunk_offsets: null, T: i32, H: 16, HV: 16, K: 128, V: 128, BT: 64, BV: 64,
           USE_G: true, USE_GK: false, USE_INITIAL_STATE: false, STORE_FINAL_STATE: true,
           SAVE_NEW_VALUE: true, STATE_V_FIRST: false, IS_VARLEN: false,
           options: {num_warps: 4, num_ctas: 1, num_stages: 3}}

  chunk_fwd_kernel_o:
    kernel: fla.ops.common.chunk_o:chunk_fwd_kernel_o
    axes: {q: bf16*, k: bf16*, v: bf16*, h: bf16*, g: fp32*, g_gamma: null, o: bf16*, cu_seqlens: null,
           chunk_indices: null, scale: float, T: i32, H: 16, HV: 16, K: 128, V: 128, BT: 64, BK: 128, BV: 128,
           USE_G: true, USE_G_GAMMA: false, STATE_V_FIRST: false, IS_VARLEN: false,
           options: {num_warps: 8, num_ctas: 1, num_stages: 3}}

  chunk_gated_delta_rule_fwd_kkt_solve_kernel:
    kernel: fla.ops.gated_delta_rule.chunk_fwd:chunk_gated_delta_rule_fwd_kkt_solve_kernel
    axes: {k: bf16*, g: fp32*, beta: bf16*, A: bf16*, cu_seqlens: null, chunk_indices: null, T: i32, H: 16,
           HV: 16, K: 128, BT: 64, BC: 16, BK: 64, USE_G: true, IS_VARLEN: false,
           options: {num_warps: 2, num_ctas: 1, num_stages: 3}}

  recompute_w_u_fwd_kernel:
    kernel: fla.ops.gated_delta_rule.wy_fast:recompute_w_u_fwd_kernel
    axes: {k: bf16*, v: bf16*, beta: bf16*, w: bf16*, u: bf16*, A: bf16*, g: fp32*, cu_seqlens: null,
           chunk_indices: null, T: i32, H: 16, HV: 16, K: 128, V: 128, BT: 64, BK: 64, BV: 64, USE_G: true,
           IS_VARLEN: false, options: {num_warps: 4, num_ctas: 1, num_stages: 4}}

  chunk_local_cumsum_scalar_kernel:
    kernel: fla.ops.utils.cumsum:chunk_local_cumsum_scalar_kernel
    axes: {s: fp32*, o: fp32*, scale: float, cu_seqlens: null, chunk_indices: null, T: i32, B: 1, H: 16,
           BT: 64, REVERSE: false, HAS_SCALE: true, IS_VARLEN: false, HEAD_FIRST: false,
           options: {num_warps: 1, num_ctas: 1, num_stages: 3}}
