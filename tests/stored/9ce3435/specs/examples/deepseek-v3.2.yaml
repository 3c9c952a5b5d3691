# One engine on two machines, with a warmup table. Ranks follow from the order of the nodes.
kind: launch
name: deepseek-v3.2
doc: DeepSeek-V3.2 on two machines of eight GPUs. Start each node's file on its machine.
base: vllm-0.25
warmup: [sparse-mla]   # specs/warmup/sparse-mla.yaml
env:
  NCCL_SOCKET_IFNAME: {$expand: "${CLUSTER_INTERFACE:-eth0}"}
  GLOO_SOCKET_IFNAME: {$expand: "${CLUSTER_INTERFACE:-eth0}"}
serve:
  model: deepseek-ai/DeepSeek-V3.2
  tokenizer-mode: deepseek_v32
  tensor-parallel-size: 8
  pipeline-parallel-size: 2
  max-model-len: 131072
  master-addr: {$expand: "${HEAD_ADDRESS}"}
container:
  network_mode: host
  devices: ["/dev/infiniband:/dev/infiniband"]
  ulimits: {memlock: -1}
nodes:
  head:
    serve: {enable-auto-tool-choice: true, tool-call-parser: deepseek_v32}
  worker: {}
targets:
  compose: {}
  systemd: {omit: [container], service: {User: vllm, LimitMEMLOCK: infinity}}
