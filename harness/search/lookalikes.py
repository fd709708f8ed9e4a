"""Shapes whose inputs look alike share one kernel in the assembled file, which must have run on them all."""

from collections.abc import Callable, Sequence

from harness.project import Project
from harness.records import Job, Shape, fresh_seed
from harness.search.tuning import ShapeProgress
from harness.targets.recorder import Recorder

Alike = Callable[[Project, Shape], Sequence[Shape]]


def try_on_lookalikes(
    project: Project, recorder: Recorder, searched: Sequence[ShapeProgress], alike: Alike
) -> None:
    """Screens each shape's finalists on those of its look-alikes that have been tuned too."""
    for found in searched:
        for twin in (other for other in alike(project, found.shape) if other != found.shape):
            rows, jobs = recorder.index.in_scope(recorder.target.device.name, twin), []
            for finalist in found.confirmed if rows else ():
                variant, config = finalist.variant, finalist.variant.complete(twin, finalist.config)
                is_new = all(row.code != variant.code(twin, config) for row in rows.get(variant.name, ()))
                if is_new and variant.serves(twin, config):
                    jobs.append(Job(variant.render(twin, config), twin, "screen", fresh_seed()))
            if jobs:
                recorder.observer.begin(f"trying the finalists of {found.shape.name} on", twin)
                list(recorder.run(jobs))
