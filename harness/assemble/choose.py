"""Choosing a part for each shape: its best if all those can share a file, or else the best set that can."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

from harness.assemble.destination import defaults, unlisted_bests
from harness.assemble.evidence import Evidence
from harness.assemble.routing import Router
from harness.assemble.sections import Arranger, Part
from harness.errors import UserError
from harness.records import Shape
from harness.results.result import Result
from harness.results.score import ranked_shapes
from harness.variants.variant import Variant

_CONFIGURATIONS_PER_VARIANT = 8
_MOST_STEPS = 5_000


class NoSoundFileError(UserError):
    exit_status = 1


class _Option(NamedTuple):
    cost: float
    part: Part


class Chooser:
    def __init__(self, evidence: Evidence, arranger: Arranger, router: Router) -> None:
        self._evidence, self._arranger, self._router = evidence, arranger, router
        self._index, self._destination = evidence.index, evidence.destination
        self._shapes = [shape for shape in self._index.problem.shapes if evidence.decider(shape) == shape]

    def parts(self) -> list[Part]:
        """One for each shape, and any that other inputs need beside them."""
        first = list(map(self._leader, self._shapes))
        clash = self._arranger.arrange(first)
        if parts := (not isinstance(clash, str) and self._router.with_helpers(first)) or self._best_set():
            return parts
        of_the_tests = "the variants that serve the tests cannot join those that serve the shapes"
        cause = clash if isinstance(clash, str) else of_the_tests
        raise NoSoundFileError(
            f"no set of variants can share one file: {cause}; add a variant that serves every case"
        )

    def _leader(self, shape: Shape) -> Part:
        if leader := next(self._contenders(shape), None):
            return leader
        index, destination, cases = self._index, self._destination, self._evidence.lookalikes(shape)
        lines = [f"no variant serves {' and '.join(map(str, cases))} on {destination.device.name}"]
        reasons = (
            (variant.name, destination.skip_reason(index, variant)) for variant in index.registry.variants()
        )
        lines += [f"{name} {reason}" for name, reason in reasons if reason][:5]
        lines.append("`harness list` shows what each needs, and `harness history` what failed")
        raise UserError("\n  ".join(lines), index.registry.folder)

    def _contenders(self, shape: Shape) -> Iterator[Part]:
        """Best first."""
        unmeasured = (
            result for result in self._unmeasured(shape) if not self._evidence.objection(result, shape)
        )
        return (
            self._arranger.part(result, shape) for result in chain(self._evidence.bests(shape), unmeasured)
        )

    def _unmeasured(self, shape: Shape) -> Iterator[Result]:
        index, destination, ranked = self._index, self._destination, ranked_shapes(self._index.problem)
        # Another shape's best has at least run, unlike the folder's other variants.
        for lender in () if index.problem.leaderboard and shape in ranked else ranked:
            for best in islice(self._evidence.bests(lender), 1):
                yield self._arranger.part(best, lender).on(shape)
                yield from defaults(index, destination, shape, [best.variant])
        yield from defaults(index, destination, shape)
        yield from defaults(index, destination, shape, self._unlisted)

    @cached_property
    def _unlisted(self) -> list[Variant]:
        return unlisted_bests(self._index)

    def _best_set(self) -> list[Part] | None:
        options = list(self._options())
        least_to_come = [sum(later[0].cost for later in options[index:]) for index in range(len(options) + 1)]
        found, bound, steps = None, math.inf, 0

        def descend(choices: Sequence[Sequence[_Option]], parts: list[Part], cost: float) -> None:
            nonlocal found, bound, steps
            if len(parts) == len(choices):
                if whole := self._router.with_helpers(parts):
                    found, bound = whole, cost
                return
            for option in choices[len(parts)]:
                if cost + option.cost + least_to_come[len(parts) + 1] >= bound or steps >= _MOST_STEPS:
                    return
                steps += 1
                if self._arranger.fits([*parts, option.part]):
                    descend(choices, [*parts, option.part], cost + option.cost)

        # One candidate for all shapes nearly always fits, and gives the full search a bound to prune by.
        by_key = [{option.part.common: option for option in reversed(own)} for own in options]
        everywhere = [[own[key] for own in by_key] for key in by_key[0] if all(key in own for own in by_key)]
        for row in sorted(everywhere, key=lambda row: sum(option.cost for option in row)):
            descend([[option] for option in row], [], 0.0)
        descend(options, [], 0.0)
        return found

    def _options(self) -> Iterator[list[_Option]]:
        """For each shape, cheapest first: each variant's leaders there, and those that lead on another."""
        every = [list(self._contenders(shape)) for shape in self._shapes]
        leaders: dict[tuple[object, ...], Part] = {}
        for parts in every:
            counts: Counter[object] = Counter()
            for part in parts:
                counts[part.variant] += 1
                if counts[part.variant] <= _CONFIGURATIONS_PER_VARIANT:
                    leaders.setdefault(part.common, part)
        for shape, parts in zip(self._shapes, every, strict=True):
            own = [part for part in parts if part.common in leaders]
            present = {part.common for part in own}
            for part in (part for key, part in leaders.items() if key not in present):
                if not self._evidence.objection(borrowed := part.on(shape), shape):
                    own.append(self._arranger.part(borrowed, shape))
            costs = self._evidence.costs([part.result for part in own], shape)
            yield sorted(map(_Option, costs, own), key=lambda option: option.cost)
