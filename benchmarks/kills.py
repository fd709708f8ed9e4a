"""Is the store whole after `kill -9` at random moments, with two tuners writing to it?

Their trials take no time, so a kill finds them reading, sampling or writing. After each one, and
while the other tuner writes on, the store is read both by pandas and by the harness.
"""

import argparse
import multiprocessing
import os
import random
import tempfile
import time
from pathlib import Path

import pandas as pd
from instant import instant_target, wide_workspace

from harness.project import Project
from harness.records import digest
from harness.results.rows import Row
from harness.results.store import Store
from harness.search.budget import Budget
from harness.search.loop import tune
from harness.search.tuning import Search
from harness.targets.held import HeldTarget
from harness.targets.recorder import Observer
from harness.targets.table import TargetOptions

SHAPES = ("S1", "S2")  # one for each tuner, so that any repeated trial is a fault
_LONGEST_WAIT_S = 0.3
_SHARE_AT_START = 0.2  # of the kills, which do not wait for the tuner's first trial


class Witness(Observer):
    """Notes each row that a user would have been shown."""

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)

    def measured(self, row: Row) -> None:
        os.write(self._descriptor, f"{row.id}\n".encode())


def tune_for_ever(root: Path, shape: str, shown: Path) -> None:
    search = Search(shape, budget=Budget(trials=10**6), sampler="random")
    with instant_target():
        tune(Project.open(root, None), search, HeldTarget(TargetOptions(), print), Witness(shown))


class Tuner:
    def __init__(self, root: Path, shape: str) -> None:
        self._shown = root / f"shown on {shape}"
        self._shown.touch()
        self._size = self._shown.stat().st_size
        self.process = multiprocessing.Process(target=tune_for_ever, args=(root, shape, self._shown))
        self.process.start()

    def await_trial(self) -> None:
        while self._shown.stat().st_size == self._size and self.process.is_alive():
            time.sleep(0.005)

    def shown(self) -> list[str]:
        return self._shown.read_text().split("\n")[:-1]

    def kill(self) -> None:
        self.process.kill()
        self.process.join()


def check(project: Project, expected: set[str], checked: set[str]) -> set[str]:
    """The store's ids. Rows that are not among the `checked` are also rendered again."""
    store = Store(project.workspace.results, project.workspace.cache)
    frame = pd.read_parquet(store.trials, columns=["id", "shape", "config"])
    assert frame["id"].is_unique, "a row is there twice"
    assert not frame.duplicated(["shape", "config"]).any(), "a finished trial was run again"
    assert expected <= set(frame["id"]), "a finished trial is lost"
    rows = store.read(project.problem.name)
    ids = {row.id for row in rows}
    assert set(frame["id"]) <= ids, "the harness misses a row that pandas sees"
    for row in rows:
        assert row.id in checked or digest(store.source_of(row) or "") == row.candidate, "a source is lost"
    return ids


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng, stored = random.Random(args.seed), set[str]()
    multiprocessing.set_start_method("forkserver")
    multiprocessing.set_forkserver_preload(["pandas", "harness.search.loop"])  # no kill is spent on imports
    with tempfile.TemporaryDirectory() as folder:
        toy = wide_workspace(Path(folder))
        tuners = {shape: Tuner(toy.root, shape) for shape in SHAPES}
        try:
            tuners[SHAPES[0]].await_trial()
            for _ in range(args.kills):
                victim = tuners[shape := rng.choice(SHAPES)]
                if rng.random() > _SHARE_AT_START:
                    victim.await_trial()
                time.sleep(rng.uniform(0, _LONGEST_WAIT_S))
                assert victim.process.is_alive(), "a tuner could not resume"
                victim.kill()
                shown = {row for tuner in tuners.values() for row in tuner.shown()}
                stored = check(toy.project(), stored | shown, stored)
                tuners[shape] = Tuner(toy.root, shape)
        finally:
            for tuner in tuners.values():
                tuner.kill()
        torn = len(list((toy.root / "results" / "trials").glob(".*.tmp")))
    print(f"whole after each of {args.kills} kills: {len(stored):,} rows; {torn} kills were in mid-write")


if __name__ == "__main__":
    main()
