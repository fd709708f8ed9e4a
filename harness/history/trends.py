"""What many rows show together: the best over time, each search's convergence, and which knobs matter."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from harness.grouping import grouped
from harness.records import Problem, Value
from harness.results.result import mean_latency
from harness.results.rows import Row
from harness.results.score import score_us

FEWEST_TRIALS = 8  # from which to judge a knob
_MOST_LEVELS = 8


class Step(NamedTuple):
    time: datetime
    latency_us: float
    variant: str


class KnobEffect(NamedTuple):
    share: float  # of the variance of log latency that this knob explains
    medians_us: dict[str, float]  # by value, or by span of values


def best_over_time(rows: Sequence[Row]) -> list[Step]:
    """From the timed rows of one shape and basis. As in `best`, a best that is measured again may lose."""
    if rows[0].stage == "screen":
        return [Step(row.time, row.latency_us or 0, row.variant) for _, row in improvements(rows)]
    steps: list[Step] = []
    current_best = None
    for run in sorted(grouped(rows, lambda row: row.run).values(), key=lambda run: run[-1].order):
        groups = grouped(run, lambda row: (row.variant, row.code))
        leader = min(groups, key=lambda key: mean_latency(groups[key]))
        figure = mean_latency(groups[leader])
        is_measured_again = current_best in groups and run[0].stage == "confirm"
        if not steps or figure < steps[-1].latency_us or is_measured_again:
            current_best = leader
            steps.append(Step(run[-1].time, figure, leader[0]))
    return steps


def score_over_time(problem: Problem, by_shape: Mapping[str, Sequence[Step]]) -> list[Step]:
    """It starts once every ranked shape has a figure."""
    latest: dict[str, float] = {}
    scores: list[Step] = []
    for step, shape in sorted((step, shape) for shape, steps in by_shape.items() for step in steps):
        latest[shape] = step.latency_us
        if (score := score_us(problem, latest)) and not (scores and scores[-1].latency_us == score):
            scores.append(step._replace(latency_us=score))
    return scores


def improvements(trials: Sequence[Row]) -> Iterator[tuple[int, Row]]:
    """Each trial that beat all before it, with its number. A failure uses up a number too."""
    lowest = math.inf
    for number, row in enumerate(trials, 1):
        if row.latency_us and row.latency_us < lowest:
            lowest = row.latency_us
            yield number, row


def knob_effects(trials: Sequence[Row]) -> dict[str, KnobEffect]:
    """From the timed trials of one source on one shape, for each knob that took several values.

    A search moves knobs together, so an idle one would share the credit of the one that it moved with.
    So the strongest goes first, and each later one is judged on what is left to explain.
    """
    if len(trials) < FEWEST_TRIALS:
        return {}
    by_knob: dict[str, dict[Value, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, row in enumerate(trials):
        for knob, value in row.knobs.items():
            by_knob[knob][value].append(index)
    pending = {knob: _levels(by_value) for knob, by_value in by_knob.items() if len(by_value) > 1}
    logs = [math.log(row.latency_us or 1) for row in trials]
    total, left, effects = _squares(logs) or 1.0, list(logs), {}
    while pending:
        explained = {knob: _explained(levels, left) for knob, levels in pending.items()}
        knob = max(explained, key=explained.__getitem__)
        medians = {}
        for name, level in pending.pop(knob).items():
            medians[name] = math.exp(statistics.median(logs[index] for index in level))
            mean = statistics.fmean(left[index] for index in level)
            for index in level:
                left[index] -= mean
        effects[knob] = KnobEffect(max(explained[knob] / total, 0.0), medians)
    return effects


def _levels(by_value: Mapping[Value, list[int]]) -> dict[str, list[int]]:
    """Neighbouring values share a level when there are many, or each would explain its own trial."""
    values = sorted(by_value, key=lambda value: (isinstance(value, str), value))
    most = max(min(sum(map(len, by_value.values())) // 2, _MOST_LEVELS), 2)
    width = math.ceil(len(values) / most)
    spans = [values[start : start + width] for start in range(0, len(values), width)]
    return {
        f"{span[0]}..{span[-1]}" if span[1:] else str(span[0]): [i for value in span for i in by_value[value]]
        for span in spans
    }


def _explained(levels: Mapping[str, list[int]], figures: Sequence[float]) -> float:
    """The sum of squares between the levels, less what chance would put there."""
    groups = [[figures[index] for index in level] for level in levels.values()]
    pooled = [figure for group in groups for figure in group]
    freedom = len(pooled) - len(groups)
    return _squares(pooled) - sum(map(_squares, groups)) * (len(pooled) - 1) / freedom if freedom else 0.0


def _squares(values: Sequence[float]) -> float:
    mean = statistics.fmean(values)
    return sum((value - mean) ** 2 for value in values)
