"""Checking a candidate for a GPU that is absent: compiling it, and emulating what can be."""
