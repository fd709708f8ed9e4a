"""The files that are timed on the judge: a candidate for every shape, behind a dispatcher if they differ."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from harness.assemble.destination import is_barred
from harness.assemble.dispatch import Dispatch
from harness.assemble.routing import Branch, caption, directives, routes, universal
from harness.assemble.sections import Arranger, Part, Section
from harness.assemble.signatures import find_dispatch
from harness.assemble.writer import write_assembly
from harness.errors import UserError
from harness.kernelbot.client import Upload
from harness.records import Shape
from harness.remote.series import Series
from harness.results.result import Result
from harness.results.rows import UNLINKED
from harness.search.compare import Pair, strongest_of
from harness.submit.submission import Submission
from harness.variants.variant import Variant


class Packer:
    def __init__(self, series: Series) -> None:
        self._project, self._series = series.project, series
        self.arranger = Arranger(series.project.index, is_for_judge=True)

    @cached_property
    def dispatch(self) -> Dispatch:
        """Only if it is needed, since it may have to make the input of every case."""
        return find_dispatch(self._project)

    def clash(self, parts: Sequence[Part]) -> str:
        """Why they cannot share a file, if they cannot."""
        return found if isinstance(found := self.arranger.arrange(parts), str) else ""

    def pack(
        self, name: str, remark: str, parts: Sequence[Part], shapes: Sequence[Shape], is_merged: bool = True
    ) -> Submission:
        """A shape with no part runs a filler, so that the evaluator goes on. Its time is dropped."""
        board, gpu = self._project.problem.leaderboard, self._series.gpu
        own = {shape.key: part for shape in shapes for part in parts if part.shape == shape}
        routed = {shape.key: own.get(shape.key) or self._untimed_filler(shape, parts) for shape in shapes}
        sections = self._sections(parts := list(dict.fromkeys([*parts, *routed.values()])))
        source = sections[0].source
        if is_merged:
            header = [*directives(board, gpu), f"# {remark}"]
            header += [
                f"# {part.shape}: {caption(part.variant, part.result.config)}" for part in own.values()
            ]
            branches = [
                Branch(self.dispatch.conditions[shape.name], routed[shape.key], shape.name)
                for shape in shapes
            ]
            has_gcc = self._series.destination.has_gcc
            source = write_assembly(
                header, routes(branches, sections), self.dispatch.arguments, True, has_gcc
            )
        return Submission(
            Upload(board, gpu, "benchmark", source, f"{name}.py"),
            f"{UNLINKED}{name}",
            list(dict.fromkeys(part.variant for part in parts)),
            {key: part.result for key, part in own.items()},
        )

    def _untimed_filler(self, shape: Shape, parts: Sequence[Part]) -> Part:
        """One that serves the shape if there is any, since another may crash and so end the run."""
        own = (part for part in parts if part.variant.serves(shape, part.on(shape).config))
        results = universal(self._project.index, self._series.destination)
        others = (replace(self.arranger.part(result), counts=False) for result in results)
        return next(own, None) or self.arranger.first_to_fit(parts, others) or parts[0]

    def pack_sides(self, pairs: Sequence[Pair]) -> tuple[list[Submission], bool, dict[str, str]]:
        """A's file and B's, whether they are merged, and for each hidden shape the one that looks like it.

        A dispatcher takes time too, so either both files have one or neither has.
        """
        cases, hidden = self._series.cases, {}
        sides = self._sides(pairs, cases)
        if is_merged := any(len(self._sections(parts)) > 1 for parts in sides):
            preferred = [*(pair.shape for pair in pairs), *cases]
            firsts = {case.name: self.dispatch.alike(case, preferred)[0].name for case in cases}
            hidden = {name: first for name, first in firsts.items() if first != name}
            cases = [case for case in cases if case.name not in hidden]
            sides = self._sides([pair for pair in pairs if pair.shape in cases], cases)
        files = [
            self.pack("comparison", "One side of a comparison.", side, cases, is_merged) for side in sides
        ]
        return files, is_merged, hidden

    def _sides(self, pairs: Sequence[Pair], cases: Sequence[Shape]) -> list[list[Part]]:
        a = [self.arranger.part(pair.a, pair.shape) for pair in pairs]
        b = [self.arranger.part(pair.b, pair.shape) for pair in pairs]
        return [self._completed(a, b[0].variant, cases), self._completed(b, a[0].variant, cases)]

    def _completed(self, compared: list[Part], other: Variant, cases: Sequence[Shape]) -> list[Part]:
        """The judge runs every case and stops at a crash, so those that are not compared need code too."""
        self._sections(parts := list(compared))
        for case in cases:
            if all(part.shape != case for part in parts):
                options = (self.arranger.part(it, case) for it in self._fillers(parts[0], other, case))
                if (filler := self.arranger.first_to_fit(parts, options)) is None:
                    raise UserError(
                        f"the judge runs {case} too, and no variant that serves it "
                        f"can share a file with {parts[0].variant.label}"
                    )
                parts.append(filler)
        return parts

    def _fillers(self, beside: Part, other: Variant, case: Shape) -> Iterator[Result]:
        index, destination, own = self._project.index, self._series.destination, beside.variant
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
        if isinstance(sections := self.arranger.arrange(parts), str):
            raise UserError(f"{sections}; compare one shape at a time, with --shape")
        return sections
