# The cases, tolerance and time limits are those of GPU MODE's vectoradd_v2 board.

files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: task.py, source: task.py}
  - {name: reference.py, source: reference.py}

lang: py

description: |
  Add two square float16 matrices: C = A + B.
  `custom_kernel` gets (A, B, C), where C is a buffer that it may fill and return.

ranking_by: last
test_timeout: 180
benchmark_timeout: 180
ranked_timeout: 420

tests:
  - {size: 127, seed: 4242}
  - {size: 128, seed: 5236}
  - {size: 129, seed: 1001}
  - {size: 256, seed: 5531}
  - {size: 512, seed: 9173}

benchmarks:
  - {size: 1024, seed: 31232}
  - {size: 2048, seed: 4052}
  - {size: 4096, seed: 2146}
  - {size: 8192, seed: 3129}
  - {size: 16384, seed: 54352}
