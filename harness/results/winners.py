"""Who is a shape's best after a stored race.

This is part of the results format, so none of it may change, and it shares no rule with today's race. A race
stores its verdict with each row, as `standing`, or on the judge as `has_won`. For runs from before that,
`_unrecorded_winner` keeps the rule that decided them.
"""

import math
import statistics
from collections.abc import Iterator, Sequence

from harness.results.result import Result
from harness.results.rows import Row
from harness.results.verdict import student

_DRIFT = 1.1  # between two runs, at most


def after_run(earlier: Result | None, run: list[Row], entrants: Iterator[Result]) -> Result | None:
    """`entrants` are those of the run that may still be a best, by their `stored_mean`.

    Runs drift by several percent, so a lucky old figure must not stay the best for ever. A run that raced it
    decides, and any other needs a clear lead.
    """
    # Each row has the verdict so far, so the last one holds, wherever the run was stopped.
    standing: list[str] | None = run[-1].details.get("standing")
    is_race = '"round"' in run[0].extra  # the first release did not number its rounds

    def took_part(rows: Sequence[Row]) -> bool:
        if standing is None:
            return len(rows) >= (3 if is_race else 1)
        return any(row.id in standing for row in rows)

    old_us = to_beat_us = math.inf
    if earlier and not took_part([row for row in run if row.code == earlier.rows[0].code]):
        # The first release kept its own result, even against the texts that it replaced.
        allowance = 1 / _DRIFT if is_race else _DRIFT if earlier.variant.version else 1
        old_us = stored_mean(earlier.rows)
        to_beat_us = old_us * allowance
    if all(row.latency_us and row.latency_us >= to_beat_us for row in run):
        return earlier  # most runs are too slow to matter, and finding the entrants is far dearer than this
    if not is_race:
        leader = next(entrants, None)
        return leader if leader and stored_mean(leader.rows) < to_beat_us else earlier
    able = [entrant for entrant in entrants if took_part(entrant.rows) and stored_mean(entrant.rows) < old_us]
    # The winner need not be the one with the lead, but it has not been shown to be slower.
    if not any(stored_mean(entrant.rows) < to_beat_us for entrant in able):
        return earlier
    if standing is None:
        return _unrecorded_winner(able, earlier)
    by_row = {row.id: entrant for entrant in able for row in entrant.rows}
    return next(by_row[row_id] for row_id in standing if row_id in by_row)


def still_challenging(rows: Sequence[Row]) -> set[str]:
    """Of the judge's rows: the code that was last measured by a try that it had not won."""
    codes: set[str] = set()
    for row in rows:
        codes.discard(row.code)
        if '"challenger"' in row.extra and (challenger := row.details.get("challenger")):
            codes = codes - {challenger} if row.details.get("has_won") else codes | {challenger}
    return codes


def stored_mean(rows: Sequence[Row]) -> float:
    return statistics.fmean(_undisturbed([row.latency_us or 0.0 for row in rows]))


def _unrecorded_winner(entrants: list[Result], earlier: Result | None) -> Result:
    def precedence(entrant: Result) -> tuple[bool, bool]:
        return not earlier or entrant.rows[0].code != earlier.rows[0].code, not entrant.is_as_written

    leader, *others = sorted(entrants, key=precedence)
    while faster := next((other for other in others if _was_faster(other, leader)), None):
        others.remove(leader := faster)
    return leader


def _was_faster(challenger: Result, leader: Result) -> bool:
    old, new = (
        {row.details.get("round", place): row.latency_us or 0.0 for place, row in enumerate(side.rows)}
        for side in (leader, challenger)
    )
    if (count := len(rounds := old.keys() & new.keys())) < 3:
        return False
    ratios = [math.log(new[number] / old[number]) for number in rounds]
    intervals = [(_half_width(statistics.stdev(ratios), 1 / count, count - 1), statistics.fmean(ratios))]
    a, b = (list(map(math.log, _undisturbed([side[number] for number in rounds]))) for side in (old, new))
    fewer, more = sorted((count - len(a), count - len(b)))
    if more and (fewer or more <= count / 4) and count >= max(5, more + 3):
        freedom = len(a) + len(b) - 2
        variance = sum((len(logs) - 1) * statistics.variance(logs) for logs in (a, b)) / freedom
        half_width = _half_width(math.sqrt(variance), 1 / len(a) + 1 / len(b), freedom)
        intervals.append((half_width, statistics.fmean(b) - statistics.fmean(a)))
    half_width, centre = min(intervals)
    return centre + half_width < 0 and math.expm1(centre) < -0.01


def _half_width(spread: float, weight: float, freedom: int) -> float:
    risk = 0.05 * 4 / ((freedom + 2) * (freedom + 3))
    return max(spread, 0.01 / math.sqrt(freedom)) * math.sqrt(weight) * student(freedom, risk)


def _undisturbed(figures: list[float]) -> list[float]:
    ordered = sorted(figures)
    for count in range(2, len(ordered)):
        if ordered[count] > ordered[count - 1] * max(1.1, (ordered[count - 1] / ordered[0]) ** 2):
            return ordered[:count]
    return ordered
