# The cases, tolerance and time limits are those of GPU MODE's prefixsum_v2 board.

files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: task.py, source: task.py}
  - {name: reference.py, source: reference.py}

lang: py

description: |
  Compute the inclusive prefix sums of a float32 vector.
  `custom_kernel` gets (values, sums), where sums is a buffer that it may fill and return.

ranking_by: last
test_timeout: 180
benchmark_timeout: 180
ranked_timeout: 420

tests:
  - {size: 1023, seed: 4242}
  - {size: 1024, seed: 5236}
  - {size: 1025, seed: 1001}
  - {size: 2048, seed: 5531}
  - {size: 4096, seed: 9173}

benchmarks:
  - {size: 262144, seed: 12345}
  - {size: 524288, seed: 67890}
  - {size: 1048576, seed: 13579}
  - {size: 2097152, seed: 24680}
  - {size: 4194304, seed: 35791}
  - {size: 8388608, seed: 46802}
  - {size: 16777216, seed: 57913}
  - {size: 33554432, seed: 68024}
  - {size: 67108864, seed: 79135}
  - {size: 134217728, seed: 80246}
  - {size: 268435456, seed: 91357}
