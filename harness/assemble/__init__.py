"""Choosing, merging and validating one file that serves every shape."""
