# The cases, tolerance and time limits are those of GPU MODE's grayscale_v2 board.

files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: task.py, source: task.py}
  - {name: reference.py, source: reference.py}

lang: py

description: |
  Turn a square float32 RGB image into gray levels, with the weights 0.2989, 0.5870 and 0.1140.
  `custom_kernel` gets (image, gray), where gray is a buffer that it may fill and return.

ranking_by: last
test_timeout: 180
benchmark_timeout: 180
ranked_timeout: 420

tests:
  - {size: 128, seed: 1001}
  - {size: 256, seed: 5531}
  - {size: 512, seed: 9173}

benchmarks:
  - {size: 512, seed: 54352}
  - {size: 1024, seed: 93246}
  - {size: 2048, seed: 6256}
  - {size: 4096, seed: 8841}
  - {size: 8192, seed: 6252}
  - {size: 16384, seed: 54352}
