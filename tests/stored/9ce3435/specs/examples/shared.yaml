# What the examples share. Copy this file along with the one that you start from.
kind: base
name: vllm-0.25
vllm: 0.25.0
env:
  VLLM_NO_USAGE_STATS: 1
  HF_TOKEN: {$expand: "${HF_TOKEN-}"}   # read at start, so no generated file holds it
serve:
  port: 8000
  gpu-memory-utilization: 0.9
container:
  image: vllm/vllm-openai:v0.25.0
  gpus: all
  shm_size: 16gb
  volumes: ["huggingface:/root/.cache/huggingface"]
  restart: unless-stopped
---
kind: overlay
name: hermes-tools
serve:
  enable-auto-tool-choice: true
  tool-call-parser: hermes
---
kind: overlay
name: debugging
prefix: DEBUG_
switches:
  DEBUG_LOG:
    doc: vLLM's log level.
    choices: [DEBUG, INFO, WARNING]
    sets: env.VLLM_LOGGING_LEVEL
  DEBUG_EAGER:
    doc: Skips compilation and CUDA graphs, for a quick start and readable stack traces.
    type: flag
    also: {serve: {enforce-eager: true}}
