# One GPU, two context lengths, and the files for a workstation or a single server.
kind: launch
name: "qwen3-8b-{{ context }}"
doc: Qwen3-8B on one GPU, with tool calls and a context of {{ context }} tokens.
base: vllm-0.25
overlays: [hermes-tools, debugging]
serve:
  model: Qwen/Qwen3-8B
  served-model-name: qwen3-8b
  reasoning-parser: qwen3
switches:
  MAX_SEQS:
    doc: How many requests run at once.
    type: integer
    default: 64
    sets: serve.max-num-seqs
container:
  ports: ["8000:8000"]
targets:
  script: {omit: [container]}
  compose: {}
matrix:
  context:
    32k:
      serve: {max-model-len: 32768}
      targets:
        # These two make a pair: the arguments, and the environment for `docker run`.
        serve: {omit: [env, container]}
        docker-env: {omit: [serve, container]}
    128k:
      doc: YaRN stretches the model's 32k, and an FP8 cache halves the memory for it.
      serve:
        max-model-len: 131072
        kv-cache-dtype: fp8
        hf-overrides:
          max_position_embeddings: 131072
          rope_parameters:
            rope_type: yarn
            rope_theta: 1000000
            factor: 4.0
            original_max_position_embeddings: 32768
      defaults: {MAX_SEQS: 16}
