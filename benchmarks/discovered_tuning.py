"""How well does `tune --discover` do on a file that has no marks? It exits with 1 if a check fails.

It takes the marks and constraints out of a shipped variant, and writes into it the slowest values
that were ever measured for it. That must be at least 1.5 times as slow as the marked best. After discovering
and 3 minutes of tuning, it must be within 5% of the marked best. The slowest and the best values come from
results/, or if it has none, from first tuning the marked variant. The search is interrupted once a trial
screens within 3% of the marked best's stored figure. `compare --run` then measures the two anew, and the
search resumes with the time that is left if they are over 5% apart.
"""

import argparse
import math
import os
import re
import statistics
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from common import PROBLEM, ROOT, harness, scratch_workspace

from harness import Observer, Session
from harness.cli.arguments import duration
from harness.files import read_text
from harness.project import Project
from harness.records import Config, Shape, canonical_json
from harness.results.rows import Row
from harness.source.text import Edit, apply_edits
from harness.variants.constraints import Constraint
from harness.variants.literals import as_value
from harness.variants.scaffold import with_fields, with_own_sources
from harness.variants.variant import Variant

CASES = ("v003_split_k:S2", "v004_direct:S3", "v012_triton:S2")
LEAST_SLOWDOWN = 1.5
MOST_SHORTFALL = 0.05


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", default=CASES, metavar="VARIANT:SHAPE")
    parser.add_argument("--dry-run", action="store_true", help="only see that the best values are offered")
    parser.add_argument("--time", type=duration, default="3m", help="for each file; default: 3m")
    parser.add_argument("--target", default="auto")
    passes = list(_stripped_cases(parser.parse_args()))
    print(f"{sum(passes)} of {len(passes)} passed.")
    sys.exit(not passes or not all(passes))


def _stripped_cases(args: argparse.Namespace) -> Iterator[bool]:
    for case in args.cases:
        with scratch_workspace() as workspace:
            yield _stripped(workspace, *case.split(":"), args=args)


def _stripped(workspace: Path, name: str, shape_name: str, *, args: argparse.Namespace) -> bool:
    project = Project.open(workspace, PROBLEM)
    variant = project.variant(name)
    shape = next(one for one in project.problem.shapes if one.name == shape_name)
    where = "--problem", PROBLEM, "--shape", shape.name, "--target", args.target
    if not (known := _extremes(ROOT, variant, shape)) and not args.dry_run:
        harness(workspace, "tune", "--variant", variant.name, "--time", args.time, *where)
        known = _extremes(workspace, variant, shape)
    if not known:
        sys.exit(f"{variant.name} has no result on {shape.name}")
    best, slowest = known
    _write_plain(variant, "plain_best", best)
    _write_plain(variant, "plain_slow", slowest)
    found = harness(workspace, "knobs", "plain_slow", "--problem", PROBLEM)
    offered = {knob["name"]: knob["values"] for knob in found["knobs"]}
    missing = {knob: value for knob, value in best.items() if value not in offered.get(knob, [slowest[knob]])}
    print(
        f"{variant.name} on {shape.name}: from {slowest}\n  marked best {best}"
        f"\n  offers {offered}, with the constraints {found['constraints']}"
    )
    print(
        f"  {f'does not offer {missing}' if missing else 'offers every value of the marked best'}", flush=True
    )
    allowed = {**{knob["name"]: knob["default"] for knob in found["knobs"]}, **best}
    if args.dry_run:
        return not missing and all(
            Constraint.parse(one, ROOT, 0).holds(allowed) for one in found["constraints"]
        )
    watch = _Watch(_screened_us(variant, shape, best) * (1 + 0.6 * MOST_SHORTFALL))
    shortfall, slowdown, spent_s, is_finished = math.inf, 0.0, 0.0, False
    os.environ["HARNESS_CACHE"] = str(workspace / ".harness" / "cache")
    with Session(workspace, PROBLEM, args.target, observer=watch) as session:
        while shortfall > MOST_SHORTFALL and spent_s < args.time and not is_finished:
            started = time.monotonic()
            try:
                tuned = session.tune("plain_slow", shape.name, time=args.time - spent_s, discover=True)
                crowned, is_finished = tuned.shapes[shape.name].best, True
                assert crowned
                config: Config = {name: as_value(one) for name, one in crowned.config.items()}
            except KeyboardInterrupt:
                config = watch.rows[-1].knobs
            spent_s += time.monotonic() - started
            marked = Project.open(workspace, PROBLEM).variant(watch.rows[0].variant)
            leader = session.add(f"leader_{len(watch.rows)}", marked.render(shape, config).source)
            compared = session.compare("plain_best", leader, shape.name, run=True, time=1)
            after = compared.shapes[shape.name]
            print(f"  after {spent_s:.0f} s and {dict(Counter(row.status for row in watch.rows))}: {config}")
            if after.change is not None:
                written_us = next(row.latency_us for row in watch.rows if row.details["edits"] == [])
                best_us = after.a.latency_us or min(row.latency_us or math.inf for row in watch.rows)
                slowdown, shortfall = (written_us or 0) / best_us, after.change
                print(
                    f"  {compared.device}: began {slowdown:.2f} times as slow; now {shortfall:+.1%} "
                    f"from {best_us:.2f} µs, by {after.basis}",
                    flush=True,
                )
    return slowdown >= LEAST_SLOWDOWN and shortfall <= MOST_SHORTFALL


class _Watch(Observer):
    """Interrupts the search, as Ctrl-C would, at each trial that is faster than the goal and all before."""

    def __init__(self, goal_us: float) -> None:
        self._goal_us = goal_us
        self.rows: list[Row] = []

    def measured(self, row: Row) -> None:
        if row.stage == "screen":
            self.rows.append(row)
            if row.latency_us and row.latency_us < self._goal_us:
                self._goal_us = row.latency_us * 0.99
                raise KeyboardInterrupt


def _screened_us(variant: Variant, shape: Shape, config: Config) -> float:
    """Its stored figure by screening, or 0 if it has none, so that the search runs to its end."""
    rows = Project.open(ROOT, PROBLEM).index.of_variant(variant.name)
    own = (row for row in rows if (row.shape, row.stage, row.knobs) == (shape.name, "screen", config))
    return statistics.median([row.latency_us for row in own if row.latency_us] or [0])


def _extremes(workspace: Path, variant: Variant, shape: Shape) -> tuple[Config, Config] | None:
    """The fastest confirmed configuration, and the slowest of all."""
    rows = [
        row
        for row in Project.open(workspace, PROBLEM).index.of_variant(variant.name)
        if row.shape == shape.name and row.latency_us and row.knobs.keys() == variant.knobs_for(shape).keys()
    ]
    confirmed = [row for row in rows if row.stage == "confirm"]
    if not confirmed:
        return None

    def median(config: Config, stage: str) -> float:
        key = canonical_json(config), stage
        return statistics.median(row.latency_us or 0 for row in rows if (row.config, row.stage) == key)

    best = min(confirmed, key=lambda row: median(row.knobs, row.stage))
    return best.knobs, max(rows, key=lambda row: median(row.knobs, row.stage)).knobs


def _write_plain(variant: Variant, name: str, config: Config) -> None:
    """A copy beside the variant, with these values written in, and with no marks or constraints."""

    def plain(path: Path) -> str:
        own = (knob for knob in variant.knobs if knob.path == path)
        edits = [Edit(one.start, one.start + len(one.written), one.spell(config[one.name])) for one in own]
        return re.sub(r"[ \t]*(?:#|//) tune\b.*", "", apply_edits(read_text(path), edits))

    text = with_fields(plain(variant.path), [], dropped=("constraint", "base"))
    for path, content in with_own_sources(variant, variant.path.with_stem(name), text, plain).items():
        path.write_text(content, encoding="utf-8")


if __name__ == "__main__":
    main()
