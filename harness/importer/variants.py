"""Copying variants into the workspace, byte for byte and with the files that they need."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Literal

from harness.errors import UserError
from harness.files import read_bytes, read_text, write_atomically
from harness.importer.companions import companions_of
from harness.importer.files import Found
from harness.kernelbot.rules import client_directives
from harness.problems.unpacking import inputs_given, inputs_of
from harness.project import Project
from harness.records import digest
from harness.source.text import PythonText
from harness.variants.variant import NotAVariantError, Variant, load_variant

_HIDDEN = ("_", ".")


@dataclass(frozen=True)
class TakenVariant:
    path: Path
    name: str  # in the workspace
    outcome: Literal["added", "present", "duplicate"]
    reads: tuple[Path, ...] = field(default=(), repr=False)  # its own kernel files
    companions: tuple[Path, ...] = field(default=(), repr=False)
    notes: list[str] = field(default_factory=list)


class VariantImporter:
    def __init__(self, project: Project) -> None:
        self.project, self.folder = project, project.registry.folder
        self._provided = {*project.problem.files, "eval.py", "task.py", "reference.py"}
        self._inputs = len(inputs_given(project.problem))
        self._added: set[str] = set()

    def take(self, found: Found) -> TakenVariant:
        """Raises UserError with the reason if the file is no variant of this problem."""
        path = found.path
        inside = path.is_relative_to(self.folder.resolve())
        relative = path.relative_to(self.folder.resolve() if inside else found.root)
        variant = self._load(path, relative)
        if inside:
            return TakenVariant(path, variant.name, "present", variant.reads)
        inlined, loose = companions_of(variant, self._provided)
        needed = (*inlined, *loose)
        layout = _layout(found, [path, *needed])
        if twins := self._names_by_source[digest(variant.source)]:
            # Copies of one file may still differ in the helpers that rendering does not inline.
            for name in sorted(twins, key=lambda name: not _is_named_after(name, variant.name)):
                there = (self.folder / name).parent
                if all(_holds(there / os.path.relpath(file, path.parent), file) for file in loose):
                    same = _is_named_after(name, variant.name) and name not in self._added
                    return TakenVariant(path, name, "present" if same else "duplicate", variant.reads, needed)
        home = next(
            home for home in self._homes(found) if all(_fits(home / to, file) for file, to in layout.items())
        )
        target = home / layout[path]
        contents = {home / to: read_bytes(file) for file, to in layout.items() if not (home / to).exists()}
        notes = [f"{file.name} is copied, but not inlined: the judge takes one file" for file in loose]
        try:
            contents |= _note_of(found, target)
        except UserError as error:
            notes.append(f"its note is not copied: {error}")
        # The variant goes last, so that an interrupted import leaves none without its sources.
        for to in sorted(contents, key=lambda to: to == target):
            write_atomically(to, contents[to])
        saved = path.stat().st_mtime_ns
        with contextlib.suppress(OSError):  # the lineage follows the order in which files were written
            os.utime(target, ns=(saved, saved))
        name = self.project.registry.name_of(target)
        twins.append(name)
        self._added.add(name)
        if home != self.folder:
            notes.append(f"a different file has its name or a source's, so it is in {home.name}/")
        return TakenVariant(path, name, "added", variant.reads, needed, notes)

    def _load(self, path: Path, relative: Path) -> Variant:
        problem, text = self.project.problem, read_text(path)
        board = client_directives(text).get("leaderboard", [problem.leaderboard])[0]
        if board.lower() != problem.leaderboard.lower():
            raise UserError(
                f"is for the leaderboard {board}, not {problem.leaderboard}; pass --problem", path
            )
        if path.name in self._provided:
            raise NotAVariantError("is one of the judge's own files", path)
        try:
            variant = load_variant(relative.as_posix().removesuffix(".py"), path, problem)
        except NotAVariantError:
            raise NotAVariantError(f"defines no `{problem.entry}`", path) from None
        except UserError as error:
            raise error if error.path == path else UserError(f"needs {error}", path) from None
        taken = [] if "!POPCORN leaderboard" in text else inputs_of(PythonText(text, path))
        if taken and self._inputs and len(taken) != self._inputs:
            cause = f"unpacks {len(taken)} inputs, but {problem.name} has {self._inputs}; pass --problem"
            raise UserError(cause, path)
        if hidden := [part for part in relative.parts if part.startswith(_HIDDEN)]:
            remedy = "rename it" if hidden[0] == path.name else "import that folder by itself"
            raise NotAVariantError(f"the name {hidden[0]} marks a helper, not a variant; {remedy}", path)
        return variant

    @cached_property
    def _names_by_source(self) -> dict[str, list[str]]:
        """The workspace's variants that render to the same text, whatever their line ends."""
        names = defaultdict(list)
        for known in self.project.registry.variants():
            names[digest(known.source)].append(known.name)
        return names

    def _homes(self, found: Found) -> Iterator[Path]:
        """A clash moves a variant to a subfolder, since renaming would part it from its sources."""
        name = found.root.name.lstrip("".join(_HIDDEN)) or "imported"
        yield self.folder
        yield self.folder / name
        yield from (self.folder / f"{name}_{number}" for number in count(2))


def _layout(found: Found, files: list[Path]) -> dict[Path, Path]:
    """Where each file goes, so that they still find one another."""
    root = found.root
    if not all(file.is_relative_to(root) for file in files) and not root.name.startswith(_HIDDEN):
        root = root.parent  # as for `#include "../common/tiles.h"`
    for file in files[1:]:
        if not (file.is_relative_to(root) and _is_within_reach(found, file)):
            cause = f"needs {file}, outside the imported folder; import a folder that holds both"
            raise UserError(cause, found.path)
        if any(part.startswith(".") for part in file.relative_to(root).parts):
            raise UserError(f"needs the hidden file {file}; copy both by hand", found.path)
    return {file: file.relative_to(root) for file in files}


def _note_of(found: Found, target: Path) -> dict[Path, bytes]:
    """The `.md` of the variant's name, by where it goes. A note that is there already stays."""
    note, to = found.path.with_suffix(".md"), target.with_suffix(".md")
    if not os.path.isfile(note) or os.path.lexists(to):
        return {}
    if not _is_within_reach(found, note):
        raise UserError("links to a file outside the imported folder", note)
    return {to: read_bytes(note)}


def _is_within_reach(found: Found, file: Path) -> bool:
    """A file from a stranger must not pull just anything on this machine into the workspace."""
    return file.resolve().is_relative_to(found.root.parent)


def _is_named_after(name: str, wanted: str) -> bool:
    return name == wanted or name.endswith(f"/{wanted}")


def _holds(target: Path, file: Path) -> bool:
    return os.path.isfile(target) and (
        read_bytes(target).replace(b"\r\n", b"\n") == read_bytes(file).replace(b"\r\n", b"\n")
    )


def _fits(target: Path, file: Path) -> bool:
    if os.path.lexists(target):
        return _holds(target, file)
    return not any(map(os.path.isfile, target.parents))
