"""Profiling a candidate, and saying what to try next."""
