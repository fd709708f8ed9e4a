"""The best of a shape on a device, from the strongest evidence there is."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from harness.history.ledger import Ledger
from harness.history.race import winner
from harness.history.rows import Row, timed_by_protocol
from harness.history.standing import STRENGTH, Standing, mean_latency
from harness.history.verdict import FEWEST_PAIRS
from harness.records import Shape, Stage

_DRIFT = 1.1  # between two runs, at most


def best(ledger: Ledger, device: str, shape: Shape, names: Collection[str] | None = None) -> Standing | None:
    """Among the named variants, or all. None if nothing that still counts was measured."""
    if champion := _champion(ledger, device, shape, _timed(ledger, device, shape, "confirm", names)):
        return champion
    stages: tuple[Stage, ...] = ("judge", "screen")
    return next((found for stage in stages for found in ranking(ledger, device, shape, stage, names)), None)


def ranking(
    ledger: Ledger, device: str, shape: Shape, stage: Stage, names: Collection[str] | None = None
) -> Iterator[Standing]:
    """Of this stage and any as strong, fastest first. Rows are looked at only as far as the caller reads."""
    protocols = _latest_protocol_first(_timed(ledger, device, shape, stage, names))
    # Benchmark mode reuses one input and ranked mode does not. Far more is known of the first.
    for protocol_rows in sorted(protocols, key=lambda rows: rows[0].protocol.startswith("judge/leaderboard")):
        if (first := next(rest := standings(ledger, device, shape, protocol_rows), None)) is not None:
            yield first
            yield from rest
            return


def standings(ledger: Ledger, device: str, shape: Shape, rows: Iterable[Row]) -> Iterator[Standing]:
    """Rows of one protocol, grouped by code and fastest first, less what is outdated or barred."""
    groups: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows:
        groups[row.variant, row.code].append(row)
    for group in sorted(groups.values(), key=mean_latency):
        variant, config = ledger.registry.get(group[-1].variant), ledger.current_config(group[-1], shape)
        if variant and config is not None and not ledger.objection(variant, shape, config, device):
            yield Standing(variant, config, tuple(group))


def _champion(ledger: Ledger, device: str, shape: Shape, rows: list[Row]) -> Standing | None:
    """Runs drift by several percent, so a lucky old figure must not hold the title for ever.

    Each run measures the holder beside its challengers, and that run's rounds decide.
    """
    for protocol_rows in _latest_protocol_first(rows):
        runs: dict[str, list[Row]] = defaultdict(list)
        for row in protocol_rows:
            runs[row.run].append(row)
        holder: Standing | None = None
        for run in runs.values():
            holder = _after_run(ledger, device, shape, run, holder)
        if holder:
            return holder
    return None


def _after_run(
    ledger: Ledger, device: str, shape: Shape, run: list[Row], holder: Standing | None
) -> Standing | None:
    # A run whose rounds are not numbered was decided by its means, and keeps the result that it reported.
    is_race = '"round"' in run[0].extra
    to_beat_us = math.inf
    if holder and all(row.code != holder.rows[0].code for row in run):
        to_beat_us = mean_latency(holder.rows) / (_DRIFT if is_race else 1)
    if all(row.latency_us and row.latency_us >= to_beat_us for row in run):
        return holder  # most runs are too slow to matter, and finding a leader is far dearer than this
    entrants = standings(ledger, device, shape, run)
    if not is_race:
        leader = next(entrants, None)
    elif len({row.details.get("round") for row in run}) >= FEWEST_PAIRS and (able := list(entrants)):
        leader = winner(able, holder)
    else:
        leader = None  # the run was cut short
    return leader if leader and mean_latency(leader.rows) < to_beat_us else holder


def _timed(
    ledger: Ledger, device: str, shape: Shape, stage: Stage, names: Collection[str] | None
) -> list[Row]:
    scope = ledger.in_scope(device, shape)
    groups = scope.values() if names is None else (scope.get(name, ()) for name in names)
    stages = {other for other in STRENGTH if STRENGTH[other] == STRENGTH[stage]}
    rows = [row for group in groups for row in group if row.stage in stages and row.latency_us is not None]
    return sorted(rows, key=lambda row: row.time)


def _latest_protocol_first(rows: list[Row]) -> list[list[Row]]:
    return sorted(timed_by_protocol(rows).values(), key=lambda group: group[-1].time, reverse=True)
