"""Tuning through the judge, for a GPU that is not at hand."""
