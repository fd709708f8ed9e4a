"""Timing an empty kernel, cold reads of many sizes and a large product, as screening would time them."""

import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import triton
import triton.language as tl

from harness.worker.timing.backend import MIB, Backend, Call

# A small read is slower than the bandwidth says: it waits for memory once, and for the write-back of
# the lines that the flush left dirty. So the sizes are close together up to that of a cache.
SIZES = (MIB // 64, MIB // 4, *(MIB << power for power in (0, 1, 2, 3, 4, 5, 6, 8, 10)))
# Loads for each thread, and whether what is read leaves the cache first. No one choice is best at every size.
READERS = ((1, ""), (1, "evict_first"), (4, "evict_first"))
WARPS, WORDS_PER_LOAD = 8, 1024  # so each of 256 threads loads 16 bytes at a time
_SAMPLES = 15
_SIDE = 8192  # of the matrices
_HEAD_START_CYCLES = 400_000  # so that the host's launch is hidden, however short the flush is


@triton.jit  # type: ignore[untyped-decorator]
def read(words, LOADS: tl.constexpr, POLICY: tl.constexpr, WIDTH: tl.constexpr):  # type: ignore[no-untyped-def]
    if LOADS > 0:
        places = words + tl.program_id(0) * (LOADS * WIDTH) + tl.arange(0, WIDTH)
        mixed = tl.load(places, eviction_policy=POLICY)
        for step in tl.static_range(1, LOADS):
            mixed ^= tl.load(places + step * WIDTH, eviction_policy=POLICY)
        tl.store(places, mixed + 1, mask=mixed == 1)  # never, yet the compiler must keep the loads


def launch(words: torch.Tensor, size: int, loads: int, policy: str) -> None:
    """Reads the first `size` bytes. With no loads, it is an empty kernel."""
    blocks = size // (4 * WORDS_PER_LOAD * loads) if loads else 1
    read[(blocks,)](words, loads, policy, WORDS_PER_LOAD, num_warps=WARPS)


def calibrate(backend: Backend) -> dict[str, Any]:
    """The arguments of `measured_card`."""
    flush = backend.flush(ranked=False)
    words = torch.zeros(SIZES[-1] // 4, dtype=torch.int32, device=backend.device_type)

    def before() -> None:
        torch.cuda._sleep(_HEAD_START_CYCLES)
        flush()

    def median_us(run: Callable[[], None]) -> float:
        run()
        return statistics.median(backend.sample(Call(run, before)).latency_us for _ in range(_SAMPLES))

    def read_us(size: int) -> float:
        return round(min(median_us(partial(launch, words, size, *reader)) for reader in READERS), 3)

    reads = [[size, read_us(size)] for size in SIZES]
    launch_us = median_us(partial(launch, words, 0, 0, ""))
    # Zeros draw the least power, so the card keeps its highest clock.
    left, right, product = torch.zeros(3, _SIDE, _SIDE, dtype=torch.float16, device=backend.device_type)

    def multiply() -> None:
        torch.mm(left, right.T, out=product)

    rate_tflop_s = 2 * _SIDE**3 / median_us(multiply) / 1e6
    return {"launch_us": round(launch_us, 3), "reads": reads, "rate_tflop_s": round(rate_tflop_s, 3)}
