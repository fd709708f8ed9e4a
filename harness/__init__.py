"""Tune, verify, time and record kernel variants for KernelBot.

The public surface is `Session`, `Observer`, `UserError`, `init` and `evaluator`, the command line
(`harness.cli.main`), its JSON, and the stored formats. Everything else is private, and may change.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harness.api.evolve import evaluator
    from harness.api.session import Session
    from harness.authoring.setup import init
    from harness.errors import UserError
    from harness.targets.recorder import Observer

__all__ = ["Observer", "Session", "UserError", "evaluator", "init"]

# Imported on first use, since every worker imports this package and needs none of them.
_MODULES = {
    "Observer": "targets.recorder",
    "Session": "api.session",
    "UserError": "errors",
    "evaluator": "api.evolve",
    "init": "authoring.setup",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return getattr(importlib.import_module(f"harness.{_MODULES[name]}"), name)
