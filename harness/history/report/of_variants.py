"""The views that set variants side by side: the heat map and the sample distributions."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.history.figures import Basis, Figure, figures_of, strongest
from harness.history.overview import History
from harness.history.report.chart import Chart, Trace, chart, named_axis
from harness.history.summary import SCORE, VariantSummary
from harness.records import Shape
from harness.results.score import score_us

_MOST_ROWS, _MOST_BOXES, _MOST_SAMPLES = 320, 8, 500


class Heat(NamedTuple):
    figure: Figure
    ratio: float  # to the lowest of its column and basis


def heat_map(history: History) -> list[tuple[VariantSummary, dict[str, Heat]]]:
    """Each timed variant's cells, by column: the bests first, and then those that came closest."""
    lowest: dict[tuple[str, Basis], float] = {}
    for entry in history.entries:
        for column, figures in entry.figures.items():
            for basis, figure in figures.items():
                lowest[column, basis] = min(figure.latency_us, lowest.get((column, basis), math.inf))
    for basis in history.labels:  # a score is set against that of the best of each shape together
        parts = {shape.name: lowest.get((shape.name, basis)) for shape in history.scope.shapes}
        if together := score_us(history.scope.problem, parts):
            lowest[SCORE, basis] = min(together, lowest.get((SCORE, basis), math.inf))
    rows = []
    for entry in history.entries:
        found = {column: own for column in history.columns if (own := strongest(entry.figures[column]))}
        if cells := {
            column: Heat(own, own.latency_us / lowest[column, own.basis]) for column, own in found.items()
        }:
            rows.append((entry, cells))
    rows.sort(
        key=lambda row: (not row[0].holds, statistics.geometric_mean(cell.ratio for cell in row[1].values()))
    )
    return rows[:_MOST_ROWS]


def distributions(history: History) -> Iterator[Chart]:
    for shape in history.scope.shapes:
        by_basis: dict[Basis, dict[str, float]] = defaultdict(dict)
        for entry in history.entries:
            for basis, figure in entry.figures[shape.name].items():
                if basis.stage in ("confirm", "screen"):
                    by_basis[basis][entry.name] = figure.latency_us
        for basis in sorted(by_basis, key=lambda basis: basis.rank):
            figures = by_basis[basis]
            limit = 2 * min(figures.values())
            close = [
                name
                for name in sorted(figures, key=figures.__getitem__)[:_MOST_BOXES]
                if figures[name] <= limit
            ]
            leaders = [_with_rows(history, name, shape, basis) for name in close]
            samples = history.scope.archive.store.samples([row for leader in leaders for row in leader.rows])
            sampled = {
                history.titles[leader.variant] + ("" if leader.current else " (outdated)"): own
                for leader in leaders
                if (own := sorted(sample for row in leader.rows for sample in samples.get(row.id, ())))
            }
            if boxes := [_box(position, own) for position, own in enumerate(sampled.values())]:
                yield chart(
                    f"{shape.name}: {basis}", boxes, {"title": {"text": "µs"}}, named_axis(list(sampled))
                )


def _with_rows(history: History, name: str, shape: Shape, basis: Basis) -> Figure:
    if (best := history.bests.get(shape.name)) and (best.variant, best.basis) == (name, basis):
        return best
    index = history.scope.index_of([name])
    rows = [row for row in index.shown(name) if row.shape_args == shape.key]
    return figures_of(index, history.device, shape, rows)[basis]


def _box(position: int, samples: Sequence[float]) -> Trace:
    if len(samples) > _MOST_SAMPLES:  # evenly spaced quantiles, both ends among them
        samples = [samples[i * (len(samples) - 1) // (_MOST_SAMPLES - 1)] for i in range(_MOST_SAMPLES)]
    return {
        "type": "box",
        "orientation": "h",
        "y0": position,
        "x": [round(sample, 3) for sample in samples],
        "boxpoints": "all",
        "pointpos": 0,
        "jitter": 0.8,
        "boxmean": True,
        "hoveron": "boxes",
        "marker": {"size": 3, "opacity": 0.35},
        "line": {"width": 1.2},
        "hoverinfo": "x",
        "width": 0.6,
    }
