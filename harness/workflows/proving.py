"""Verifying and timing an assembled file as a whole, where its hardware is present."""

import importlib.util
import sys
from dataclasses import dataclass, field

from harness.kernelbot.gpus import gpu_of_model
from harness.records import Candidate, Job, Measurement, digest, fresh_seed
from harness.targets.machine import local_devices
from harness.workflows.assemble import Assembly
from harness.workflows.project import Project
from harness.workflows.running import Observer, Where, open_target

_SECONDS_PER_SHAPE = 5.0


@dataclass(frozen=True)
class Proof:
    measurements: list[Measurement] = field(default_factory=list)  # the tests, then the shapes
    skipped: str = ""  # why nothing ran

    @property
    def failures(self) -> list[Measurement]:
        return [one for one in self.measurements if one.status != "ok"]


def prove(project: Project, assembly: Assembly, where: Where, observer: Observer) -> Proof:
    """Nothing is recorded: the file is no variant, and its parts have their own rows."""
    problem, destination = project.problem, assembly.destination
    if sys.platform != "linux" or importlib.util.find_spec("torch") is None:
        return Proof(skipped="running kernels needs Linux and torch")
    kind = "cpu" if destination.device.kind == "cpu" else "auto"
    here = local_devices(kind, project.workspace.cache())[0]
    if destination.device.name not in (here.name, gpu_of_model(here.name)):
        return Proof(skipped=f"this machine has no {destination.device.name}")
    for part in assembly.parts:
        if reason := part.obstacle(here):
            return Proof(skipped=f"{part.name} {reason}")
    whole = Candidate("assembled", {}, assembly.source, digest(assembly.source))
    jobs = [Job(whole, test, "check", fresh_seed()) for test in problem.tests]
    jobs += [
        Job(whole, shape, "confirm", fresh_seed(), seconds=_SECONDS_PER_SHAPE) for shape in problem.shapes
    ]
    observer.begin("verifying and timing the whole file")
    with open_target(project, Where(here.kind, where.jobs, where.limits)) as target:
        return Proof(sorted(target.evaluate(jobs), key=lambda measurement: jobs.index(measurement.job)))
