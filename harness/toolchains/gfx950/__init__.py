"""Compiling HIP for gfx950, and running it on the CPU wave by wave, with no card and no ROCm."""
