"""Which device's history a command speaks of."""

from collections.abc import Iterable
from typing import NamedTuple

from harness.errors import UserError
from harness.machine import local_devices
from harness.project import Project
from harness.results.rows import Row


class ChosenDevice(NamedTuple):
    name: str
    note: str = ""  # why it is not this machine's


def choose_device(project: Project, wanted: str | None, rows: Iterable[Row] | None = None) -> ChosenDevice:
    """The wanted one; else this machine's, if it has any of these rows; else the one used last."""
    known = devices_of(project.index.rows)
    if wanted:
        return named_device(project, wanted, known)
    return usual_device(project, known if rows is None else devices_of(rows))


def named_device(project: Project, wanted: str, known: list[str]) -> ChosenDevice:
    if wanted.lower() == "cpu":  # which its model's name need not hold
        cpu = local_devices("cpu", project.workspace.cache())[0].name
        wanted = cpu if cpu in known else wanted
    if name := match_device(wanted, known):
        return ChosenDevice(name)
    raise UserError(f"no results for a device {wanted!r}; there are some for: {', '.join(known) or 'none'}")


def usual_device(project: Project, with_data: list[str], worked_on: str | None = None) -> ChosenDevice:
    """The one that the user last worked on, if that is known."""
    here = local_devices("auto", project.workspace.cache())[0].name
    chosen = worked_on or (here if here in with_data or not with_data else with_data[0])
    if chosen == here:
        return ChosenDevice(here)
    why = "is not where you last worked" if here in with_data else "has no results for this"
    return ChosenDevice(chosen, f"{here} {why}; showing {chosen}")


def devices_of(rows: Iterable[Row]) -> list[str]:
    """The most recently used first, given rows in order of time."""
    return list(dict.fromkeys(reversed([row.device for row in rows])))


def match_device(wanted: str, known: list[str]) -> str | None:
    """By its name or a part of it, in any case: `h100` finds `NVIDIA H100 80GB HBM3`."""
    exact = [name for name in known if name.lower() == wanted.lower()]
    matches = exact or [name for name in known if wanted.lower() in name.lower()]
    if len(matches) > 1:
        raise UserError(f"{wanted!r} could be any of: {', '.join(matches)}; type more of the name")
    return matches[0] if matches else None
