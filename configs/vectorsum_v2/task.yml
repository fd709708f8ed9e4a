# The cases, tolerance and time limits are those of GPU MODE's vectorsum_v2 board.

files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: task.py, source: task.py}
  - {name: reference.py, source: reference.py}

lang: py

description: |
  Add up a float32 vector. `custom_kernel` gets (values, total), where total is a buffer of one element.
  The answer must have no dimensions, so return `total[0]` and not `total`.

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
  - {size: 1638400, seed: 93246}
  - {size: 3276800, seed: 6256}
  - {size: 6553600, seed: 8841}
  - {size: 13107200, seed: 6252}
  - {size: 26214400, seed: 82135}
  - {size: 52428800, seed: 12345}
