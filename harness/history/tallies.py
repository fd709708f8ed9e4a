"""What each variant's own rows come to on one device. It is kept until those rows or the file change."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple

from harness.history.detail import failure_groups
from harness.history.figures import Basis, Figure, Figures, figures_of, ranked_scores, scores_of
from harness.history.kept import Scope
from harness.history.period import PeriodIndex
from harness.records import Shape
from harness.results.rows import Row

Untimed = Literal["failed", "scored", "tested", "untried"]
_VARIANTS_AT_ONCE = 250
# The same few recur in most variants, and can share their memory.
_basis, _config = cache(Basis), lru_cache(10_000)(json.loads)


class Failures(NamedTuple):
    status: str
    message: str
    number: int


class Tally(NamedTuple):
    """Its figures have no rows."""

    by_shape: Mapping[str, Figures]
    together: Figures  # the score of those
    ranked: Figures  # the judge's scores of the whole file
    statuses: dict[str, int]
    failures: list[Failures]  # the most recent first
    untimed: Untimed  # what came of it, if it has no figure for any shape


def tallies(scope: Scope, wanted: Iterable[str]) -> dict[str, Tally]:
    archive, device, shapes, period = scope.archive, scope.device, scope.shapes, scope.period
    memo, keys = scope.memo("tallies"), scope.keys
    pending = [name for name, key in keys.items() if memo.get(key) is None]
    for start in range(0, len(pending), _VARIANTS_AT_ONCE):
        index = PeriodIndex(archive.index_of(names := pending[start : start + _VARIANTS_AT_ONCE]), period)
        for name in names:
            memo.put(keys[name], _encode(tally(index, device, shapes, name, index.of_variant(name))))
        archive.registry.make_room()
    memo.save()
    nothing = Tally({shape.name: {} for shape in shapes}, {}, {}, {}, [], "untried")
    return {name: _decode(memo.get(keys[name])) if name in keys else nothing for name in wanted}


def tally(
    index: PeriodIndex, device: str, shapes: Sequence[Shape], name: str, its_rows: Sequence[Row]
) -> Tally:
    here, keys = [row for row in its_rows if row.device == device], {shape.key for shape in shapes}
    rows, uploads = [row for row in here if row.shape_args in keys], [row for row in here if not row.shape]
    by_key: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        by_key[row.shape_args].append(row)
    by_shape = {shape.name: figures_of(index, device, shape, by_key[shape.key]) for shape in shapes}
    ranked = ranked_scores(index, name, uploads)
    return Tally(
        by_shape,
        scores_of(index.problem, by_shape),
        ranked,
        dict(Counter(row.status for row in rows)),
        [Failures(group[0].status, group[0].message, len(group)) for group in failure_groups(rows)],
        _untimed(rows, uploads, ranked),
    )


def _untimed(rows: list[Row], uploads: list[Row], scores: Figures) -> Untimed:
    if scores:
        return "scored"
    if any(row.status != "ok" or row.latency_us for row in rows):  # a time without a figure is barred
        return "failed"
    return "tested" if any(row.status == "ok" for row in (*rows, *uploads)) else "untried"


def _encode(found: Tally) -> str:
    """As text, since thousands of them as lists would take ten times the memory."""

    def plain(figures: Figures) -> list[Any]:
        return [(*one.basis, one.latency_us, one.current, json.dumps(one.config)) for one in figures.values()]

    by_shape = {shape: plain(figures) for shape, figures in found.by_shape.items()}
    return json.dumps(
        [by_shape, plain(found.together), plain(found.ranked), *found[3:]], separators=(",", ":")
    )


def _decode(saved: str) -> Tally:
    def figures(listed: list[Any]) -> Figures:
        return {
            (basis := _basis(stage, protocol)): Figure(latency_us, basis, current, _config(config), ())
            for stage, protocol, latency_us, current, config in listed
        }

    by_shape, together, ranked, statuses, failures, untimed = json.loads(saved)
    return Tally(
        {shape: figures(listed) for shape, listed in by_shape.items()},
        figures(together),
        figures(ranked),
        statuses,
        list(map(Failures._make, failures)),
        untimed,
    )
