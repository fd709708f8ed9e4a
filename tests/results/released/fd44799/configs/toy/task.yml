files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: reference.py, source: reference.py}
tests:
  - {n: 512, seed: 1}
  - {n: 1001, seed: 2}
benchmarks:
  - {n: 1024, seed: 3}
  - {n: 4096, seed: 4}
