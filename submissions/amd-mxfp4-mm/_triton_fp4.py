"""MXFP4 arithmetic for the Triton and Gluon variants. It is element by element, so it suits any layout."""

import triton
import triton.language as tl


@triton.jit
def scale_offset(row, block, k):
    """Shuffled scales lie as [row / 32][block / 8][block % 4][row % 16][block / 4 % 2][row / 16 % 2]."""
    piece = row // 32 * ((k + 255) // 256) + block // 8
    return piece * 256 + block % 4 * 64 + row % 16 * 4 + block // 4 % 2 * 2 + row // 16 % 2


@triton.jit
def scale_byte(largest):
    """From a block's largest magnitude, which is 3.5 to 7 times the scale."""
    exponent = (largest.to(tl.int32, bitcast=True) + 0x200000) >> 23  # carries mantissas from 1.75 up
    return (exponent - 2) * (exponent > 2)


@triton.jit
def fp4_code(values, byte):
    """The nearest code to a float32 over its scale, with ties to even."""
    scaled = (values * ((254 - byte) << 23).to(tl.float32, bitcast=True)).to(tl.int32, bitcast=True)
    magnitude = (scaled & 0x7FFFFFFF).to(tl.float32, bitcast=True)
    binade = (magnitude >= 2).to(tl.int32) + (magnitude >= 4).to(tl.int32)
    # Near this number, float32 has the steps that FP4 has here: 0.5, 1 or 2. So the addition rounds.
    rounder = ((149 + binade) << 23).to(tl.float32, bitcast=True)
    steps = (magnitude + rounder).to(tl.int32, bitcast=True) & 7
    return steps + 2 * binade | scaled >> 28 & 8
