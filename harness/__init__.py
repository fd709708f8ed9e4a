"""Tune, verify, time and record kernel variants for KernelBot.

The public surface is `Session`, `Observer`, `UserError` and `init`, the command line (`harness.cli.main`),
its JSON, and the stored formats. Everything else in this package is private, and may change in any release.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harness.api.session import Session
    from harness.api.setup import init
    from harness.errors import UserError
    from harness.targets.recorder import Observer

__all__ = ["Observer", "Session", "UserError", "init"]

# Imported on first use, since every worker imports this package and needs none of them.
_MODULES = {
    "Observer": "targets.recorder",
    "Session": "api.session",
    "UserError": "errors",
    "init": "api.setup",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return getattr(importlib.import_module(f"harness.{_MODULES[name]}"), name)
