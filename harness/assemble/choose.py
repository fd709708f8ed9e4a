"""Choosing a part for each shape: its best if all those can share a file, or else the best set that can."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from harness.assemble.evidence import Evidence
from harness.assemble.sections import Arranger, Part
from harness.records import Shape
from harness.results.result import Result

_CONFIGURATIONS_PER_VARIANT = 8
_MOST_STEPS = 5_000


@dataclass(frozen=True)
class _Option:
    cost: float
    part: Part


def best_set(
    evidence: Evidence,
    arranger: Arranger,
    contenders: Mapping[str, Callable[[], Iterator[Result]]],
    complete: Callable[[list[Part]], bool],
) -> list[Part] | None:
    """A part for each shape in `contenders`, which gives them best first.

    `complete` says whether parts can be found for the tests too. None if no set was found.
    """
    shapes = [shape for shape in evidence.index.problem.shapes if shape.name in contenders]

    def fits(parts: list[Part]) -> bool:
        return not isinstance(arranger.arrange(parts), str)

    first = [arranger.part(next(contenders[shape.name]()), shape) for shape in shapes]
    if fits(first) and complete(first):
        return first
    options = _options(evidence, arranger, shapes, contenders)
    least_to_come = [sum(later[0].cost for later in options[index:]) for index in range(len(options) + 1)]
    found: list[Part] | None = None
    bound, steps = math.inf, 0

    def descend(choices: Sequence[Sequence[_Option]], parts: list[Part], cost: float) -> None:
        nonlocal found, bound, steps
        if len(parts) == len(choices):
            if complete(parts):
                found, bound = parts, cost
            return
        for option in choices[len(parts)]:
            if cost + option.cost + least_to_come[len(parts) + 1] >= bound or steps >= _MOST_STEPS:
                return
            steps += 1
            if fits([*parts, option.part]):
                descend(choices, [*parts, option.part], cost + option.cost)

    # One candidate for all shapes nearly always fits, and gives the full search a bound to prune by.
    by_key = [{option.part.common: option for option in reversed(own)} for own in options]
    everywhere = [[own[key] for own in by_key] for key in by_key[0] if all(key in own for own in by_key)]
    for row in sorted(everywhere, key=lambda row: sum(option.cost for option in row)):
        descend([[option] for option in row], [], 0.0)
    descend(options, [], 0.0)
    return found


def _options(
    evidence: Evidence,
    arranger: Arranger,
    shapes: list[Shape],
    contenders: Mapping[str, Callable[[], Iterator[Result]]],
) -> list[list[_Option]]:
    """For each shape, cheapest first: each variant's leaders there, and those that lead on another shape."""
    every = [[arranger.part(result, shape) for result in contenders[shape.name]()] for shape in shapes]
    leaders: dict[tuple[object, ...], Part] = {}
    for parts in every:
        counts: Counter[object] = Counter()
        for part in parts:
            counts[part.variant] += 1
            if counts[part.variant] <= _CONFIGURATIONS_PER_VARIANT:
                leaders.setdefault(part.common, part)
    options = []
    for shape, parts in zip(shapes, every, strict=True):
        own = [part for part in parts if part.common in leaders]
        present = {part.common for part in own}
        for part in (part for key, part in leaders.items() if key not in present):
            if not evidence.objection(borrowed := part.on(shape), shape):
                own.append(arranger.part(borrowed, shape))
        costs = evidence.costs([part.result for part in own], shape)
        options.append(sorted(map(_Option, costs, own), key=lambda option: option.cost))
    return options
