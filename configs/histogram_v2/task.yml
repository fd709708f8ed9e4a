# The cases, tolerance and time limits are those of GPU MODE's histogram_v2 board.

files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: task.py, source: task.py}
  - {name: reference.py, source: reference.py}

lang: py

description: |
  Count how often each of the 256 values occurs in a vector of bytes.
  `custom_kernel` gets (values, counts), where counts is a buffer that it may fill and return.

ranking_by: last
test_timeout: 180
benchmark_timeout: 180
ranked_timeout: 420

tests:
  - {size: 5120, contention: 10, seed: 9991}
  - {size: 7840, contention: 10, seed: 2105}
  - {size: 30080, contention: 10, seed: 9999}
  - {size: 30080, contention: 90, seed: 4254}
  - {size: 100000, contention: 10, seed: 1212}

benchmarks:
  - {size: 1310720, contention: 10, seed: 6252}
  - {size: 2621440, contention: 10, seed: 8841}
  - {size: 2621440, contention: 40, seed: 3411}
  - {size: 2621440, contention: 90, seed: 8753}
  - {size: 5242880, contention: 10, seed: 6252}
  - {size: 10485760, contention: 10, seed: 8841}
