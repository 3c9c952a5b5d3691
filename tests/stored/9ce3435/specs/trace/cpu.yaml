kind: launch
name: granite-moe
doc: A small real MoE model, with 24 layers of 32 experts.
vllm: 0.25.0
serve:
  model: ibm-granite/granite-3.1-1b-a400m-instruct
  max-model-len: 8192
---
kind: trace
name: cpu
doc: What `make trace` captures. It needs no GPU.
launch: granite-moe
serve: {dtype: float32} # most CPUs run bfloat16 slowly
decode: {max-tokens: 64}
prompts:
  - {label: English, text: "My sourdough comes out dense and flat. What should I change first, and why?"}
  - {label: English, text: "Plan a rainy Saturday in a port town for two adults and a child of six."}
  - {label: Chinese, text: "我想开始每天跑步，但总是坚持不下来。请给我一些具体的建议。"}
  - {label: Chinese, text: "请用通俗的话解释一下，为什么海水是咸的而河水不是？"}
  - {label: Python, text: "Write a Python function that merges overlapping intervals. Reply with code only."}
  - {label: Python, text: "Write a Python generator that yields a file's lines in reverse. Reply with code only."}
  - {label: C++, text: "Write a C++17 ring buffer class template with push and pop. Reply with code only."}
  - {label: C++, text: "Write a C++ function that parses a dotted IPv4 address into a uint32_t. Reply with code only."}
  - {label: mathematics, text: "Prove by induction that 1 + 3 + ... + (2n - 1) = n^2."}
  - {label: mathematics, text: "Find the eigenvalues of the matrix [[2, 1], [1, 2]], step by step."}
