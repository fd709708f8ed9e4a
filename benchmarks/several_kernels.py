"""What does timing each kernel of a file gain a search? It replays recorded spaces, and needs no GPU.

FOLDER is as for search.py. A run takes three of its spaces as the kernels of one file, whose best times are
as 5 to 3 to 2. The file starts from configurations that are 1.3 to 2 times as slow as the best. Twenty trials
are in flight, the total has 1% of noise, and each kernel's time 2%. The figure is the optimum over the true
time of the trial that looked fastest.
"""

import argparse
import math
import random
import statistics
from collections import deque
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from search import Recording

from harness.records import Config, Value
from harness.search.sampler.study import Study
from harness.variants.space import Rule, Space

BUDGETS, IN_FLIGHT, SHARES = (60, 120), 20, (5, 3, 2)


def own(config: Config, kernel: int) -> Config:
    return {name[2:]: value for name, value in config.items() if name[0] == str(kernel)}


def is_recorded(recording: Recording, kernel: int, config: Config) -> bool:
    return recording.space.allows(own(config, kernel))


def joined(recordings: list[Recording], rng: random.Random) -> Space:
    domains: dict[str, Sequence[Value]] = {}
    written, rules = dict[str, Value](), []
    for kernel, recording in enumerate(recordings):
        names = [f"{kernel}.{name}" for name in recording.space.domains]
        starts = [row for row, us in recording.latencies_us.items() if 1.3 <= us / recording.best_us <= 2]
        domains |= dict(zip(names, recording.space.domains.values(), strict=True))
        written |= dict(zip(names, rng.choice(starts), strict=True))
        rules.append(Rule(frozenset(names), partial(is_recorded, recording, kernel)))
    return Space(domains, written, tuple(rules))


def replay(recordings: list[Recording], seed: int, by_kernel: bool) -> list[float]:
    rng = random.Random(seed)
    study = Study(space := joined(recordings, rng), seed=seed)
    study.suggest(space.default)
    untold: deque[tuple[Config, float, dict[str, float]]] = deque()
    totals: list[tuple[float, float]] = []  # as they looked, and as they are
    while len(totals) < max(BUDGETS) and (config := study.ask()):
        times = {
            str(kernel): share * recording.latency_us(own(config, kernel)) / recording.best_us
            for kernel, (recording, share) in enumerate(zip(recordings, SHARES, strict=True))
        }
        totals.append(((total := sum(times.values())) * rng.gauss(1, 0.01), total))
        untold.append((config, totals[-1][0], {name: us * rng.gauss(1, 0.02) for name, us in times.items()}))
        if len(untold) >= IN_FLIGHT:
            config, total, times = untold.popleft()
            study.tell(config, total, kernels_us=times if by_kernel and math.isfinite(total) else None)
    return [sum(SHARES) / min(totals[:budget])[1] for budget in BUDGETS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--runs", type=int, default=20)
    args = parser.parse_args()
    recordings = [Recording(path) for path in sorted(args.folder.glob("*.parquet"))]
    for by_kernel in (False, True):
        runs = [
            replay(random.Random(seed).sample(recordings, 3), seed, by_kernel) for seed in range(args.runs)
        ]
        means = map(statistics.fmean, zip(*runs, strict=True))
        figures = ", ".join(f"{mean:.3f} at {budget}" for mean, budget in zip(means, BUDGETS, strict=True))
        print(f"{'each kernel timed' if by_kernel else 'the total alone'}: {figures} trials", flush=True)


if __name__ == "__main__":
    main()
