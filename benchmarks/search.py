"""Replay a sampler on recorded tuning spaces, with no GPU.

FOLDER holds one parquet file for each space: a column for each knob, `time_ms` (null if the configuration
failed) and `status`. A combination with no row breaks a constraint. A failed row costs an evaluation.
The last line printed is the mean fraction of the optimum after 50 and after 200 evaluations.
"""

import argparse
import math
import sys
import time
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial
from operator import itemgetter
from pathlib import Path

import pandas as pd

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # measure this checkout, installed or not

from harness.records import Config, Value
from harness.search.sampler.study import SAMPLERS, Study
from harness.variants.space import Rule, Space

BUDGETS = (50, 200)


class Recording:
    def __init__(self, path: Path) -> None:
        frame = pd.read_parquet(path)
        knobs = frame.drop(columns=["time_ms", "status"], errors="ignore")
        domains: dict[str, list[Value]] = {name: sorted(set(knobs[name].tolist())) for name in knobs.columns}
        self._key = itemgetter(*domains)
        rows = map(self._key, knobs.to_dict("records"))
        self.latencies_us = dict(zip(rows, (frame["time_ms"] * 1000).fillna(math.inf).tolist(), strict=True))
        self.best_us: float = min(self.latencies_us.values())
        has_row = Rule(frozenset(domains), lambda config: self._key(config) in self.latencies_us)
        self.space = Space(domains, {name: values[0] for name, values in domains.items()}, (has_row,))

    def latency_us(self, config: Config) -> float:
        """Infinite if it failed."""
        return float(self.latencies_us[self._key(config)])


@dataclass(frozen=True)
class Run:
    space: str
    fractions: tuple[float, ...]  # of the optimum, at each budget
    wall_ms: list[float]  # of each proposal
    cpu_ms: list[float]


@lru_cache(maxsize=1)
def load(path: Path) -> Recording:
    return Recording(path)


def replay(path: Path, seed: int, sampler: str, pending: int) -> Run:
    """Each proposal is made while the `pending` before it are still untold."""
    recording = load(path)
    study = Study(recording.space, sampler, seed)
    untold: deque[Config] = deque()
    latencies, wall_ms, cpu_ms = [], [], []
    for _ in range(max(BUDGETS)):
        wall, cpu = time.perf_counter(), time.process_time()
        config = study.ask()
        wall_ms.append((time.perf_counter() - wall) * 1000)
        cpu_ms.append((time.process_time() - cpu) * 1000)
        if config is None:
            break
        latencies.append(recording.latency_us(config))
        untold.append(config)
        if len(untold) > pending:
            oldest = untold.popleft()
            latency = recording.latency_us(oldest)
            study.tell(oldest, latency if math.isfinite(latency) else None)
    fractions = tuple(recording.best_us / min(latencies[:budget]) for budget in BUDGETS)
    return Run(path.stem, fractions, wall_ms, cpu_ms)


def report(runs: list[Run]) -> None:
    columns = [f"at {budget}" for budget in BUDGETS]
    by_space = pd.DataFrame([run.fractions for run in runs], [run.space for run in runs], columns).groupby(
        level=0
    )
    table = by_space.mean()
    means = table.mean()
    table.loc["standard error of the mean"] = (by_space.sem() ** 2).sum(min_count=1) ** 0.5 / len(table)
    print(table.to_string(float_format="{:.3f}".format))
    for clock, costs in (
        ("wall", [cost for run in runs for cost in run.wall_ms]),
        ("CPU", [cost for run in runs for cost in run.cpu_ms]),
    ):
        print(f"proposal, {clock} time: mean {sum(costs) / len(costs):.1f} ms, worst {max(costs):.1f} ms")
    print(f"mean fraction of the optimum {' and '.join(columns)} evaluations:")
    print(" ".join(f"{mean:.4f}" for mean in means))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--seeds", type=int, default=20, help="runs for each space")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--sampler", choices=SAMPLERS, default="auto")
    parser.add_argument("--pending", type=int, default=0, help="proposals still untold at each new one")
    parser.add_argument("--jobs", type=int, default=1, help="processes to run in")
    args = parser.parse_args()
    if args.seeds < 1 or args.jobs < 1 or args.pending < 0:
        parser.error("--seeds and --jobs must be at least 1, and --pending at least 0")
    files = sorted(args.folder.glob("*.parquet"))
    if not files:
        parser.error(f"no parquet files in {args.folder}")

    paths = [path for path in files for _ in range(args.seeds)]
    seeds = list(range(args.first_seed, args.first_seed + args.seeds)) * len(files)
    run = partial(replay, sampler=args.sampler, pending=args.pending)
    if args.jobs == 1:
        report(list(map(run, paths, seeds)))
    else:
        with ProcessPoolExecutor(args.jobs) as pool:
            report(list(pool.map(run, paths, seeds)))


if __name__ == "__main__":
    main()
