# The cases, tolerance and time limits are those of GPU MODE's sort_v2 board.

files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: task.py, source: task.py}
  - {name: reference.py, source: reference.py}

lang: py

description: |
  Sort a float32 vector in ascending order.
  `custom_kernel` gets (values, ordered), where ordered is a buffer that it may fill and return.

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
  - {size: 100000, seed: 54352}
  - {size: 500000, seed: 93246}
  - {size: 1000000, seed: 6256}
  - {size: 10000000, seed: 8841}
  - {size: 100000000, seed: 6252}
