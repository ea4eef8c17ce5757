labels:
  cluster:h200-local: [h200-local_0]
hardware:
  cluster:h200-local:
    gpus-per-node: 8
    available-cpu-dram-mib: 1000000
