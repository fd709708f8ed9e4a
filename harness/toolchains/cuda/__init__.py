"""Compiling CUDA for an NVIDIA GPU that is not here."""
