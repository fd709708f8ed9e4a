"""Taking a variant, or one version of it, out of the running."""

from dataclasses import dataclass

from harness.errors import UserError
from harness.workflows.project import Project


@dataclass(frozen=True)
class Retirement:
    variant: str
    version: str | None  # None for all of them, those to come included
    retired: bool
    changed: bool


def retire(project: Project, wanted: str, undo: bool = False) -> Retirement:
    name, version = project.name_and_version(wanted)
    retirements = project.ledger.retirements
    changed = (retirements.remove if undo else retirements.add)(name, version)
    if undo and version and retirements.covers(version):
        raise UserError(f"all of {name} is retired; `harness retire {name} --undo` brings it back")
    return Retirement(name, version.source_hash if version else None, not undo, changed)
