"""The search loop, the Optuna samplers, and confirming finalists."""
