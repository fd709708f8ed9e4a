"""The views that set variants side by side: the heat map and the sample distributions."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence

from harness.history.figures import Basis, Figure, figures_of, strongest
from harness.history.overview import SCORE, Overview, VariantSummary
from harness.history.report.chart import (
    Chart,
    Trace,
    chart,
    microseconds,
    named_axis,
    settings,
    tooltip,
)
from harness.records import Shape
from harness.results.score import score_us

_ROWS_PER_PAGE, _MOST_PAGES, _MOST_BOXES, _MOST_SAMPLES = 16, 20, 8, 500
_HEAT = [[0, "#7cc7a6"], [0.15, "#d8efe2"], [0.4, "#fdf3d7"], [1, "#eb9a6b"]]


def heat_maps(overview: Overview) -> Iterator[Chart]:
    """In pages, with the bests first and then the variants that came closest."""
    lowest: dict[tuple[str, Basis], float] = {}
    for entry in overview.entries:
        for column, figures in entry.figures.items():
            for basis, figure in figures.items():
                lowest[column, basis] = min(figure.latency_us, lowest.get((column, basis), math.inf))
    for basis in overview.labels:  # a score is set against that of the best of each shape together
        parts = {shape.name: lowest.get((shape.name, basis)) for shape in overview.shapes}
        if together := score_us(overview.problem, parts):
            lowest[SCORE, basis] = min(together, lowest.get((SCORE, basis), math.inf))

    def ratios(entry: VariantSummary) -> list[float | None]:
        figures = ((column, strongest(entry.figures[column])) for column in overview.columns)
        return [
            latency.latency_us / lowest[column, latency.basis] if latency else None
            for column, latency in figures
        ]

    timed = [entry for entry in overview.entries if any(ratios(entry))]
    timed.sort(key=lambda entry: (not entry.holds, statistics.geometric_mean(filter(None, ratios(entry)))))
    for start in range(0, min(len(timed), _MOST_PAGES * _ROWS_PER_PAGE), _ROWS_PER_PAGE):
        page = timed[start : start + _ROWS_PER_PAGE]
        cells = [
            [_cell(overview, entry, *pair) for pair in zip(overview.columns, ratios(entry), strict=True)]
            for entry in page
        ]
        trace = {
            "type": "heatmap",
            "x": overview.columns,
            "z": [[ratio and round(math.log2(ratio), 3) for ratio in ratios(entry)] for entry in page],
            "text": [[label for label, _ in row] for row in cells],
            "hovertext": [[hover for _, hover in row] for row in cells],
            "texttemplate": "%{text}",
            "textfont": {"size": 11},
            "hoverinfo": "text",
            "hoverongaps": False,
            "colorscale": _HEAT,
            "zmin": 0,
            "zmax": 1,
            "xgap": 2,
            "ygap": 2,
            "showscale": False,
        }
        yield chart(
            f"{start + 1} to {start + len(page)} of {len(timed):,}",
            [trace],
            {"side": "top", "showgrid": False},
            named_axis([entry.title for entry in page]),
            height=50 + 22 * len(page),
        )


def _cell(overview: Overview, entry: VariantSummary, column: str, ratio: float | None) -> tuple[str, str]:
    if (figure := strongest(entry.figures[column])) is None:
        return "", ""
    number, is_usual = microseconds(figure.latency_us), figure.basis == next(iter(overview.labels))
    hover = tooltip(
        f"{entry.name}, {column}: {number} µs{'' if figure.current else ', outdated'}",
        f"{ratio:.2f}× the lowest that is {figure.basis}",
        settings(figure.config),
    )
    label = number if is_usual and figure.current else f"{number}*"
    return f"<b>{label}</b>" if column in entry.holds else label, hover


def distributions(overview: Overview) -> Iterator[Chart]:
    for shape in overview.shapes:
        by_basis: dict[Basis, dict[str, float]] = defaultdict(dict)
        for entry in overview.entries:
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
            leaders = [_with_rows(overview, name, shape, basis) for name in close]
            samples = overview.archive.store.samples([row for leader in leaders for row in leader.rows])
            sampled = {
                leader.rows[0].variant + ("" if leader.current else " (outdated)"): own
                for leader in leaders
                if (own := sorted(sample for row in leader.rows for sample in samples.get(row.id, ())))
            }
            if boxes := [_box(position, own) for position, own in enumerate(sampled.values())]:
                yield chart(
                    f"{shape.name}: {basis}", boxes, {"title": {"text": "µs"}}, named_axis(list(sampled))
                )


def _with_rows(overview: Overview, name: str, shape: Shape, basis: Basis) -> Figure:
    if (best := overview.bests.get(shape.name)) and (best.rows[0].variant, best.basis) == (name, basis):
        return best
    index = overview.index_of(name)
    rows = [row for row in overview.shown_rows(index, name) if row.shape_args == shape.key]
    return figures_of(index, overview.device, shape, rows)[basis]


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
