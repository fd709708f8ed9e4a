gpus: [MI355X]
deadline: 2026-04-07 07:59 UTC
baseline: v001_torch

# Where an assembled file finds the shape's arguments.
dispatch:
  m: data[0].shape[0]
  n: data[1].shape[0]
  k: data[0].shape[1]

# Before each sample, the judge fills 62.5 GiB with random numbers.
timing:
  flush: random
  flush_mib: 64000
  samples: 100

published_us:
  # From the board's task text.
  aiter on MI355X: {S1: 8.198, S2: 20.873, S3: 9.462, S4: 9.173, S5: 12.738, S6: 12.219}
