"""What every command starts from: a workspace, one of its problems, and what belongs to that."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.history.ledger import Ledger
from harness.history.store import Store
from harness.problems.folder import find_problem
from harness.records import Problem
from harness.variants.registry import Registry
from harness.workspace import Workspace


@dataclass(frozen=True)
class Project:
    workspace: Workspace
    problem: Problem

    @classmethod
    def open(cls, workspace: Path | None, problem: str | None, fallback: Path | None = None) -> "Project":
        found = Workspace.find(workspace, fallback)
        return cls(found, find_problem(found, problem))

    @cached_property
    def registry(self) -> Registry:
        return Registry(self.workspace.submissions(self.problem.name), self.problem, self.workspace.cache)

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(Store(self.workspace.results, self.workspace.cache), self.registry)
