# One engine on two machines that a scheduler picks. The scheduler also tells the nodes where their head is.
kind: launch
name: deepseek-v3.2-cluster
doc: DeepSeek-V3.2 on two machines of eight GPUs, as a LeaderWorkerSet or as a Slurm job.
base: vllm-0.25
gpu: {name: H200, count: 8}   # on each machine
model-config: models/deepseek-v3.2.json
serve:
  model: deepseek-ai/DeepSeek-V3.2
  tokenizer-mode: deepseek_v32
  tensor-parallel-size: 8
  pipeline-parallel-size: 2
  max-model-len: 131072
nodes:
  leader: {}
  worker: {}
targets:
  lws:
    replicas: 2   # groups of two pods
    labels: {team: inference}
    value-from:
      VLLM_HOST_IP: {fieldRef: {fieldPath: status.podIP}}
    resources: {limits: {rdma/ib: 1}}
  slurm:
    omit: [container]
    sbatch: {partition: gpu, time: "8:00:00", exclusive: true}
    setup: source "$HOME/venv/bin/activate"
