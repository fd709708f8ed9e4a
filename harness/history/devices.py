"""Which device's history a command speaks of."""

from collections.abc import Iterable

from harness.errors import UserError
from harness.machine import local_devices
from harness.project import Project
from harness.results.rows import Row


def choose_device(
    project: Project, wanted: str | None, known: list[str], with_data: list[str], worked_on: str | None = None
) -> tuple[str, str]:
    """The wanted one; else the one last worked on; else this machine's, or the first, of those `with_data`.

    With it comes why it is not this machine's, if it was not asked for.
    """
    if wanted:
        if wanted.lower() == "cpu":  # which its model's name need not hold
            cpu = local_devices("cpu", project.workspace.cache())[0].name
            wanted = cpu if cpu in known else wanted
        if name := match_device(wanted, known):
            return name, ""
        raise UserError(
            f"no results for a device {wanted!r}; there are some for: {', '.join(known) or 'none'}"
        )
    here = local_devices("auto", project.workspace.cache())[0].name
    chosen = worked_on or (here if here in with_data or not with_data else with_data[0])
    why = "is not where you last worked" if here in with_data else "has no results for this"
    return chosen, "" if chosen == here else f"{here} {why}; showing {chosen}"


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
