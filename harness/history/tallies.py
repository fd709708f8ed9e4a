"""What one variant's own rows come to on one device."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Literal, NamedTuple

from harness.history.detail import failure_groups
from harness.history.figures import Basis, Figures, figures_of, ranked_scores, scores_of
from harness.history.period import PeriodIndex
from harness.records import Shape
from harness.results.rows import Row

Untimed = Literal["failed", "scored", "tested", "untried"]
# The same few recur in most variants, and can share their memory.
_basis, _config = cache(Basis), lru_cache(10_000)(json.loads)


class Failures(NamedTuple):
    status: str
    message: str
    number: int


class Tally(NamedTuple):
    by_shape: Mapping[str, Figures]  # without their rows
    together: Figures  # the score of those
    ranked: Figures  # the judge's scores of the whole file
    statuses: dict[str, int]
    failures: list[Failures]  # the most recent first
    untimed: Untimed  # what came of it, if it has no figure for any shape


def tally(
    index: PeriodIndex, device: str, shapes: Sequence[Shape], name: str, its_rows: Sequence[Row]
) -> Tally:
    here, keys = [row for row in its_rows if row.device == device], {shape.key for shape in shapes}
    rows, uploads = [row for row in here if row.shape_args in keys], [row for row in here if not row.shape]
    by_key: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        by_key[row.shape_args].append(row)
    by_shape = {shape.name: _light(figures_of(index, device, shape, by_key[shape.key])) for shape in shapes}
    ranked = ranked_scores(index, name, uploads)
    return Tally(
        by_shape,
        scores_of(index.problem, by_shape),
        ranked,
        dict(Counter(row.status for row in rows)),
        [Failures(group[0].status, group[0].message, len(group)) for group in failure_groups(rows)],
        _untimed(rows, uploads, ranked),
    )


def _light(figures: Figures) -> Figures:
    """Without their rows, since thousands of tallies are held at once."""
    light = (
        figure._replace(
            basis=_basis(*basis), config=_config(json.dumps(figure.config)), rows=(), code=figure.rows[0].code
        )
        for basis, figure in figures.items()
    )
    return {figure.basis: figure for figure in light}


def _untimed(rows: list[Row], uploads: list[Row], scores: Figures) -> Untimed:
    if scores:
        return "scored"
    if any(row.status != "ok" or row.latency_us for row in rows):  # a time without a figure is barred
        return "failed"
    return "tested" if any(row.status == "ok" for row in (*rows, *uploads)) else "untried"
