"""Tune, verify, time and record kernel variants for KernelBot.

The public surface is the command line (`harness.cli.main`), its JSON, and the stored formats.
Every other module, class and function in this package is private and may change in any release.
"""

__all__: list[str] = []
