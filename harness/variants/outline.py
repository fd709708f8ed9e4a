"""The little that a history needs of every variant, kept so that it need not parse thousands again."""

import functools
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from harness.disk_cache import Memo
from harness.errors import UserError
from harness.variants.constants import pattern_of
from harness.variants.header import Field, Header, docstring_of, preamble_of
from harness.variants.variant import NotAVariantError, Variant


class Outline(NamedTuple):
    header: Header
    docstring: str
    preamble: str
    source_hash: str
    family: str  # as a variant's
    pattern: str  # shared by the files that differ only in constants
    size: int  # of its normalised source
    saved: float  # when its file was last written, as a Unix time


class Outlines(NamedTuple):
    readable: dict[str, Outline]
    helpers: set[str]  # sound files that define no `custom_kernel`


def outline_of(variant: Variant) -> Outline:
    saved = (_stamp(str(variant.path)) or [0, 0])[1] / 1e9
    texts, code = (docstring_of(variant.source), preamble_of(variant.source)), variant.normalised
    return Outline(
        variant.header, *texts, variant.source_hash, variant.family, pattern_of(code), len(code), saved
    )


def read_outlines(
    paths: dict[str, Path], memo: Memo, read: Callable[[str], tuple[Variant | UserError, Iterable[str]]]
) -> Outlines:
    """`read` also names the files that it opened or looked for. An outline lasts while none is touched."""
    found, stamp = Outlines({}, set()), functools.cache(_stamp)
    for name, path in paths.items():
        entry = memo.get(name)
        if entry is None or any(stamp(file) != then for file, then in entry["files"].items()):
            own = {str(path): stamp(str(path))}  # before reading, so that an edit meanwhile is noticed
            loaded, inputs = read(name)
            entry = memo.put(name, {"files": {file: stamp(file) for file in inputs} | own, **_encode(loaded)})
        if "header" in entry:
            fields, directives = entry["header"]
            found.readable[name] = Outline(
                Header(tuple(map(Field._make, fields)), directives), *entry["rest"]
            )
        elif entry["is_helper"]:
            found.helpers.add(name)
    memo.save()
    return found


def _encode(loaded: Variant | UserError) -> dict[str, Any]:
    if isinstance(loaded, UserError):
        return {"is_helper": isinstance(loaded, NotAVariantError)}
    header, *rest = outline_of(loaded)
    return {"header": (header.fields, header.directives), "rest": rest}


def _stamp(file: str) -> list[int] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
