"""Replay a search on recorded spaces that are made to look like a file whose knobs were guessed.

FOLDER is as for search.py. Each run plants its own faults in a space:
- the constraints are dropped, so a combination with no row fails;
- `--dead` knobs are added, which have 2 to 5 values and do not change the time;
- a share `--failing` of all values fails, and there is a failing pair for every two knobs. Half of the
  pairs also fail with any larger values, as when shared memory runs out;
- one value of the optimum fails beside another knob's value as written.
The search starts from the file as written, a random configuration that is at least 1.5 times as slow as the
optimum and in the faster half. No planted fault touches either. Timings have 1% of noise.

A trial is wasted if it fails, or if it repeats an earlier one in all but the dead knobs. The fraction of
the optimum is the true one of the trial that looked fastest. `--clean` keeps the constraints and plants
nothing, like a variant that its author marked.
"""

import argparse
import math
import random
import time
from collections import deque
from pathlib import Path

import pandas as pd
from search import BUDGETS, Recording, load

from harness.records import Config, Value
from harness.search.sampler.study import SAMPLERS, Study
from harness.variants.space import Space

NOISE = 0.01
Fault = dict[str, list[Value]]  # a configuration fails if each of these knobs has one of its values


class Guessed:
    def __init__(self, recording: Recording, rng: random.Random, args: argparse.Namespace) -> None:
        self._recording, self.live = recording, list(recording.space.domains)
        rows = sorted(recording.latencies_us, key=recording.latencies_us.__getitem__)
        slow = [row for row in rows if recording.latencies_us[row] >= 1.5 * recording.best_us]
        start = rng.choice(slow[: max(len(slow) - len(rows) // 2, 100)])
        domains = {name: list(values) for name, values in recording.space.domains.items()}
        written = dict(zip(self.live, start, strict=True))
        self._faults: list[Fault] = []
        if args.clean:
            self.space = Space(domains, written, recording.space.rules)
            return
        for number in range(args.dead):
            domains[name := f"dead_{number}"] = [2**power for power in range(rng.randint(2, 5))]
            written[name] = rng.choice(domains[name])
        self.space = Space(domains, written)
        optimum = {**written, **dict(zip(self.live, rows[0], strict=True))}
        faults = [
            {name: [value]} for name in domains for value in domains[name] if rng.random() < args.failing
        ]
        for number in range(len(domains) // 2):
            firsts = {name: rng.randrange(len(domains[name])) for name in rng.sample(list(domains), 2)}
            faults.append(
                {name: domains[name][i : None if number % 2 else i + 1] for name, i in firsts.items()}
            )
        if len(moved := [name for name in self.live if optimum[name] != written[name]]) > 1:
            one, other = rng.sample(moved, 2)
            faults.append({one: [optimum[one]], other: [written[other]]})
        self._faults = [one for one in faults if not _strikes(one, written) and not _strikes(one, optimum)]

    def latency_us(self, config: Config) -> float:
        """Infinite if it fails."""
        if any(_strikes(fault, config) for fault in self._faults):
            return math.inf
        return float(self._recording.latencies_us.get(tuple(config[name] for name in self.live), math.inf))


def _strikes(fault: Fault, config: Config) -> bool:
    return all(config[name] in values for name, values in fault.items())


def replay(path: Path, seed: int, args: argparse.Namespace) -> dict[str, float]:
    recording, rng = load(path), random.Random(f"{path.stem} {seed}")
    guessed = Guessed(recording, rng, args)
    study = Study(guessed.space, args.sampler, seed)
    study.suggest(guessed.space.default)
    untold: deque[tuple[Config, float | None]] = deque()
    seen: set[tuple[Value, ...]] = set()
    figures: dict[str, float] = {}
    leader, failed, repeated, started = (math.inf, math.inf), 0, 0, time.process_time()
    for count in range(1, max(BUDGETS) + 1):
        if (config := study.ask()) is not None:
            true_us, live = guessed.latency_us(config), tuple(config[name] for name in guessed.live)
            timed_us = true_us * rng.lognormvariate(0, NOISE)
            if math.isfinite(true_us):
                leader, repeated = min(leader, (timed_us, true_us)), repeated + (live in seen)
                seen.add(live)
            failed += math.isinf(true_us)
            untold.append((config, timed_us if math.isfinite(true_us) else None))
            if len(untold) > args.pending:
                study.tell(*untold.popleft())
        if count in BUDGETS:
            figures[f"failed {count}"], figures[f"repeated {count}"] = failed / count, repeated / count
            figures[f"optimum {count}"] = recording.best_us / leader[1]
    return {**figures, "CPU ms a trial": (time.process_time() - started) * 1000 / max(BUDGETS)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--seeds", type=int, default=5, help="runs for each space")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--sampler", choices=SAMPLERS, default="auto")
    parser.add_argument("--pending", type=int, default=0, help="proposals still untold at each new one")
    parser.add_argument("--dead", type=int, default=16, help="knobs that change nothing")
    parser.add_argument("--failing", type=float, default=0.15, help="the share of values that fail")
    parser.add_argument("--clean", action="store_true", help="keep the constraints, and plant nothing")
    args = parser.parse_args()
    if args.seeds < 1 or min(args.pending, args.dead) < 0:
        parser.error("--seeds must be at least 1, and --pending and --dead at least 0")
    if not (files := sorted(args.folder.glob("*.parquet"))):
        parser.error(f"no parquet files in {args.folder}")
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    runs = pd.DataFrame(
        [replay(path, seed, args) for path in files for seed in seeds],
        [path.stem for path in files for _ in seeds],
    )
    table = runs.groupby(level=0).mean()
    table.loc["standard error of the mean"], table.loc["mean"] = runs.sem(), runs.mean()
    print(table.to_string(float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
