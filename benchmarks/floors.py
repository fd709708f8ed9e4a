"""The floors that the harness works out, against kernels that only read the same inputs, on one CUDA GPU.

The harness starts with no results and a cold Triton cache, and knows nothing of those kernels. Each read
floor is the median of a few samples by the judge's ranked method, of the quickest kernel of `kernels.py`.
It exits with 1 if a floor is not measured, or is more than 15% from the read floor.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from common import PROBLEM, scratch_workspace

from harness.floors.floor import floor_of
from harness.project import Project
from harness.records import Device, Job, Measurement
from harness.search.floors import measure_floors
from harness.targets.table import TargetOptions, open_target
from harness.targets.target import Target

TOLERANCE = 0.15


@dataclass
class Printing:
    """A target that prints all that its workers report."""

    target: Target
    name: str
    device: Device

    def evaluate(self, jobs: Iterable[Job]) -> Iterator[Measurement]:
        for found in self.target.evaluate(jobs):
            print(f"  {found.job.candidate.variant}: {found.status} {found.message}", json.dumps(found.extra))
            yield found

    def close(self) -> None: ...


def measure(project: Project) -> str:
    """Returns the device's name."""
    with open_target(project, TargetOptions("cuda")) as target:
        started = time.monotonic()
        measure_floors(project, Printing(target, target.name, target.device), project.problem.shapes, print)
        print(
            f"  {project.problem.name}: {time.monotonic() - started:.1f} s, with the wait for torch's import"
        )
        return target.device.name


def compare(project: Project, samples: int) -> bool:
    with ThreadPoolExecutor() as threads:
        measuring = threads.submit(measure, project)
        from kernels import floor_kernels, quickest  # torch and nvcc take their seconds meanwhile

        from harness.worker.timing.backend import Call, GpuBackend
        from harness.worker.verify.reference import Reference

        kernels, device = floor_kernels(), measuring.result()
    reference = Reference(project.problem, project.workspace.root / "problem")
    backend, shapes = GpuBackend(project.problem.timing), project.problem.shapes
    inputs = [reference.generate(shape, 0) for shape in shapes]
    reads = [partial(quickest(kernels, data, backend), data) for data in inputs]
    backend.release()
    quick, ranked = backend.flush(ranked=False), backend.flush(ranked=True)
    print(f"{device}, µs\n| shape | floor | read floor, {ranked.name} | difference | {quick.name} | bound |")
    print("|---" * 6 + "|")
    misses = 0
    for shape, read in zip(shapes, reads, strict=True):
        ranked_us, quick_us = (
            statistics.median(backend.sample(Call(read, flush)).latency_us for _ in range(samples))
            for flush in (ranked, quick)
        )
        floor = floor_of(project, device, shape)
        floor_us, about = (floor.floor_us, f"{floor.bound}, {floor.basis}") if floor else (0, "no floor")
        difference = floor_us / ranked_us - 1
        figures = f"{floor_us:.2f} | {ranked_us:.2f} | {difference:+.1%} | {quick_us:.2f}"
        print(f"| {shape.name} | {figures} | {about} |")
        misses += not floor or floor.basis != "measured" or abs(difference) > TOLERANCE
    return not misses


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=11)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="copy the files of results/floors here")
    parser.add_argument("--only-measure", metavar="PROBLEM", help="measure its floors, and compare nothing")
    args = parser.parse_args()
    with scratch_workspace() as root:
        os.environ["TRITON_CACHE_DIR"] = str(root / "triton")
        project = Project.open(root, args.only_measure or PROBLEM)
        try:
            if not args.only_measure:
                return 0 if compare(project, args.samples) else 1
            device = measure(project)
            floors = {shape.name: floor_of(project, device, shape) for shape in project.problem.shapes}
            print(*(f"{name}: {floor}" for name, floor in floors.items()), sep="\n")
            return 0 if all(floor and floor.basis == "measured" for floor in floors.values()) else 1
        finally:
            if args.keep and (root / "results" / "floors").is_dir():
                shutil.copytree(root / "results" / "floors", args.keep, dirs_exist_ok=True)


if __name__ == "__main__":
    sys.exit(main())
