"""How well does a cluster scale, and how many trials can its driver keep up with? All on loopback.

Scaling: each worker stands for a machine, and each trial waits as it would for a compiler.
The driver: the real sampler and store, with trials that take no time; then the same through Dask,
whose scheduler and worker also need this machine's cores.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from unittest import mock

import instant

from harness.records import Shape
from harness.search.budget import Budget
from harness.search.loop import tune
from harness.search.tuning import Search
from harness.targets.held import HeldTarget
from harness.targets.recorder import Observer
from harness.targets.remote_host import reply_to
from harness.targets.table import TargetOptions
from tests.support.toy import Toy, python_kernel

WORKERS = 4
LEAST_SPEEDUP = 3.5
LEAST_TRIALS_A_MINUTE = 3_000


class ScreeningOnly(Observer):
    def begin(self, activity: str, shape: Shape | None = None) -> None:
        if activity == "confirming":  # which takes one card, however many there are
            raise KeyboardInterrupt


@contextmanager
def cluster(toy: Toy, workers: int, jobs: int = 1) -> Iterator[TargetOptions]:
    with ExitStack() as machines:
        scheduler = machines.enter_context(toy.machine("m0", "--jobs", str(jobs))).scheduler
        for number in range(1, workers):
            machines.enter_context(toy.machine(f"m{number}", "--jobs", str(jobs), "--join", scheduler))
        yield TargetOptions("cluster", scheduler=scheduler)


def screening_s(toy: Toy, where: TargetOptions, trials: int) -> float:
    with closing(HeldTarget(where, print)) as held:
        result = tune(toy.project(), Search("S1", budget=Budget(trials)), held, ScreeningOnly()).shapes["S1"]
    assert result.statuses == {"ok": trials}
    return result.screening_s


def waiting_s(folder: Path, workers: int, trials: int, wait_s: float) -> float:
    toy = Toy(folder)
    toy.add("waits", python_kernel(top=f"import time\n{instant.KNOBS}\ntime.sleep({wait_s})"))
    with cluster(toy, workers) as where:
        screening_s(toy, where, workers)  # each worker imports torch, once in its life
        seconds = screening_s(toy, where, trials)
    print(f"{workers} x 1 job: {trials} trials that wait {wait_s:g} s took {seconds:.1f} s", flush=True)
    return seconds


def trials_a_minute(label: str, toy: Toy, where: TargetOptions, trials: int) -> float:
    started = time.process_time()
    rate = 60 * trials / screening_s(toy, where, trials)
    cpu_ms = 1e3 * (time.process_time() - started) / trials
    print(
        f"{label}: {rate:,.0f} trials a minute over {trials:,}, at {cpu_ms:.1f} ms of its CPU each",
        flush=True,
    )
    return rate


def driver_alone(folder: Path, trials: int) -> float:
    with instant.instant_target():
        return trials_a_minute("the driver alone", instant.wide_workspace(folder), TargetOptions(), trials)


def driver_through_dask(folder: Path, trials: int) -> float:
    toy = instant.wide_workspace(folder)
    os.environ["PYTHONPATH"] = str(Path(__file__).resolve().parent)  # the worker must import `instant`
    task = mock.patch(
        "harness.targets.cluster.plugin.answer", lambda _, call: reply_to(call, instant.INSTANT_HOST)
    )
    with cluster(toy, 1, jobs=8) as where, task:
        return trials_a_minute("the driver through Dask", toy, where, trials)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("scaling", "driver", "dask"))
    parser.add_argument("--wait", type=float, default=2.0, help="seconds that a waiting trial waits")
    parser.add_argument("--waiting-trials", type=int, default=32)
    parser.add_argument("--instant-trials", type=int, default=3_000)
    args = parser.parse_args()
    met = True
    with tempfile.TemporaryDirectory() as folder:
        if args.only in (None, "scaling"):
            one, many = (
                waiting_s(Path(folder, str(count)), count, args.waiting_trials, args.wait)
                for count in (1, WORKERS)
            )
            print(f"{WORKERS} workers are {one / many:.2f}x as fast as 1", flush=True)
            met &= one / many >= LEAST_SPEEDUP
        if args.only in (None, "driver"):
            met &= driver_alone(Path(folder, "driver"), args.instant_trials) >= LEAST_TRIALS_A_MINUTE
        if args.only in (None, "dask"):
            driver_through_dask(Path(folder, "dask"), args.instant_trials)
    if not met:
        sys.exit(f"short of {LEAST_SPEEDUP}x, or of {LEAST_TRIALS_A_MINUTE:,} trials a minute")


if __name__ == "__main__":
    main()
