"""The views that set variants side by side: the heat map, the lineage and the sample distributions."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator

from harness.history.figures import Basis, Figure, strongest
from harness.history.lineage import Position
from harness.history.overview import SCORE, Fate, Overview, VariantSummary
from harness.history.report.chart import (
    COLOURS,
    GREY,
    Chart,
    Trace,
    chart,
    microseconds,
    named_axis,
    plain,
    settings,
    tooltip,
)
from harness.results.score import score_us

_ROWS_PER_PAGE, _MOST_LABELS, _MOST_BOXES, _MOST_SAMPLES = 16, 24, 8, 500
_HEAT = [[0, "#7cc7a6"], [0.15, "#d8efe2"], [0.4, "#fdf3d7"], [1, "#eb9a6b"]]
_MARKERS: dict[Fate, Trace] = {
    "untried": {"color": GREY, "symbol": "circle-open"},
    "tested": {"color": GREY, "symbol": "diamond-open"},
    "scored": {"color": GREY, "symbol": "diamond"},
    "dead end": {"color": GREY},
    "failed": {"color": COLOURS[1], "symbol": "x"},
    "ancestor": {"color": COLOURS[0]},
    "holder": {"color": COLOURS[2], "symbol": "star", "size": 15},
}


def heat_maps(overview: Overview) -> Iterator[Chart]:
    """In pages, with the bests first and then the variants that came closest."""
    lowest: dict[tuple[str, Basis], float] = {}
    for entry in overview.entries:
        for column, figures in entry.figures.items():
            for basis, figure in figures.items():
                lowest[column, basis] = min(figure.latency_us, lowest.get((column, basis), math.inf))
    for basis in overview.labels:  # a score is set against that of the best of each shape together
        parts = {shape.name: lowest.get((shape.name, basis)) for shape in overview.shapes}
        if together := score_us(overview.index.problem, parts):
            lowest[SCORE, basis] = min(together, lowest.get((SCORE, basis), math.inf))

    def ratios(entry: VariantSummary) -> list[float | None]:
        figures = ((column, strongest(entry.figures[column])) for column in overview.columns)
        return [one.latency_us / lowest[column, one.basis] if one else None for column, one in figures]

    timed = [entry for entry in overview.entries if any(ratios(entry))]
    timed.sort(key=lambda entry: (not entry.holds, statistics.geometric_mean(filter(None, ratios(entry)))))
    for start in range(0, len(timed), _ROWS_PER_PAGE):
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
            named_axis([entry.name for entry in page]),
            height=50 + 22 * len(page),
        )


def _cell(overview: Overview, entry: VariantSummary, column: str, ratio: float | None) -> tuple[str, str]:
    if (figure := strongest(entry.figures[column])) is None:
        return "", ""
    number, label = microseconds(figure.latency_us), figure.basis.evidence if figure.current else "outdated"
    hover = tooltip(
        f"{entry.name}, {column}: {number} µs",
        f"{ratio:.2f}× the lowest that is {figure.basis}",
        settings(figure.config),
    )
    return f"{f'<b>{number}</b>' if column in entry.holds else number} {label}", hover


def lineages(overview: Overview) -> Iterator[Chart]:
    if not (entries := overview.entries):
        return
    lanes = _lanes([entry.place for entry in entries])
    points = {entry.name: (entry.place.generation, lanes[entry.name]) for entry in entries}
    few = len(entries) <= _MOST_LABELS and max(x for x, _ in points.values()) < 6
    edges: list[tuple[float | None, int | None]] = []
    for entry in entries:
        if entry.place.parent:
            (parent_x, parent_y), (x, y) = points[entry.place.parent], points[entry.name]
            edges += [(parent_x, parent_y), (x - 0.5, parent_y), (x - 0.5, y), (x, y), (None, None)]
    line = {"mode": "lines", "line": {"color": GREY, "width": 1}, "hoverinfo": "skip", "showlegend": False}
    traces: list[Trace] = [{"x": [x for x, _ in edges], "y": [y for _, y in edges], **line}]
    for outcome, marker in _MARKERS.items():
        if group := [entry for entry in entries if entry.outcome == outcome]:
            trace = {
                "name": f"{outcome} ({len(group):,})",
                "x": [points[entry.name][0] for entry in group],
                "y": [points[entry.name][1] for entry in group],
                "text": [plain(entry.name, 24) for entry in group],
                "hovertext": [_about(entry) for entry in group],
                "mode": "markers+text" if few else "markers",
                "marker": {"size": 11 if few else 6, **marker},
            }
            # A name can be wider than a generation, so neighbours take opposite sides.
            sides = ["bottom center" if entry.place.generation % 2 else "top center" for entry in group]
            traces.append({**trace, "textposition": sides, "hoverinfo": "text", "cliponaxis": False})
    last_x, last_y = (max(axis) for axis in zip(*points.values(), strict=True))
    across: Trace = {"title": {"text": "generation"}, "showgrid": False, "tickformat": "d"}
    across |= {"dtick": 1, "range": [-0.5, last_x + 0.5]} if last_x < 10 else {}
    down = {"visible": False, "range": [last_y + 0.6, -0.8]}
    height = min((28 if few else 8) * last_y, 600)
    yield chart("", traces, across, down, showlegend=True, height=height)


def _lanes(places: list[Position]) -> dict[str, int]:
    """Each unbranched stretch takes the first lane below its parent's that is free for its whole length."""
    stretches: dict[str, list[Position]] = {}
    for place in places:
        stretch = stretches[place.parent] if place.parent and not place.forks else []
        stretch.append(place)
        stretches[place.name] = stretch
    lanes: dict[str, int] = {}
    taken: dict[int, set[int]] = defaultdict(set)  # generations, by lane
    for place in places:
        if place.name not in lanes:
            generations = {one.generation for one in stretches[place.name]} | {place.generation - 1}
            floor = lanes[place.parent] + 1 if place.parent else len(taken)
            lane = next(one for one in range(floor, floor + len(taken) + 1) if not taken[one] & generations)
            taken[lane] |= generations
            lanes |= {one.name: lane for one in stretches[place.name]}
    return lanes


def _about(entry: VariantSummary) -> str:
    score = strongest(entry.figures[SCORE])
    return tooltip(
        entry.name + (f", from {entry.base}" if entry.base else ""),
        entry.notes.technique,
        f"score {microseconds(score.latency_us)} µs ({score.basis})" if score else "",
        f"the best on {', '.join(entry.holds)}" if entry.holds else "",
        *entry.remarks,
    )


def distributions(overview: Overview) -> Iterator[Chart]:
    for shape in overview.shapes:
        sampled: dict[Basis, list[Figure]] = defaultdict(list)
        for entry in overview.entries:
            for basis, figure in entry.figures[shape.name].items():
                if any(row.samples_us for row in figure.rows):
                    sampled[basis].append(figure)
        for basis in sorted(sampled, key=lambda basis: basis.rank):
            leaders = sorted(sampled[basis], key=lambda figure: figure.latency_us)[:_MOST_BOXES]
            leaders = [figure for figure in leaders if figure.latency_us <= 2 * leaders[0].latency_us]
            boxes = [_box(position, figure) for position, figure in enumerate(leaders)]
            names = [one.rows[0].variant + ("" if one.current else " (outdated)") for one in leaders]
            across = {"title": {"text": "µs"}}
            yield chart(f"{shape.name}: {basis}", boxes, across, named_axis(names))


def _box(position: int, figure: Figure) -> Trace:
    samples = sorted(sample for row in figure.rows for sample in row.samples_us)
    if len(samples) > _MOST_SAMPLES:  # evenly spaced quantiles, both ends among them
        samples = [samples[i * (len(samples) - 1) // (_MOST_SAMPLES - 1)] for i in range(_MOST_SAMPLES)]
    return {
        "type": "box",
        "orientation": "h",
        "y0": position,
        "x": [round(one, 3) for one in samples],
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
