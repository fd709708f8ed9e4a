files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: reference.py, source: reference.py}
tests:
  - {n: 512, seed: 1}
benchmarks:
  - {n: 2048, seed: 2}
