"""Finding a run of the judge's that is stored twice: submitted, saved as a log, or pasted into notes."""

from collections import defaultdict
from collections.abc import Sequence

from harness.results.rows import Row

_EXACT_US = 1e-6


def without_repeats(rows: Sequence[Row]) -> Sequence[Row]:
    """Of each run's copies, the most exact stays."""
    if not any(row.stage == "imported" for row in rows):
        return rows
    groups: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    for row in rows:
        if row.stage in ("judge", "imported") and row.latency_us:
            groups[row.device, row.shape_args, row.protocol, row.reference, row.code or row.variant].append(
                row
            )
    repeats: set[str] = set()
    for group in (group for group in groups.values() if len(group) > 1):
        kept: list[tuple[Row, dict[str, float]]] = []
        copies = [(row, _figures(row)) for row in group]
        copies.sort(
            key=lambda candidate: (
                candidate[0].stage != "judge",
                not candidate[0].submission_id,
                candidate[1]["rounding_us"],
            )
        )
        for copy in copies:
            if copy[0].stage == "imported" and any(_is_one_run(*copy, *other) for other in kept):
                repeats.add(copy[0].id)
            else:
                kept.append(copy)
    return [row for row in rows if row.id not in repeats]


def _figures(row: Row) -> dict[str, float]:
    details = row.details
    extremes = {name: details[name] for name in ("best_us", "worst_us") if details.get(name)}
    return {"mean_us": row.latency_us or 0.0, "rounding_us": details.get("rounding_us") or 0.0, **extremes}


def _is_one_run(row: Row, figures: dict[str, float], other: Row, others: dict[str, float]) -> bool:
    """Without ids, by every figure that both have. Two runs that agree so well add nothing by being two."""
    if row.submission_id and other.submission_id:
        return row.submission_id == other.submission_id
    rounding_us = max(figures["rounding_us"], others["rounding_us"])
    for name in figures.keys() & others.keys() - {"rounding_us"}:
        # An extreme is printed to three digits, which may be fewer than the mean has.
        printed_us = 0.005 * figures[name] if rounding_us and name != "mean_us" else 0
        if abs(figures[name] - others[name]) > max(rounding_us, printed_us) + _EXACT_US:
            return False
    return True
