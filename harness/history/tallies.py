"""What each variant's rows come to, and the bests. Both are remembered until their rows or files change."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Literal, NamedTuple

from harness.grouping import grouped
from harness.history.figures import Basis, Figure, Figures, figures_of, ranked_scores, scores_of
from harness.history.notes import Notes
from harness.history.scope import Scope
from harness.records import Config, Shape, digest
from harness.results.index import ResultsIndex
from harness.results.ranking import best
from harness.results.result import STRENGTH
from harness.results.rows import Row
from harness.variants.copies import original_name

Untimed = Literal["failed", "scored", "tested", "untried"]
_VARIANTS_AT_ONCE = 250
# The same few recur in most variants, and can share their memory.
_basis, _config = cache(Basis), lru_cache(10_000)(json.loads)


@dataclass(frozen=True)
class FailureKind:
    status: str
    message: str
    count: int
    shapes: list[str]
    last: str  # when it was seen
    config: Config  # on that occasion

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "FailureKind":
        last, shapes = rows[-1], sorted({row.shape for row in rows})
        return cls(last.status, last.message, len(rows), shapes, last.time.isoformat(), last.knobs)


class Tally(NamedTuple):
    by_shape: Mapping[str, Figures]  # without their rows
    together: Figures  # the score of those
    ranked: Figures  # the judge's scores of the whole file
    statuses: dict[str, int]
    failures: list[FailureKind]  # the most recent first
    untimed: Untimed  # what came of it, if it has no figure for any shape


def tallies_and_bests(scope: Scope, notes: Mapping[str, Notes]) -> tuple[dict[str, Tally], dict[str, Figure]]:
    """By variant, and by shape."""
    archive, problem, fingerprints = scope.archive, scope.problem, scope.archive.fingerprints()
    facts = problem.reference, problem.ranking_by, problem.shapes, archive.outdated_dependencies
    # Periods share one memo, since `--since 3d` is another period each time.
    subject = "figures", scope.device, [shape.name for shape in scope.shapes], any(scope.period)
    memo = archive.registry.memo(subject, [facts, scope.period, list(archive.retirements.files.values())])
    texts = {name: note.outline.source_hash if note.outline else note.file for name, note in notes.items()}
    keys = {
        name: f"{name} {fingerprints.get(name)} {texts[name]} {texts.get(original_name(note.header))}"
        for name, note in notes.items()
    }
    if (bests := memo.get(whole := digest(ascii(keys)))) is None:
        found = ((shape.name, _best(scope, shape)) for shape in scope.shapes)
        bests = memo.put(whole, {name: figure for name, figure in found if figure})
    pending = [name for name, key in keys.items() if memo.get(key) is None]
    for start in range(0, len(pending), _VARIANTS_AT_ONCE):
        archive.registry.make_room()
        index = scope.index_of(names := pending[start : start + _VARIANTS_AT_ONCE])
        for name in names:
            memo.put(keys[name], tally(scope, index, name, index.shown(name)))
    archive.registry.make_room()
    memo.save()
    return {name: memo.get(key) for name, key in keys.items()}, bests


def _best(scope: Scope, shape: Shape) -> Figure | None:
    """Weaker evidence is most of the rows, so it is indexed only where there is no stronger."""
    scope.archive.registry.make_room()
    table = scope.archive.table
    timed = table.timed & scope.on([shape])
    for stages in grouped(STRENGTH, STRENGTH.get).values():
        index = scope.index(timed & table.labels("stage").among(stages))
        if (result := best(index, scope.device, shape)) and result.rows[0].stage in stages:
            return Figure.of(result.rows, result.config, not result.variant.version, result.variant.version)
    return None


def tally(scope: Scope, index: ResultsIndex, name: str, shown: Sequence[Row]) -> Tally:
    rows, uploads = [row for row in shown if row.shape], [row for row in shown if not row.shape]
    by_key = grouped(rows, lambda row: row.shape_args)
    by_shape = {
        shape.name: _light(figures_of(index, scope.device, shape, by_key[shape.key]))
        for shape in scope.shapes
    }
    together, ranked = scores_of(scope.problem, by_shape), ranked_scores(index, name, uploads)
    statuses = Counter(str(row.status) for row in rows)
    untimed: Untimed = "scored" if ranked else _untimed(rows, uploads)
    return Tally(by_shape, together, ranked, dict(statuses), _failures(rows), untimed)


def _light(figures: Figures) -> Figures:
    """Without their rows, since thousands of tallies are held at once."""
    light = (
        figure._replace(basis=_basis(*basis), config=_config(json.dumps(figure.config)), rows=())
        for basis, figure in figures.items()
    )
    return {figure.basis: figure for figure in light}


def _failures(rows: Sequence[Row]) -> list[FailureKind]:
    alike = grouped((row for row in rows if row.status != "ok"), lambda row: (row.status, row.message))
    return list(map(FailureKind.of, sorted(alike.values(), key=lambda own: own[-1].order, reverse=True)))


def _untimed(rows: list[Row], uploads: list[Row]) -> Untimed:
    if any(row.status != "ok" or row.latency_us for row in rows):  # a time without a figure is barred
        return "failed"
    return "tested" if any(row.status == "ok" for row in (*rows, *uploads)) else "untried"
