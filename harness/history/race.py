"""Who wins among candidates confirmed in the same rounds. `tune`, `compare` and the history share it."""

from collections.abc import Sequence

from harness.history.rows import Row
from harness.history.standing import Standing, mean_latency
from harness.history.verdict import Estimate, paired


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


def difference(a: Standing, b: Standing) -> Estimate | None:
    return paired(side_by_side(a.rows, b.rows))


def winner(entrants: Sequence[Standing], earlier_best: Standing | None) -> Standing:
    """The earlier best, else a file as written, unless another is shown to be faster."""

    def precedence(one: Standing) -> tuple[bool, bool, float]:
        defends = earlier_best is not None and one.rows[0].code == earlier_best.rows[0].code
        return not defends, not one.is_as_written, mean_latency(one.rows)

    leader, *others = sorted(entrants, key=precedence)
    while faster := [
        one for one in others if (found := difference(leader, one)) and found.verdict == "faster"
    ]:
        leader = faster[0]
        others.remove(leader)
    return leader
