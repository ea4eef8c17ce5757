labels:
  cluster:sim-swift: [sim-swift_0]
  cluster:sim-wide: [sim-wide_0]
hardware:
  cluster:sim-swift: { gpus-per-node: 8, available-cpu-dram-mib: 1000000 }
  cluster:sim-wide: { gpus-per-node: 8, available-cpu-dram-mib: 1000000 }
