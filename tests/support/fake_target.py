"""A target that runs nothing, so that a test chooses every latency and every failure."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from toy import python_kernel

from harness.records import Config, Device, Job, Measurement, Status

DEVICE = Device("cpu", "Fake CPU", "x86_64", "cpu", {"torch": "2.0", "c++": "g++ 12"})

Outcome = float | Status | Measurement  # a latency in µs, a failure, or all the detail


def with_knobs(header: str = "", **knobs: str) -> str:
    """`with_knobs(A="1..6")`: a variant whose defaults are its knobs' first values."""
    lines = [
        f"{name} = {values.split('..')[0].split(',')[0]}  # tune: {values}" for name, values in knobs.items()
    ]
    return python_kernel(top="\n".join([header, *lines]))


def measurement(job: Job, outcome: Outcome) -> Measurement:
    if isinstance(outcome, Measurement):
        return replace(outcome, job=job)
    if isinstance(outcome, str):
        return Measurement(job, outcome, message=f"a planted {outcome}")
    return Measurement(job, "ok", f"{job.stage}/fake", (outcome,))


@dataclass
class FakeTarget:
    outcome: Callable[[Job], Outcome] = lambda job: 10.0
    name: str = "cpu"
    device: Device = DEVICE
    jobs: list[Job] = field(default_factory=list)  # of the latest command

    def evaluate(self, jobs: Iterable[Job]) -> Iterator[Measurement]:
        for job in jobs:
            self.jobs.append(job)
            yield measurement(job, self.outcome(job))

    def close(self) -> None: ...

    def staged(self, stage: str) -> list[Job]:
        return [job for job in self.jobs if job.stage == stage]

    def configs(self, stage: str = "screen") -> list[Config]:
        return [job.candidate.config for job in self.staged(stage)]

    def values(self, knob: str, stage: str = "screen") -> list[object]:
        return [config[knob] for config in self.configs(stage)]

    def variants(self, stage: str = "screen") -> list[str]:
        return [job.candidate.variant for job in self.staged(stage)]
