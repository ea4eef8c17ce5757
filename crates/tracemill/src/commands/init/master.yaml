example-fp8-h200-sim:
  image: none
  model: example
  model-prefix: example
  runner: cluster:h200-local
  precision: fp8
  framework: sim
  multinode: false
  scenarios:
    fixed-seq-len:
    - isl: 1024
      osl: 128
      search-space:
      - { tp: 1, conc-list: [4, 16] }
    agentic-coding:
    - search-space:
      - { tp: 1, kv-offloading: none, conc-list: [4, 16] }

# An entry for a real engine. `framework` picks the launcher in tracemill.toml: vllm, sglang or llama.cpp.
#
# qwen3-bf16-h200-vllm:
#   image: vllm/vllm-openai:latest
#   model: Qwen/Qwen3-8B
#   model-prefix: qwen3
#   runner: cluster:h200-local
#   precision: bf16
#   framework: vllm
#   multinode: false
#   scenarios:
#     fixed-seq-len:
#     - isl: 1024
#       osl: 1024
#       search-space:
#       - { tp: 1, conc-start: 4, conc-end: 64 }
