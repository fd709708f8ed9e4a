"""The files that a variant needs beside it, found without running it."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from harness.errors import UserError
from harness.files import read_text
from harness.source_text import PythonText, skeleton
from harness.variants.flatten import flatten
from harness.variants.knobs import Language
from harness.variants.sources import Sources
from harness.variants.variant import Variant

_IMPORT = re.compile(r"^\t*+(?:from[ .](\w++)|import ([\w., ]++))", re.MULTILINE)  # in a skeleton
_QUOTED_SOURCE = re.compile(r"""["']/?(\w[\w./-]{0,200}\.(?:cu|cuh|hip|c|cc|cpp|h|hpp|inc|s|ptx|csv))["']""")


class Companions(NamedTuple):
    inlined: list[Path]  # rendering writes these into the variant
    loose: list[Path]  # it uses these in a way that rendering cannot follow


class _WatchedSources(Sources):
    def __init__(self) -> None:
        super().__init__()
        self.opened: dict[Path, None] = {}

    def marked(self, path: Path, language: Language | None) -> str:
        self.opened[path] = None
        return super().marked(path, language)


def companions_of(variant: Variant, provided: set[str]) -> Companions:
    """`provided` names the files that the judge puts beside every submission."""
    sources = _WatchedSources()
    flatten(variant.path, sources)
    seen, pending, loose = set(sources.opened), list(sources.opened), []
    while pending:
        for path in _mentioned(pending.pop()):
            if path not in seen and path.name not in provided and os.path.isfile(path):
                seen.add(path)
                pending.append(path)
                loose.append(path)
    return Companions([path for path in sources.opened if path != variant.path], loose)


def _mentioned(path: Path) -> list[Path]:
    try:
        text = read_text(path)
        code = skeleton(PythonText(text, path)) if path.suffix == ".py" else ""
    except UserError:
        return []  # it is copied all the same
    names = _QUOTED_SOURCE.findall(text)
    for origin, listed in _IMPORT.findall(code):
        names += [f"{module.split(' ')[0]}.py" for module in (origin or listed).split(",")]
    return [Path(os.path.normpath(path.parent / name)) for name in names]
