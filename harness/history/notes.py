"""What its author wrote about a variant, which outlives the file in the store's copy of it."""

import contextlib
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from harness.errors import UserError
from harness.files import read_text
from harness.results.archive import Archive
from harness.variants.bases import written_base
from harness.variants.header import Header, docstring_of, parse_header
from harness.variants.outline import Outline, outline_of
from harness.variants.variant import Variant

File = Literal["present", "unreadable", "deleted", "unlinked"]


@dataclass(frozen=True)
class Notes:
    file: File
    header: Header
    docstring: str
    is_retired: bool = False
    outline: Outline | None = None  # if it can be read
    path: Path | None = None

    @property
    def technique(self) -> str:
        """Most files in the wild have no header, but a docstring that opens with the idea."""
        return self.header.get("technique") or self.docstring.partition("\n")[0]

    @cached_property
    def saved(self) -> float:
        """When its file was last written, as a Unix time."""
        with contextlib.suppress(OSError):
            return os.path.getmtime(self.path or "")
        return 0.0


def all_notes(archive: Archive, wanted: str | None) -> dict[str, Notes]:
    """Of every variant that has a file, a row or a child. The registry's come first, in its order."""
    registry = archive.registry
    outlines, with_rows = registry.outlines, {*archive.names, *([wanted] if wanted else [])}
    names = [name for name in registry.paths if name not in outlines.helpers or name in with_rows]
    notes = {
        name: _of_outline(archive, name, outline, registry.paths[name])
        if (outline := outlines.readable.get(name))
        else _without_outline(archive, name)
        for name in (*names, *sorted(with_rows - registry.paths.keys()))
    }
    # A marked copy comes from a file outside the folder, which may never have been measured itself.
    files = dict.fromkeys(f"{base}.py" for note in notes.values() if (base := written_base(note.header)))
    unlisted = (file for file in files if file not in notes and file.removesuffix(".py") not in notes)
    return notes | {file: _without_outline(archive, file) for file in unlisted if registry.has(file)}


def notes_of(archive: Archive, variant: Variant) -> Notes:
    return _of_outline(archive, variant.name, outline_of(variant), variant.path)


def text_of(archive: Archive, name: str) -> str:
    """Today's, or else the last that was measured. Empty if there is neither."""
    registry = archive.registry
    if variant := registry.get(name):
        return variant.source
    with contextlib.suppress(UserError):
        if name in registry.paths and (text := read_text(registry.paths[name])):
            return text
    rows = (archive.table.rows([place])[0] for place in reversed(_with_code(archive, name)))
    return next(filter(None, map(archive.store.source_of, rows)), "")


def _of_outline(archive: Archive, name: str, outline: Outline, path: Path) -> Notes:
    is_retired = archive.retirements.covers_outline(name, outline)
    return Notes("present", outline.header, outline.docstring, is_retired, outline, path)


def _without_outline(archive: Archive, name: str) -> Notes:
    if variant := archive.registry.get(name):  # a file outside the folder
        return notes_of(archive, variant)
    text, has_file = text_of(archive, name), name in archive.registry.paths
    file: File = "unreadable" if has_file else "deleted" if text or _with_code(archive, name) else "unlinked"
    return Notes(file, parse_header(text), docstring_of(text))


def _with_code(archive: Archive, name: str) -> list[int]:
    names, numbers = archive.variants
    places = np.flatnonzero(numbers == (names.index(name) if name in names else -1))
    return list(places[archive.table.codes[places] > 0].tolist())
