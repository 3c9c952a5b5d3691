# A JSON flag and an API key, for a cluster or for a Compose file of your own.
kind: launch
name: qwen3-next-80b
doc: Qwen3-Next-80B on four GPUs, drafting two tokens a step with its own MTP head.
base: vllm-0.25
overlays: [hermes-tools]
env:
  VLLM_API_KEY: {$expand: "${VLLM_API_KEY}"}
serve:
  model: Qwen/Qwen3-Next-80B-A3B-Instruct
  tensor-parallel-size: 4
  max-model-len: 262144
  speculative-config: {method: mtp, num_speculative_tokens: 2}
  enable-prefix-caching: false
targets:
  kubernetes:
    pod:
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
  compose-env: {quote: shell, omit: [container]}
