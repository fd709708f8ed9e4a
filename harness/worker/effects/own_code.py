"""Which code in a worker is the candidate's: its module, and the parts that an assembled file imports."""

import os
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

from harness.source.part_loader import part_sources

MODULE = "submission"


class OwnModule(NamedTuple):
    name: str
    source: str
    namespace: dict[str, Any]  # empty if the run ended before its import


def is_own_frame(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(MODULE)


def is_own_file(path: str) -> bool:
    return os.path.basename(path).startswith(MODULE)


def own_modules(source: str, namespace: dict[str, Any], name: str = MODULE) -> Iterator[OwnModule]:
    """Those that hold its kernels. An assembled file only chooses among its parts."""
    if not (parts := part_sources(source)):
        yield OwnModule(name, source, namespace)
    for label, text in parts.items():
        module = sys.modules.get(f"{name}_{label}")
        yield from own_modules(text, vars(module) if module else {}, f"{name}_{label}")
