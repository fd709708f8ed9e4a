gpus: [H100, B200, A100, L4]
baseline: v001_torch

# Where an assembled file finds the size. Without this, assembling makes every input to find out.
dispatch:
  size: data[0].shape[0]

timing:
  flush: fill
  flush_mib: 256
  samples: 100
