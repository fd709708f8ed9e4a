gpus: [H100, B200, A100, L4]
baseline: v001_torch

timing:
  flush: fill
  flush_mib: 256
  samples: 100

# The board wants cuBLAS's answer to the last bit. A CPU adds in other orders, so it gets one step of float16.
cpu_tolerance: 0.001
