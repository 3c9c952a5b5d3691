kind: warmup
name: sparse-mla
doc: The metadata kernels of vLLM's sparse-MLA attention (DeepSeek V3.2 and V4).

# The first rule that matches any of the model's attention backends applies.
backends:
  - match: [FLASHMLA_SPARSE_DSV4, FLASHINFER_MLA_SPARSE_DSV4, ROCM_FLASHMLA_SPARSE_DSV4, DEEPSEEK_SPARSE_SWA]
    run: [prefill, compressed-chunks, combine]   # 12 + 16 + 54 cases
  - match: [FLASHMLA_SPARSE, FLASHINFER_MLA_SPARSE, FLASHINFER_MLA_SPARSE_SM120]
    run: [prefill, chunks]                       # 12 + 8
  - match: [DEEPSEEK_V32_INDEXER]
    run: [chunks]                                # 8

# tokens: a prefill's query length, cut to max_num_batched_tokens.
# default_window: for a model with no sliding_window.
# offset: which tensors start one element into their storage, and so are not aligned to 16 bytes.
groups:
  prefill:
    doc: Gather lengths of a batch in which the decodes come before the prefills.
    adapter: sparse_mla.prefill_metadata
    axes:
      tokens: 8
      default_window: 128
      prefills: [1, 2, 4, 8]
      decodes: [0, 1, 2]

  chunks:
    doc: The indexer's prefill chunks for two requests, on slices that may skip the first or last token.
    adapter: sparse_mla.chunk_metadata
    cases:
      - {ratio: 1}
    axes: &chunk-axes
      tokens: 8
      offset: [none, lengths]
      skip_first: [0, 1]
      skip_last: [0, 1]

  compressed-chunks:
    doc: The same for compressed layers.
    adapter: sparse_mla.chunk_metadata
    cases:
      - {ratio: [4, 128]}
    axes: *chunk-axes

  combine:
    doc: Top-k and sliding-window indices of one request. Triton tells apart an n of 1, a multiple of 16 and any other.
    adapter: sparse_mla.combine_indices
    cases:
      - {ratio: 1, topk: 0, width: 512, n: [512, 513]}
      - {ratio: 4, topk: 512, width: 512, n: [2048, 2049]}
      - {ratio: 4, topk: 1024, width: 1024, n: [1024, 1025]}
      - {ratio: 128, topk: 8192, width: 8192, n: [1048576, 1048577, 1]}
    axes:
      tokens: 8
      default_window: 128
      offset: [none, lengths, all]
      m: [sequence, width]
