# A prefill/decode pair on two machines. A proxy sends each request to the first half, and then to the second.
# The base holds what NIXL needs to be equal, and `pairs-with` refuses a change that would make it differ.
kind: base
name: qwen-half
base: vllm-0.25
model-config: models/qwen3-8b.json
env:
  VLLM_NIXL_SIDE_CHANNEL_HOST: {$expand: "${OWN_ADDRESS}"}   # where the other half reaches this one
serve:
  model: Qwen/Qwen3-8B
  served-model-name: qwen3-8b
  max-model-len: 32768
  kv-cache-dtype: fp8
  kv-transfer-config: {kv_connector: NixlConnector}
container:
  network_mode: host
  devices: ["/dev/infiniband:/dev/infiniband"]
  ulimits: {memlock: -1}
targets: [compose]
---
kind: launch
name: qwen-prefill
doc: Reads prompts, and hands their KV cache to qwen-decode.
base: qwen-half
gpu: {name: H100, count: 1}
serve:
  max-num-batched-tokens: 32768
  kv-transfer-config: {kv_role: kv_producer}
---
kind: launch
name: qwen-decode
doc: Writes answers from the KV cache that qwen-prefill made.
base: qwen-half
pairs-with: qwen-prefill
gpu: {name: H100, count: 2}
serve:
  tensor-parallel-size: 2
  max-num-seqs: 256
  kv-transfer-config: {kv_role: kv_consumer}
