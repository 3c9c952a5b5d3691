kind: launch
name: qwen
cache: {path: /var/cache/vllm, bytecode: false, start: qwen}
container: {image: "localhost:5000/vllm-openai:v0.25.0", gpus: all}
serve: {model: org/model, max-model-len: 80}
targets: {script: {omit: [container]}, compose: {}}
kernels:
  set: qwen
  model: qwen
  device: cuda:sm90
warmup: [qwen]
