"""What the results say of a candidate in a shape's branch: whether it may serve there, and at what cost.

A file as written serves what its author's constraints allow. Values that a search chose serve only the
cases on which they were verified. Cases whose inputs look alike share a branch, and so a candidate.
"""

import math
from collections.abc import Iterator, Sequence

from harness.assemble.destination import Destination, is_barred, measured
from harness.assemble.dispatch import Dispatch
from harness.records import Shape, canonical_json
from harness.results.index import ResultsIndex
from harness.results.result import Result
from harness.results.rows import Row
from harness.results.score import ranked_shapes

_UNMEASURED = 1_000.0  # times the slowest that was measured
_UNRANKED = 1e-3  # the weight of a shape that the score leaves out


class Evidence:
    def __init__(self, index: ResultsIndex, destination: Destination, dispatch: Dispatch) -> None:
        self.index, self.destination, self.dispatch = index, destination, dispatch
        self._problem = index.problem
        self._measured_on: dict[str, dict[tuple[str, str], Result]] = {}

    def lookalikes(self, case: Shape) -> list[Shape]:
        """The shapes and tests that take the case's branch, itself among them."""
        return self.dispatch.alike(case, (*self._problem.shapes, *self._problem.tests))

    def twins(self, shape: Shape) -> list[Shape]:
        return self.dispatch.alike(shape, self._problem.shapes)

    def decider(self, shape: Shape) -> Shape:
        """The twin under whose name their candidate is chosen."""
        return self.twins(shape)[-1 if self._problem.ranking_by == "last" else 0]

    def bests(self, shape: Shape) -> Iterator[Result]:
        """The measured candidates that may take the shape's branch, by their score over its twins."""
        if len(twins := self.twins(shape)) == 1:  # lazily, since a history may be long
            return measured(self.index, self.destination, shape, lambda best: not self.objection(best, shape))
        found = {
            key: self.on_twin(result, twin, shape)
            for twin in sorted(twins, key=lambda twin: twin != shape)
            for key, result in self._measured(twin).items()
        }
        able = [result for result in found.values() if not self.objection(result, shape)]
        costs = self.costs(able, shape)
        return (able[place] for place in sorted(range(len(able)), key=costs.__getitem__))

    def on_twin(self, result: Result, shape: Shape, twin: Shape) -> Result:
        """The candidate that was chosen for the shape, with its rows on the twin."""
        variant = result.variant
        own = self._measured(twin).get((variant.name, variant.code(shape, result.config)))
        return own or Result(variant, variant.complete(twin, result.config))

    def costs(self, results: Sequence[Result], shape: Shape) -> list[float]:
        """Each one's part of the score. Weaker evidence never undercuts a best, whatever its figure."""
        costs = [place * 1e-9 for place in range(len(results))]
        for twin in (twins := self.twins(shape)):
            own = results if len(twins) == 1 else [self.on_twin(result, shape, twin) for result in results]
            figures = [result.latency_us for result in own]
            leaders = own if len(twins) == 1 else self._measured(twin).values()
            lowest_us = next((leader.latency_us or 0.0 for leader in leaders if leader in own), 0.0)
            unmeasured_us = _UNMEASURED * max(filter(None, figures), default=1.0)
            weight = 1.0 if twin in ranked_shapes(self._problem) else _UNRANKED
            for place, figure in enumerate(figures):
                latency_us = max(figure or unmeasured_us, lowest_us)
                costs[place] += weight * (
                    latency_us if self._problem.ranking_by == "mean" else math.log(latency_us)
                )
        return costs

    def objection(self, result: Result, shape: Shape) -> str | None:
        """Why it may not take the shape's branch, as words to follow "it"."""
        # The judge runs no test in benchmark mode, so only sending it can show that it passes those.
        is_judges = result.evidence == "judge"
        for case in self.lookalikes(shape):
            if reason := self.objection_on(result, shape, case, is_judges and case in self._problem.tests):
                return reason if case == shape else f"{reason}, whose input looks the same"
        if is_barred(self.index, self.destination, result, self.twins(shape)):
            return "has failed there"
        return self.destination.skip_reason(self.index, result.variant, result.rows)

    def objection_on(self, result: Result, shape: Shape, case: Shape, on_trust: bool = False) -> str | None:
        """Why the candidate for the shape may not be given that case."""
        variant, config = result.variant, result.config
        if not variant.serves(case, config):
            return f"has a constraint that excludes {case.name}"
        if on_trust or config == variant.complete(shape, {}) or (case == shape and result.rows):
            return None
        code = variant.code(shape, config)
        for device in self.destination.histories:
            for timed in self._problem.shapes:
                rows = self.index.in_scope(device, timed).get(variant.name, ())
                if any(_verifies(row, case) for row in rows if row.code == code):
                    return None
        return f"has not been verified on {case.name}"

    def _measured(self, shape: Shape) -> dict[tuple[str, str], Result]:
        """Best first, by variant and code."""
        if shape.name not in self._measured_on:
            found = measured(self.index, self.destination, shape, lambda _: True)
            self._measured_on[shape.name] = {(best.variant.name, best.rows[0].code): best for best in found}
        return self._measured_on[shape.name]


def _verifies(row: Row, case: Shape) -> bool:
    cases = (row.shape_args, *map(canonical_json, row.details.get("tests", ())))
    return row.status == "ok" and case.key in cases
