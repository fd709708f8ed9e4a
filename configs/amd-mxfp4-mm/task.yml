# The cases, tolerance and time limits are those of GPU MODE's amd-mxfp4-mm board.

files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: task.py, source: task.py}
  - {name: reference.py, source: reference.py}

lang: py

description: |
  Quantise A to MXFP4 and multiply it by an MXFP4 matrix: C = quant(A) x quant(B)^T, in bfloat16.
  `custom_kernel` gets (A, B, B_q, B_shuffle, B_scale_sh); reference.py gives their layouts.
  Every element of C must lie within 0.01 + 0.01 |reference| of the reference.

config:
  main: eval.py  # the judge's own

test_timeout: 420
benchmark_timeout: 420
ranked_timeout: 600
ranking_by: geom

tests:
  - {m: 8, n: 2112, k: 7168, seed: 124}
  - {m: 16, n: 3072, k: 1536, seed: 6635}
  - {m: 64, n: 3072, k: 1536, seed: 45}
  - {m: 256, n: 2880, k: 512, seed: 78}

benchmarks:
  - {m: 4, n: 2880, k: 512, seed: 4565}
  - {m: 16, n: 2112, k: 7168, seed: 15}
  - {m: 32, n: 4096, k: 512, seed: 457}
  - {m: 32, n: 2880, k: 512, seed: 54}
  - {m: 64, n: 7168, k: 2048, seed: 687}
  - {m: 256, n: 3072, k: 1536, seed: 7856}
