gpus: [H100, B200, A100, L4]
baseline: v001_torch

timing:
  flush: fill
  flush_mib: 256
  samples: 100
