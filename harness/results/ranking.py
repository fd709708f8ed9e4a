"""The one ranking: who wins a race, and so the best of a shape, from the strongest evidence there is."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from harness.records import Shape, Stage
from harness.results.index import ResultsIndex
from harness.results.result import STRENGTH, Result, mean_latency, strongest_first
from harness.results.rows import Row, timed_by_protocol
from harness.results.verdict import FEWEST_PAIRS, Estimate, paired
from harness.variants.variant import Variant

_DRIFT = 1.1  # between two runs, at most


Accept = Callable[[Result], bool]


def _anything(_: Result) -> bool:
    return True


def best(
    index: ResultsIndex,
    device: str,
    shape: Shape,
    names: Collection[str] | None = None,
    accept: Accept = _anything,
) -> Result | None:
    """Among every version of the named variants, or of all. None if nothing that counts was measured."""
    for rows in _by_protocol(_timed(index, device, shape, "confirm", names)):
        runs: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            runs[row.run].append(row)
        current_best: Result | None = None
        for run in runs.values():
            current_best = _after_run(current_best, run, results(index, device, shape, run, accept))
        if current_best:
            return current_best
    stages: tuple[Stage, ...] = ("judge", "screen")
    rankings = (ranking(index, device, shape, stage, names, accept) for stage in stages)
    return next((found for found in itertools.chain.from_iterable(rankings) if not found.by_stand_in), None)


def best_of(index: ResultsIndex, device: str, shape: Shape, variant: Variant) -> Result | None:
    """Of this version alone. A contest of its own could settle a tie in another way than the shape's did."""
    is_own = of_versions([variant])
    if not (found := best(index, device, shape)) or not is_own(found):
        found = best(index, device, shape, [variant.name], is_own)
    return found and replace(found, variant=variant)


def never_builds(index: ResultsIndex, device: str, variant: Variant) -> bool:
    """As written it has failed to compile, and has passed on no shape but with the stand-in for torch."""
    rows = (row for row in index.of_variant(variant.name) if variant.source_hash in row.extra)
    own = [row for row in rows if row.device == device and row.details.get("edits") == []]
    has_failed = any(
        row.status == "compile_error" and index.applies(row) and not row.ran_short for row in own
    )
    return has_failed and all(row.status != "ok" or "stand_in" in row.details for row in own)


def of_versions(variants: Iterable[Variant]) -> Accept:
    wanted = {(variant.name, variant.family) for variant in variants}
    return lambda one: (one.variant.name, one.variant.family) in wanted


def ranking(
    index: ResultsIndex,
    device: str,
    shape: Shape,
    stage: Stage,
    names: Collection[str] | None = None,
    accept: Accept = _anything,
) -> Iterator[Result]:
    """Of this stage and any as strong, fastest first. Rows are looked at only as far as the caller reads."""
    for rows in _by_protocol(_timed(index, device, shape, stage, names)):
        if (first := next(rest := results(index, device, shape, rows, accept), None)) is not None:
            yield first
            yield from rest
            return


def results(
    index: ResultsIndex, device: str, shape: Shape, rows: Iterable[Row], accept: Accept = _anything
) -> Iterator[Result]:
    """Rows of one protocol, grouped by code and fastest first, less what is ruled out or barred."""
    groups: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows:
        groups[row.variant, row.code].append(row)
    for group in sorted(groups.values(), key=mean_latency):
        if found := index.contender(group[-1], shape):
            result = Result(*found, tuple(group))
            if accept(result) and not index.blocking_failure(result.variant, shape, result.config, device):
                yield result


def _after_run(current_best: Result | None, run: list[Row], entrants: Iterator[Result]) -> Result | None:
    """Runs drift by several percent, so a lucky old figure must not stay the best for ever.

    Each run measures the best beside its challengers, and that run's rounds decide.
    """
    # A run whose rounds are not numbered was decided by its means, and keeps the result that it reported.
    is_race = '"round"' in run[0].extra
    least_rows = FEWEST_PAIRS if is_race else 1
    old_us = to_beat_us = math.inf
    if current_best and sum(row.code == current_best.rows[0].code for row in run) < least_rows:
        # Such a run was not raced against the texts that it replaced, so those need a clear lead.
        allowance = 1 / _DRIFT if is_race else _DRIFT if current_best.variant.version else 1
        old_us = mean_latency(current_best.rows)
        to_beat_us = old_us * allowance
    if all(row.latency_us and row.latency_us >= to_beat_us for row in run):
        return current_best  # most runs are too slow to matter, and finding a leader is far dearer than this
    if not is_race:
        leader = next(entrants, None)
        return leader if leader and mean_latency(leader.rows) < to_beat_us else current_best
    able = [one for one in entrants if len(one.rows) >= least_rows and mean_latency(one.rows) < old_us]
    # The winner need not be the one with the lead, but it has not been shown to be slower.
    has_lead = any(mean_latency(one.rows) < to_beat_us for one in able)
    return winner(able, current_best) if has_lead else current_best


def _timed(
    index: ResultsIndex, device: str, shape: Shape, stage: Stage, names: Collection[str] | None
) -> list[Row]:
    scope = index.in_scope(device, shape)
    groups = scope.values() if names is None else (scope.get(name, ()) for name in names)
    stages = {other for other in STRENGTH if STRENGTH[other] == STRENGTH[stage]}
    rows = [row for group in groups for row in group if row.stage in stages and row.latency_us is not None]
    return sorted(rows, key=lambda row: row.order)


def _by_protocol(rows: list[Row]) -> list[list[Row]]:
    return strongest_first(timed_by_protocol(rows).values())


def side_by_side(a: Sequence[Row], b: Sequence[Row]) -> list[tuple[float, float]]:
    """The figures of each round that both took part in. A row without a number has its place in its run."""

    def by_round(rows: Sequence[Row]) -> dict[tuple[str, int], float]:
        figures: dict[tuple[str, int], float] = {}
        places: dict[str, int] = {}
        for row in rows:
            places[row.run] = place = places.get(row.run, -1) + 1
            figures[row.run, row.details.get("round", place)] = row.latency_us or 0.0
        return figures

    of_b = by_round(b)
    return [(figure, of_b[key]) for key, figure in by_round(a).items() if key in of_b]


def difference(a: Result, b: Result) -> Estimate | None:
    return paired(side_by_side(a.rows, b.rows))


def winner(entrants: Sequence[Result], earlier_best: Result | None) -> Result:
    """The earlier best, else a file as written, unless another is shown to be faster."""
    # Nothing can be shown about one that was dropped early, so it would never lose.
    enough = min(max(len(one.rows) for one in entrants), FEWEST_PAIRS)

    def precedence(one: Result) -> tuple[bool, bool, bool, float]:
        defends = earlier_best is not None and one.rows[0].code == earlier_best.rows[0].code
        return not defends, len(one.rows) < enough, not one.is_as_written, mean_latency(one.rows)

    leader, *others = sorted(entrants, key=precedence)
    while faster := [
        one for one in others if (found := difference(leader, one)) and found.verdict == "faster"
    ]:
        leader = faster[0]
        others.remove(leader)
    return leader
