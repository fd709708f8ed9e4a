"""Adding a variant, finding its files, and retiring it."""

import contextlib
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from harness.errors import UserError
from harness.files import read_bytes, write_atomically
from harness.project import Project
from harness.public import Record
from harness.variants.flatten import flatten
from harness.variants.registry import natural_order
from harness.variants.scaffold import create_variant
from harness.variants.sources import Sources
from harness.variants.variant import load_variant


@dataclass(frozen=True)
class NewVariant(Record):
    name: str
    base: str | None
    path: Path
    files: list[Path]


@dataclass(frozen=True)
class Retirement(Record):
    variant: str
    version: str | None  # None for all of them, those to come included
    retired: bool
    changed: bool
    copies: list[str]  # the other variants that go out or come back with it


def retire(project: Project, wanted: str, undo: bool = False) -> Retirement:
    name, version = project.name_and_version(wanted)
    retirements, registry = project.index.retirements, project.registry

    def withdrawn() -> set[str]:
        outlines = registry.outlines.readable
        return {
            other
            for other in registry.sparingly(outlines)
            if retirements.covers_outline(other, outlines[other])
        }

    before = withdrawn()
    changed = (retirements.remove if undo else retirements.add)(name, version)
    if undo and (text := version or registry.get(name)) and (cause := retirements.covers(text)):
        command = f"harness retire {shlex.quote(cause.label)} --undo"
        raise UserError(f"{wanted} is still retired, with {cause.label}; `{command}` brings it back")
    copies = sorted((before ^ withdrawn()) - {name}, key=natural_order)
    return Retirement(name, version.source_hash if version else None, not undo, changed, copies)


def new(project: Project, name: str, base: str, technique: str, hypothesis: str) -> NewVariant:
    registry, found = project.registry, project.variant(base)
    files = create_variant(registry, name, found, technique, hypothesis)
    return NewVariant(registry.name_of(files[0]), found.label, files[0], files)


def files(project: Project, wanted: str) -> list[Path]:
    registry, sources = project.registry, Sources()
    path = registry.paths.get(project.name_and_version(wanted)[0]) or Path(wanted).absolute()
    with contextlib.suppress(UserError, RecursionError):
        flatten(path, sources)
    return list(dict.fromkeys([path, *map(Path, (*sources.hashes, *sources.probes))]))


def add(project: Project, name: str, source: str, replace: bool) -> NewVariant:
    """A text that is no variant is refused, and leaves the folder as it was."""
    name = name.removesuffix(".py")
    if not re.fullmatch(r"(?:[^\W_][\w.-]*/)*[^\W_][\w.-]*", name):
        raise UserError(f"{name!r} cannot name a variant; use letters, digits, `_`, `-` and `.`")
    path = project.registry.folder / f"{name}.py"
    if path.exists() and not replace and read_bytes(path) != source.encode():
        raise UserError("already exists with another text; choose another name, or pass replace=True", path)
    before = read_bytes(path) if path.exists() else None
    write_atomically(path, source.encode())  # in its place, since it may read files that are named after it
    try:
        base = load_variant(name, path, project.problem).base
    except UserError:
        if before is None:
            path.unlink()
        else:
            write_atomically(path, before)
        raise
    return NewVariant(name, base, path, [path])
