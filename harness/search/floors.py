"""Having a target count each shape's work and measure its card, once."""

from collections.abc import Callable, Iterator, Sequence

from harness.disk_cache import DiskCache
from harness.errors import UserError
from harness.floors.stored import Work, card_key, store_card, store_work, stored_card, stored_work, work_key
from harness.problems.folder import select_shapes
from harness.project import Project
from harness.records import Candidate, Job, Shape
from harness.targets.table import TargetOptions, open_target
from harness.targets.target import Target, TargetLost

Note = Callable[[str], None]


def measure_floors(project: Project, target: Target, shapes: Sequence[Shape], note: Note) -> None:
    """Does nothing if they are known, or if this has failed before. A CPU has no floors."""
    if target.device.kind in ("cuda", "rocm"):
        measure_missing(project, target, shapes, note, retry=False)


def find_floors(project: Project, shapes: str | None, note: Callable[[str], None]) -> None:
    """Counts the work that is not known on this machine, and measures its card if it has one."""
    chosen = select_shapes(project.problem, shapes)
    with open_target(project, TargetOptions(), note) as target:
        measure_missing(project, target, chosen, note, retry=True)


def measure_missing(
    project: Project, target: Target, shapes: Sequence[Shape], note: Note, retry: bool
) -> None:
    """Any device can count the work. Only the loss of the target is an error."""
    problem, device = project.problem, target.device
    failures = DiskCache(project.workspace.cache() / "floors")

    def is_due(key: str) -> bool:
        return retry or not failures.get([key, device.name], bool)

    def missing() -> dict[str, str]:
        """The key of each part, and its name."""
        parts = {work_key(problem, shape): shape.name for shape in shapes if not stored_work(project, shape)}
        if device.kind != "cpu" and not stored_card(project, device.name):
            parts[card_key(problem, device.name)] = device.name
        return {key: name for key, name in parts.items() if is_due(key)}

    due, jobs = missing(), []
    if card_key(problem, device.name) in due:
        jobs.append(_job("card", shapes[:1] or problem.shapes[:1]))
    if uncounted := [shape for shape in shapes if work_key(problem, shape) in due]:
        jobs.append(_job("work", uncounted))
    causes = list(_run(project, target, jobs)) if jobs else []
    if failed := due and missing():
        for key in failed:
            failures.put([key, device.name], True)
        cause = next(iter(causes), "the worker gave no figures").strip().partition("\n")[0]
        remedy = "`harness history --floors` tries again"
        note(f"the floor could not be measured for {', '.join(failed.values())} ({remedy}): {cause}")
    if complaint := _unknown_place(project, shapes):
        note(str(complaint))


def _job(part: str, shapes: Sequence[Shape]) -> Job:
    return Job(Candidate(part, {}, "", ""), shapes[0], "floor", tests=tuple(shapes[1:]))


def _run(project: Project, target: Target, jobs: list[Job]) -> Iterator[str]:
    """Stores what comes back, and yields why anything did not."""
    try:
        for measurement in target.evaluate(jobs):
            if card := measurement.extra.get("card_figures"):
                store_card(project, target.device.name, card)
            for shape in project.problem.shapes:
                work = measurement.extra.get("work", {}).get(shape.key)
                if work and not stored_work(project, shape):
                    store_work(project, shape, Work(**work))
            if measurement.message:
                yield measurement.message
    except TargetLost:
        raise
    except UserError as error:
        yield str(error)


def _unknown_place(project: Project, shapes: Sequence[Shape]) -> UserError | None:
    """Only a count shows which places the input has."""
    settings = project.problem.floor
    counted = (stored_work(project, shape) for shape in shapes if settings.not_needed)
    known = list(dict.fromkeys(place for work in counted if work for place in work.reads))
    for place, line in settings.not_needed.items() if known else ():
        if not any(read.startswith(place) for read in known):
            cause = f"the input has no tensor at {place}; it has {', '.join(known[:12])}"
            return UserError(cause, settings.path, line)
    return None
