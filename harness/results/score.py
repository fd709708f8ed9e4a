"""The board's score, from one latency for each shape."""

import statistics
from collections.abc import Mapping

from harness.records import Problem, Shape


def ranked_shapes(problem: Problem) -> tuple[Shape, ...]:
    return problem.shapes[-1:] if problem.ranking_by == "last" else problem.shapes


def score_us(problem: Problem, latencies_us: Mapping[str, float | None]) -> float | None:
    """None unless every ranked shape has a figure, since a partial score would flatter."""
    shapes = ranked_shapes(problem)
    figures = [figure for shape in shapes if (figure := latencies_us.get(shape.name))]
    if len(figures) < len(shapes):
        return None
    return statistics.geometric_mean(figures) if problem.ranking_by == "geom" else statistics.fmean(figures)
