kind: launch
name: qwen3-next-gguf
doc: A GGUF model on four GPUs, with four MTP draft tokens a step.
vllm: 0.20.0
serve:
  model: {$expand: "${MODEL_GGUF:-/models/Qwen3-Next-80B-A3B-Q4_K_M.gguf}"}
  tokenizer: Qwen/Qwen3-Next-80B-A3B-Instruct
  hf-config-path: Qwen/Qwen3-Next-80B-A3B-Instruct
  tensor-parallel-size: 4
  max-model-len: 131072
  max-num-batched-tokens: 512
  max-num-seqs: 8
  speculative-config: {method: mtp, num_speculative_tokens: 4}
---
kind: trace
name: suite
doc: Sizes the expert cache on the configuration that is served.
launch: qwen3-next-gguf
source: vllm
serve: {max-num-seqs: 1, max-model-len: 32768}
decode: {max-tokens: 512}
chat-template-kwargs: {enable_thinking: false}
records: {ring: 8192}
prompts:
  - label: English chat
    text: >-
      I have been offered a job in another city. It pays more, but my parents are getting old and live
      ten minutes from me. Help me think it through.
  - label: Chinese chat
    text: 我下个月要带父母去云南玩七天，他们不能走太多路。请帮我安排行程，并说明每天需要注意什么。
  - label: Python
    text: Write an asyncio rate limiter with a token bucket for each key, and pytest tests for it.
  - label: C++
    text: Write a lock-free queue for one producer and one consumer in C++20, and justify each memory order.
  - label: mathematics
    text: Show that the sum of 1/p over the primes diverges, and estimate how fast it grows.
  - {label: long 8k, synthetic-tokens: 8000}
  - {label: long 24k, synthetic-tokens: 24000}
