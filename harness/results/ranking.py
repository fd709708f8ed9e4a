"""The one ranking: the best of a shape, from the strongest evidence there is."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from harness.grouping import grouped
from harness.records import Shape, Stage
from harness.results.index import ResultsIndex
from harness.results.result import STRENGTH, Result, mean_latency, strongest_first
from harness.results.rows import Row, timed_by_protocol
from harness.results.winners import after_run, still_challenging, stored_mean
from harness.variants.variant import Variant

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
        current_best: Result | None = None
        for run in grouped(rows, lambda row: row.run).values():
            current_best = after_run(
                current_best, run, results(index, device, shape, run, accept, stored_mean)
            )
        if current_best:
            return current_best
    challengers = still_challenging(_timed(index, device, shape, "judge", names))
    judged = (
        ranking(index, device, shape, "judge", names, wanted)
        for wanted in (lambda found: found.rows[0].code not in challengers and accept(found), accept)
    )
    ranked = itertools.chain(*judged, ranking(index, device, shape, "screen", names, accept))
    return next((found for found in ranked if not found.by_stand_in), None)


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
    return lambda result: (result.variant.name, result.variant.family) in wanted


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
    index: ResultsIndex,
    device: str,
    shape: Shape,
    rows: Iterable[Row],
    accept: Accept = _anything,
    figure: Callable[[Sequence[Row]], float] = mean_latency,
) -> Iterator[Result]:
    """Rows of one protocol, grouped by code and fastest first, less what is ruled out or barred."""
    for group in sorted(grouped(rows, lambda row: (row.variant, row.code)).values(), key=figure):
        if found := index.contender(group[-1], shape):
            result = Result(*found, tuple(group))
            if accept(result) and not index.blocking_failure(result.variant, shape, result.config, device):
                yield result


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
