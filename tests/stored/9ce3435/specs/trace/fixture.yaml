kind: launch
name: qwen3-30b
doc: Qwen3-30B-A3B on one GPU.
vllm: 0.20.0
serve:
  model: Qwen/Qwen3-30B-A3B
  dtype: bfloat16
  tensor-parallel-size: 1
  max-model-len: 16384
  max-num-batched-tokens: 8192
  max-num-seqs: 64
  gpu-memory-utilization: 0.90
  enable-chunked-prefill: true
  enable-prefix-caching: true
  attention-backend: FLASH_ATTN
---
kind: trace
name: fixture
doc: Replays recorded chats, each for exactly its recorded length. Pass --fixture to replay your own.
launch: qwen3-30b
source: vllm
serve: {enable-return-routed-experts: true}
fixture: chats.jsonl
pins: {vllm: 0.20.0}
