# The cases, tolerance and time limits are those of GPU MODE's matmul_v2 board.

files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: task.py, source: task.py}
  - {name: reference.py, source: reference.py}

lang: py

description: |
  Multiply two float16 matrices: C = A x B. Every size is a multiple of 16.
  `custom_kernel` gets (A, B, C), where C is a buffer that it may fill and return.

ranking_by: last
test_timeout: 180
benchmark_timeout: 180
ranked_timeout: 420

tests:
  - {m: 64, n: 64, k: 64, seed: 53124}
  - {m: 128, n: 128, k: 128, seed: 3321}
  - {m: 256, n: 256, k: 256, seed: 1200}
  - {m: 32, n: 512, k: 32, seed: 32523}
  - {m: 64, n: 1024, k: 64, seed: 4327}

benchmarks:
  - {m: 128, n: 128, k: 128, seed: 43214}
  - {m: 256, n: 256, k: 256, seed: 423011}
  - {m: 512, n: 512, k: 512, seed: 123456}
  - {m: 1024, n: 1024, k: 1024, seed: 1029}
  - {m: 2048, n: 2048, k: 2048, seed: 75342}
  - {m: 1024, n: 1536, k: 1024, seed: 321}
  - {m: 2048, n: 3072, k: 2048, seed: 32412}
  - {m: 4096, n: 5120, k: 4096, seed: 123456}
