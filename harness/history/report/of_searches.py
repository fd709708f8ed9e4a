"""The views of how the work went: the best over time, each search's convergence, and which knobs matter."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta

from harness.grouping import grouped
from harness.history.figures import Basis, microseconds, timed_by_basis
from harness.history.overview import History
from harness.history.report.chart import (
    COLOURS,
    GREY,
    Chart,
    Trace,
    chart,
    latency_axis,
    named_axis,
    settings,
    tooltip,
)
from harness.history.trends import (
    FEWEST_TRIALS,
    KnobEffect,
    Step,
    best_over_time,
    improvements,
    knob_effects,
    score_over_time,
)
from harness.records import Shape
from harness.results.rows import Row

_MOST_KNOBS, _MOST_VARIANTS, _MOST_SEARCHES = 14, 50, 200


def progress(history: History) -> Iterator[Chart]:
    """The score, then each shape, for each basis from the strongest."""
    steps: dict[Basis, dict[str, list[Step]]] = defaultdict(dict)
    for shape in history.scope.shapes:
        for basis, rows in timed_by_basis(_trials(history, shape)).items():
            steps[basis][shape.name] = best_over_time(rows)
        if best := history.bests.get(shape.name):  # a lower figure may have been ruled out, or lost its race
            since, line = best.rows[-1].time, steps[best.basis].setdefault(shape.name, [])
            line[:] = [step for step in line if step.time < since]
            line.append(Step(since, best.latency_us, best.variant))
    for basis in sorted(steps, key=lambda basis: basis.rank):
        score = score_over_time(history.scope.problem, steps[basis])
        lines = {**({"score": score} if score else {}), **steps[basis]}
        moments = [step.time for line in lines.values() for step in line]
        span = max(moments) - min(moments)
        # A table without dates has the time of its file, and a clone writes its files within moments.
        if span <= timedelta(minutes=basis.stage == "imported"):
            continue
        end = max(moments) + span / 10  # room for the last step to show
        traces = []
        for name, line in lines.items():
            times = [f"{time:%Y-%m-%d %H:%M:%S}" for time in (*(step.time for step in line), end)]
            is_faint = bool(score) and name != "score"
            hovers = [tooltip(f"{name}: {microseconds(step.latency_us)} µs", step.variant) for step in line]
            trace = _staircase(times, [step.latency_us for step in line], hovers)
            if name == "score":
                trace |= {"line": {"shape": "hv", "color": "black", "width": 3}, "zorder": 1}
            traces.append(trace | {"name": name, "opacity": 0.55 if is_faint else 1})
        down = latency_axis([step.latency_us for line in lines.values() for step in line])
        yield chart(str(basis), traces, {"type": "date", "title": {"text": "UTC"}}, down, showlegend=True)


def convergence(history: History) -> Iterator[Chart]:
    """A line for each run. The latest have colours, and the rest are grey."""
    for shape in history.scope.shapes:
        trials = list(filter(_may_be_searching, _trials(history, shape)))
        for basis in timed_by_basis(trials):
            alike = (
                row
                for row in trials
                if row.stage == basis.stage and (row.protocol == basis.protocol or not row.latency_us)
            )
            # A run on the judge that tried one candidate was a plain submission.
            runs = [
                run
                for run in grouped(alike, lambda row: row.run).values()
                if any(row.latency_us for row in run)
                and (basis.stage == "screen" or len({row.code for row in run}) > 1)
            ][-_MOST_SEARCHES:]
            if not runs:
                continue
            traces, latest = list(map(_search, runs)), runs[-1]
            for trace in traces[: -len(COLOURS)]:
                trace |= {"mode": "lines", "opacity": 0.6, "showlegend": False}
                trace["line"] |= {"color": GREY, "width": 0.5}
            for trace, colour in zip(traces[-len(COLOURS) :], COLOURS, strict=False):
                trace["line"]["color"] = trace["marker"]["color"] = colour
            traces.append(_closer_trials(latest, traces[-1]["line"]["color"]))
            down = latency_axis([figure for trace in traces for figure in trace["y"] if figure])
            across = {"title": {"text": "trial"}, "rangemode": "tozero"}
            yield chart(f"{shape.name}: {basis.protocol}", traces, across, down, showlegend=True)


def _may_be_searching(row: Row) -> bool:
    return row.stage == "screen" or (row.stage, row.protocol) == ("judge", "judge/benchmark")


def _search(trials: Sequence[Row]) -> Trace:
    found = list(improvements(trials))
    hovers = [
        tooltip(
            f"{row.variant}: {microseconds(row.latency_us or 0)} µs", settings(row.knobs), f"run {row.run}"
        )
        for _, row in found
    ]
    numbers, figures = [number for number, _ in found], [row.latency_us or 0 for _, row in found]
    return _staircase([*numbers, len(trials)], figures, hovers) | {"name": f"{trials[0].time:%b %d %H:%M}"}


def _closer_trials(trials: Sequence[Row], colour: str) -> Trace:
    """Far slower ones would flatten the lines."""
    limit = 2 * min(row.latency_us for row in trials if row.latency_us)
    shown = {number: row for number, row in enumerate(trials, 1) if 0 < (row.latency_us or 0) <= limit}
    return {
        "x": list(shown),
        "y": [row.latency_us for row in shown.values()],
        "hovertext": [tooltip(row.variant, settings(row.knobs)) for row in shown.values()],
        "marker": {"size": 4, "color": colour, "opacity": 0.3},
        "mode": "markers",
        "hoverinfo": "y+text",
        "showlegend": False,
    }


def _staircase(x: Sequence[object], figures: Sequence[float], hovers: Sequence[str]) -> Trace:
    """`x` has one more item, to which the last figure holds."""
    return {
        "x": x,
        "y": [round(figure, 3) for figure in (*figures, figures[-1])],
        "hovertext": [*hovers, hovers[-1]],
        "marker": {"size": [5] * len(figures) + [0], "opacity": 1, "line": {"width": 0}},
        "mode": "lines+markers",
        "line": {"shape": "hv", "width": 1.5},
        "hoverinfo": "text",
    }


def _trials(history: History, shape: Shape) -> list[Row]:
    """Oldest first. Code that was ever wrong sets no record, though its trials were spent."""
    index = history.scope.index(history.scope.on([shape]))
    rows = (row for rows in index.in_scope(history.device, shape).values() for row in rows)
    rows = (row._replace(latency_us=None) if row.code in index.wrong_codes else row for row in rows)
    return sorted(rows, key=lambda row: row.order)


def importance(history: History) -> Iterator[Chart]:
    """A chart for each variant: the bests, and then those with the most trials."""
    timed = (entry for entry in history.entries if entry.statuses.get("ok", 0) >= FEWEST_TRIALS)
    ordered = sorted(timed, key=lambda entry: (-len(entry.holds), -sum(entry.statuses.values())))
    for entry in ordered[:_MOST_VARIANTS]:
        index = history.scope.index_of([entry.name])
        columns = {
            shape.name: _effects(index.in_scope(history.device, shape).get(entry.name, []))
            for shape in history.scope.shapes
        }
        columns = {shape: found for shape, found in columns.items() if found[1]}
        totals: dict[str, float] = defaultdict(float)
        for _, effects in columns.values():
            for knob, effect in effects.items():
                totals[knob] += effect.share
        if not (knobs := sorted(totals, key=totals.__getitem__, reverse=True)[:_MOST_KNOBS]):
            continue
        grid = [[effects.get(knob) for _, effects in columns.values()] for knob in knobs]
        trace = {
            "type": "heatmap",
            "x": [tooltip(f"{shape} (n={count:,})") for shape, (count, _) in columns.items()],
            "z": [[effect and round(effect.share, 3) for effect in row] for row in grid],
            "text": [[f"{effect.share:.0%}" if effect else "" for effect in row] for row in grid],
            "hovertext": [
                [_medians(knob, effect) for effect in row] for knob, row in zip(knobs, grid, strict=True)
            ],
            "texttemplate": "%{text}",
            "hoverinfo": "text",
            "hoverongaps": False,
            "xgap": 2,
            "ygap": 2,
            "colorscale": [[0, "#f3f7fb"], [1, COLOURS[5]]],
            "zmin": 0,
            "zmax": 1,
            "showscale": False,
        }
        yield chart(
            history.titles[entry.name], [trace], {"side": "top", "showgrid": False}, named_axis(knobs)
        )


def _effects(rows: Sequence[Row]) -> tuple[int, dict[str, KnobEffect]]:
    """Of the latest version and protocol with enough trials: an edit would pass for a knob's effect."""
    timed = (row for row in rows if _may_be_searching(row) and row.latency_us)
    searches = grouped(timed, lambda row: (row.details.get("source", ""), row.protocol))
    for trials in reversed(searches.values()):
        if effects := knob_effects(trials):
            return len(trials), effects
    return 0, {}


def _medians(knob: str, effect: KnobEffect | None) -> str:
    medians = effect.medians_us.items() if effect else ()
    return tooltip(*(f"{knob}={value}: median {microseconds(figure)} µs" for value, figure in medians))
