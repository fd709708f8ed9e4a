"""Further checks for a candidate that is far below its shape's floor.

They are part of its confirmation, so a failure bars it as any other does. If it passes, it may be the
best: a floor can be wrong.
"""

from collections.abc import Iterable
from dataclasses import replace

from harness.floors.floor import floor_of
from harness.floors.headroom import was_reverified
from harness.project import Project
from harness.records import Job, Shape
from harness.results.rows import Row
from harness.search.confirming import Measure

NEW_INPUTS = 16  # a shortcut that fails on one input in four survives these once in a hundred


def reverifying(project: Project, device: str, shape: Shape, measure: Measure) -> Measure:
    """`measure` for one race or comparison. It hardens the next round of whatever was timed too low."""
    if (floor := floor_of(project, device, shape)) is None:
        return measure
    passed: set[str] = set()  # codes

    def is_too_fast(job: Job) -> bool:
        rows = project.index.in_scope(device, shape).get(job.candidate.variant, ())
        return any(floor.is_far_above(row.latency_us) for row in rows if row.code == job.candidate.code)

    def hardened(job: Job) -> Job:
        if job.stage != "confirm" or job.candidate.code in passed or not is_too_fast(job):
            return job
        return replace(job, stress=True, earlier=(shape,) * NEW_INPUTS)

    def measure_hardened(jobs: Iterable[Job]) -> list[Row]:
        rows = measure(map(hardened, jobs))
        passed.update(row.code for row in rows if was_reverified(row))
        return rows

    return measure_hardened
