# Six launch files: two hand-kept bases times three variants of the K1 memory patches.
kind: base
name: kv6
from: {path: D-cal1-kv6.env, take: [OVERLAYS, EXTRA_DOCKER_ARGS], pack: EXP_DOCKER_ENV}
---
kind: base
name: kv6-async
from: {path: D-kv6-async-process-nap-lazy.env, take: [OVERLAYS, EXTRA_DOCKER_ARGS], pack: EXP_DOCKER_ENV}
---
kind: overlay
name: k1
prefix: K1_
vllm: {release: 0.25.0, extra-env: [VLLM_DSPARK_*, VLLM_DSV41_*, VLLM_ENGRAM_*, VLLM_EXL3_*, VLLM_INDEXER_*]}
vars:
  OVERLAYS+: {$file: staged.txt} # or, from a staging script: {$command: [./stage.sh, list]}
switches:
  K1_KV_PAIR:
    doc: How KV pages are packed, 1 or 3.
    choices: [1, 3]
    sets: env.VLLM_DSV41_KV_PAIR
  K1_DROP_MTP:
    doc: Frees an unused buffer of 160 MiB per rank.
    default: 1
    type: flag
    sets: env.VLLM_DSV41_DROP_MTP_BUFFER
  K1_TF_TRANSIENT:
    doc: Holds the prompt scratch only during a call.
    default: 1
    type: flag
    sets: env.VLLM_EXL3_TF_PROMPT_TRANSIENT
  K1_TF_ALIAS:
    doc: Lowers the peak of that scratch.
    default: 1
    type: flag
    needs: [K1_TF_TRANSIENT]
    sets: env.VLLM_EXL3_TF_PROMPT_ALIAS
  K1_INDEXER_FACTOR:
    doc: The indexer's workspace factor. While off, the image's own 8 applies.
    default: 4
    type: integer
    sets: env.VLLM_INDEXER_PREFILL_BUFFER_FACTOR
  K1_MEMPROBE:
    doc: The file prefix of a memory log.
    pattern: '/root/\.cache/([^/.]|\.[^/.]|\.\.[^/])[^/]*' # any name but . and ..
    hint: a name directly in /root/.cache/
    sets: env.VLLM_DSV41_MEMPROBE
    also: {env: {VLLM_DSV41_MEMPROBE_LAYERS: "2,14,20"}}
  K1_NODROP:
    doc: Keeps the draft model's last block.
    type: flag
    also:
      vars:
        SPEC_OVERRIDE:
          method: dspark
          num_speculative_tokens: 5
          num_speculative_tokens_per_batch_size: [[1, 2, 5], [3, 4, 4]]
          disable_eagle_block_drop: true
  K1_KV_BYTES:
    doc: The KV pool of each rank, in bytes.
    default: 6442450944
    type: integer
    sets: vars.KV_BYTES_OVERRIDE
---
kind: launch
name: "D-{{ source }}-{{ variant }}"
doc: "{{ name }}: the {{ source }} base with the K1 memory patches."
overlays: [k1]
vars: {LABEL: {$template: "{{ name }}"}}
targets: {env: {pack: EXP_DOCKER_ENV}}
matrix:
  source: {kv6: {base: kv6}, kv6-async: {base: kv6-async}}
  variant:
    1m-k1mem:
      doc: 1M tokens, KV pages unpacked. Start the remote worker with the same length.
      vars: {MAX_LEN_OVERRIDE: 1048576}
    pack: {doc: "The launcher's own length, KV pages packed.", defaults: {K1_KV_PAIR: 3}}
    pack-1m:
      doc: 1M tokens, KV pages packed. Start the remote worker with the same length.
      vars: {MAX_LEN_OVERRIDE: 1048576}
      defaults: {K1_KV_PAIR: 3}
