"""What every command starts from: a workspace, one of its problems, and what belongs to that."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.errors import UserError
from harness.problems.folder import find_problem
from harness.problems.solution import unpack
from harness.records import Problem
from harness.results.archive import Archive
from harness.results.index import ResultsIndex
from harness.results.store import Store
from harness.variants.registry import Registry
from harness.variants.variant import Variant
from harness.workspace import Workspace


@dataclass(frozen=True)
class Project:
    workspace: Workspace
    problem: Problem

    @classmethod
    def open(cls, workspace: Path | None, problem: str | None, fallback: Path | None = None) -> "Project":
        found = Workspace.find(workspace, fallback, problem)
        return cls(found, find_problem(found, problem))

    @cached_property
    def registry(self) -> Registry:
        return Registry(self.workspace, self.problem)

    @cached_property
    def index(self) -> ResultsIndex:
        return Archive(Store(self.workspace.results, self.workspace.cache), self.registry).index()

    @cached_property
    def archive(self) -> Archive:
        return Archive(Store(self.workspace.results, self.workspace.cache), self.registry)

    def board(self) -> str:
        if not self.problem.leaderboard:
            raise UserError(
                f"{self.problem.name} has no leaderboard; `harness assemble` writes a file to use"
            )
        return self.problem.leaderboard

    def variant(self, wanted: str) -> Variant:
        """By its name, a unique prefix or the path of any file. `V@HASH` is a stored version of V."""
        wanted = self._unpacked(wanted)
        version = self.name_and_version(wanted)[1] if self._names_a_version(wanted) else None
        return version or self.registry.find(wanted)

    def name_and_version(self, wanted: str) -> tuple[str, Variant | None]:
        """The name may be that of a deleted variant."""
        wanted, former = self._unpacked(wanted), self.archive.names
        if not self._names_a_version(wanted):
            return self.registry.resolve(wanted, former), None
        written, _, start = wanted.rpartition("@")
        name = self.registry.resolve(written, former)
        index, today = self.archive.index(self.archive.variants.among([name])), self.registry.get(name)
        hashes = dict.fromkeys([*index.versions_of(name), *([today.source_hash] if today else [])])
        if len(matches := [stored for stored in hashes if stored.startswith(start.lower())]) != 1:
            problem = "could be several versions" if matches else "is no version"
            raise UserError(
                f"{start!r} {problem} of {name}; it has: {', '.join(matches or hashes) or 'none'}"
            )
        if (version := self.registry.version(name, matches[0])) is None:
            cause = f"is missing or damaged, so {name}@{start} cannot be read; restore it from git"
            raise UserError(cause, index.store.sources / f"{matches[0]}.py")
        return name, version

    def _unpacked(self, wanted: str) -> str:
        """A solution in JSON stands for the variant that it holds."""
        if not (wanted.endswith(".json") and Path(wanted).is_file()):
            return wanted
        path = unpack(Path(wanted), self.problem, self.registry.folder)
        self.registry.paths[path.stem] = path
        return path.stem

    def _names_a_version(self, wanted: str) -> bool:
        return bool(re.search(r".@\w+$", wanted)) and not self.registry.has(wanted)
