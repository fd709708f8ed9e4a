"""The two files of a comparison on the judge: each variant at its best configuration for every shape."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from harness.assemble.destination import Destination, is_barred
from harness.assemble.dispatch import Dispatch
from harness.assemble.routing import Branch, caption, directives, routes, universal
from harness.assemble.sections import Arranger, Part, Section
from harness.assemble.signatures import find_dispatch
from harness.assemble.writer import write_assembly
from harness.errors import UserError
from harness.kernelbot.client import Upload
from harness.project import Project
from harness.records import Shape
from harness.results.result import Result
from harness.results.rows import UNLINKED
from harness.search.compare import Pair, strongest_of
from harness.submit.submission import Submission
from harness.variants.variant import Variant


@dataclass(frozen=True)
class Sides:
    submissions: Sequence[Submission]  # A's, then B's
    is_merged: bool  # each is made of parts behind a dispatcher
    hidden: Mapping[str, str]  # a shape that cannot be compared, and the one whose input it shares, by name


class Packer:
    def __init__(self, project: Project, destination: Destination, cases: Sequence[Shape]) -> None:
        """`cases` are those that a benchmark submission runs."""
        self._project, self._destination, self._cases = project, destination, cases
        self._arranger = Arranger(project.index, is_for_judge=True)

    def pack(self, pairs: Sequence[Pair]) -> Sides:
        """A dispatcher takes time too, so either both files have one or neither has."""
        sides = self._sides(pairs, self._cases)
        if not (is_merged := any(len(self._sections(parts)) > 1 for parts in sides)):
            return Sides([self._submission(parts, is_merged) for parts in sides], is_merged, {})
        conditions, first = self._dispatch.conditions, dict[str, Shape]()
        for shape in (*(pair.shape for pair in pairs), *self._cases):
            first.setdefault(conditions[shape.name], shape)
        cases = [case for case in self._cases if case in first.values()]
        hidden = {case.name: first[conditions[case.name]].name for case in self._cases if case not in cases}
        sides = self._sides([pair for pair in pairs if pair.shape in cases], cases)
        return Sides([self._submission(parts, is_merged) for parts in sides], is_merged, hidden)

    @cached_property
    def _dispatch(self) -> Dispatch:
        """Only if it is needed, since it may have to make the input of every case."""
        return find_dispatch(self._project)

    def _sides(self, pairs: Sequence[Pair], cases: Sequence[Shape]) -> list[list[Part]]:
        a = [self._arranger.part(pair.a, pair.shape) for pair in pairs]
        b = [self._arranger.part(pair.b, pair.shape) for pair in pairs]
        return [self._completed(a, b[0].variant, cases), self._completed(b, a[0].variant, cases)]

    def _completed(self, compared: list[Part], other: Variant, cases: Sequence[Shape]) -> list[Part]:
        """The judge runs every case and stops at a crash, so those that are not compared need code too."""
        self._sections(parts := list(compared))
        for case in cases:
            if all(part.shape != case for part in parts):
                options = (self._arranger.part(it, case) for it in self._fillers(parts[0], other, case))
                fitting = (it for it in options if not isinstance(self._arranger.arrange([*parts, it]), str))
                if (filler := next(fitting, None)) is None:
                    raise UserError(
                        f"the judge runs {case} too, and no variant that serves it "
                        f"can share a file with {parts[0].variant.label}"
                    )
                parts.append(filler)
        return parts

    def _fillers(self, beside: Part, other: Variant, case: Shape) -> Iterator[Result]:
        index, destination, own = self._project.index, self._destination, beside.variant
        common = {knob.name: beside.result.config[knob.name] for knob in own.knobs if knob.shape is None}
        options = (
            strongest_of(index, destination.histories, case, own),
            Result(own, own.complete(case, common)),
            strongest_of(index, destination.histories, case, other),
            *universal(index, destination),
        )
        for option in options:
            variant = option.variant
            result = Result(variant, variant.complete(case, option.config), option.rows)
            if variant.serves(case, result.config) and not is_barred(index, destination, result, [case]):
                yield result

    def _sections(self, parts: Sequence[Part]) -> list[Section]:
        if isinstance(sections := self._arranger.arrange(parts), str):
            raise UserError(f"{sections}; compare one shape at a time, with --shape")
        return sections

    def _submission(self, parts: Sequence[Part], is_merged: bool) -> Submission:
        board, gpu = self._project.problem.leaderboard, self._destination.gpu
        sections = self._sections(parts)
        served = [(case, part) for case in self._cases for part in parts if part.shape == case]
        source = sections[0].source
        if is_merged:
            header = [*directives(board, gpu), "# One side of a comparison."]
            header += [f"# {case}: {caption(part.variant, part.result.config)}" for case, part in served]
            branches = [
                Branch(self._dispatch.conditions[case.name], part, case.name) for case, part in served
            ]
            source = write_assembly(
                header, routes(branches, sections), self._dispatch.arguments, True, self._destination.has_gcc
            )
        return Submission(
            Upload(board, gpu, "benchmark", source, "comparison.py"),
            f"{UNLINKED}comparison",
            list(dict.fromkeys(part.variant for part in parts)),
            {case.key: part.result for case, part in served},
        )
