demo-fp8-swift-sim:
  image: none
  model: demo
  model-prefix: demo
  runner: cluster:sim-swift
  precision: fp8
  framework: sim
  multinode: false
  scenarios:
    agentic-coding:
    - search-space:
      - { tp: 8, kv-offloading: none, conc-list: $CONCURRENCIES }

demo-fp8-wide-sim:
  image: none
  model: demo
  model-prefix: demo
  runner: cluster:sim-wide
  precision: fp8
  framework: sim
  multinode: false
  scenarios:
    agentic-coding:
    - search-space:
      - { tp: 4, kv-offloading: none, conc-list: $CONCURRENCIES }
