"""Proposing configurations: an Optuna study for each variant, and our own sampler within it."""
