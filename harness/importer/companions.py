"""The files that a variant needs beside it, found without running it."""

import os
import re
from pathlib import Path

from harness.errors import UserError
from harness.files import read_text
from harness.source.text import PythonText, imports
from harness.variants.variant import Variant, source_files

_QUOTED_SOURCE = re.compile(r"""["']/?(\w[\w./-]{0,200}\.(?:cu|cuh|hip|c|cc|cpp|h|hpp|inc|s|ptx|csv))["']""")


def companions_of(variant: Variant, provided: set[str]) -> tuple[list[Path], list[Path]]:
    """Those that rendering writes into it, and those that it uses in a way that rendering cannot follow.

    `provided` names the files that the judge puts beside every submission.
    """
    inlined = source_files([variant])
    seen, pending, loose = set(inlined), list(inlined), []
    while pending:
        for path in _mentioned(pending.pop()):
            if path not in seen and path.name not in provided and os.path.isfile(path):
                seen.add(path)
                pending.append(path)
                loose.append(path)
    return [path for path in inlined if path != variant.path], loose


def _mentioned(path: Path) -> list[Path]:
    try:
        text = read_text(path)
        modules = [name for name, _ in imports(PythonText(text, path))] if path.suffix == ".py" else []
    except UserError:
        return []  # it is copied all the same
    names = [*_QUOTED_SOURCE.findall(text), *(f"{module}.py" for module in modules)]
    return [Path(os.path.normpath(path.parent / name)) for name in names]
