"""Measuring the finalists again, by the judge's method, in fresh processes and in turns.

A search's lowest figure is partly luck. These fresh figures decide, and only they are reported.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice

from harness.history.best import Standing, best, mean_latency, ranking
from harness.history.ledger import Ledger
from harness.history.rows import Row
from harness.records import Job, Shape, fresh_seed
from harness.search.budget import Clock
from harness.variants.variant import Variant

ROUNDS = 3
_FINALISTS = 3
_MOST_FINALISTS = 5
_WITHIN_REACH = 1.10  # screening's flush can misjudge one variant against another by this much
_OUT_OF_THE_RACE = 1.05
_MOST_ATTEMPTS = 4  # of drawing new finalists, when the leader fails
_SECONDS_PER_JOB = (0.5, 5.0)

Measure = Callable[[Iterable[Job]], list[Row]]


def confirmation(ledger: Ledger, device: str, shape: Shape, entrant: Standing) -> Job:
    """One round, with the stress and the tests that it serves, unless this code has passed them here."""
    variant, problem = entrant.variant, ledger.problem
    candidate = variant.render(shape, entrant.config)
    job = Job(candidate, shape, "confirm", fresh_seed(), samples=math.ceil(problem.timing.samples / ROUNDS))
    earlier = ledger.in_scope(device, shape).get(variant.name, ())
    passes = [
        row for row in earlier if (row.code, row.stage, row.status) == (candidate.code, "confirm", "ok")
    ]
    passed = [args for row in passes for args in row.details.get("tests", ())]
    served = (test for test in problem.tests if variant.serves(test, candidate.config))
    return replace(job, stress=not passes, tests=tuple(test for test in served if test.args not in passed))


def confirm(
    ledger: Ledger,
    device: str,
    shape: Shape,
    chosen: Sequence[Variant],
    others: Sequence[Standing],
    measure: Measure,
    clock: Clock,
) -> list[Standing]:
    """Those that passed, fastest first. `others` are measured for comparison, if any finalist exists."""
    names = [variant.name for variant in chosen]
    entrants: dict[tuple[str, str], Standing] = {}
    rows: list[Row] = []

    def run_round(racers: Sequence[Standing], rounds_left: int) -> None:
        least, most = _SECONDS_PER_JOB
        # Half of a job's time goes on starting and verifying.
        seconds = min(max(clock.left_s / (2 * rounds_left * len(racers)), least), most)
        rows.extend(
            measure(replace(confirmation(ledger, device, shape, one), seconds=seconds) for one in racers)
        )

    def key(standing: Standing) -> tuple[str, str]:
        return standing.variant.name, standing.variant.code(shape, standing.config)

    def stands(entrant: Standing) -> bool:
        return key(entrant) in map(key, _results(entrants, rows))

    def run_later_rounds() -> None:
        for done in range(1, ROUNDS):
            rounds = Counter((row.variant, row.code) for row in rows)
            racing = _still_racing(_results(entrants, rows), names)
            racers = [one for one in racing if rounds[key(one)] <= done]
            if racers and (done == 1 or clock.left_s >= 0):
                run_round(racers[::-1] if done % 2 else racers, ROUNDS - done)

    for _ in range(_MOST_ATTEMPTS):
        new = _finalists(ledger, device, shape, names, lambda one: key(one) not in entrants)
        if not new:
            break
        newcomers = {key(one): one for one in (*new, *others) if key(one) not in entrants}
        entrants.update(newcomers)
        run_round(list(newcomers.values()), ROUNDS)
        if stands(new[0]):
            run_later_rounds()
        # If the screened leader fell, in any round, what stood behind the finalists may beat those left.
        if stands(new[0]):
            break
    run_later_rounds()  # for those that had dropped out behind one that then fell
    return _results(entrants, rows)


def _finalists(
    ledger: Ledger, device: str, shape: Shape, names: list[str], is_new: Callable[[Standing], bool]
) -> list[Standing]:
    """The screened leaders, the best of each other variant within reach, and the incumbent."""
    screened = filter(is_new, ranking(ledger, device, shape, "screen", names))
    finalists = list(islice(screened, _FINALISTS))
    for standing in screened:
        too_slow = mean_latency(standing.rows) > _WITHIN_REACH * mean_latency(finalists[0].rows)
        if too_slow or len(finalists) == _MOST_FINALISTS:
            break
        if all(standing.variant is not one.variant for one in finalists):
            finalists.append(standing)
    incumbent = best(ledger, device, shape, names)
    return finalists + (
        [incumbent] if incumbent and incumbent.evidence == "confirmed" and is_new(incumbent) else []
    )


def _results(entrants: dict[tuple[str, str], Standing], rows: list[Row]) -> list[Standing]:
    results = []
    for key, entrant in entrants.items():
        own = [row for row in rows if (row.variant, row.code) == key]
        passed = [row for row in own if row.status == "ok"]
        if passed and all(row.status == "ok" or row.ran_short for row in own):
            results.append(replace(entrant, rows=tuple(passed)))
    # If memory ran short, some had a smaller flush, and their figures cannot stand beside the rest.
    protocols = [row.protocol for one in results for row in one.rows]
    usual = max(protocols, key=protocols.count, default="")
    results = [replace(one, rows=tuple(row for row in one.rows if row.protocol == usual)) for one in results]
    return sorted((one for one in results if one.rows), key=lambda one: mean_latency(one.rows))


def _still_racing(results: list[Standing], names: list[str]) -> list[Standing]:
    """Those near the leader, and the best of the chosen variants, whose figure is reported in any case."""
    own = next((one for one in results if one.variant.name in names), None)
    limit_us = _OUT_OF_THE_RACE * mean_latency(results[0].rows) if results else 0
    return [one for one in results if one is own or mean_latency(one.rows) <= limit_us]
