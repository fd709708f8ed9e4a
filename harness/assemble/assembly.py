"""Assembling: the best of each shape on one device, merged into one file."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path

from harness.assemble.choose import best_set
from harness.assemble.destination import (
    Destination,
    defaults,
    find_destination,
    is_barred,
    measured,
    unlisted_bests,
)
from harness.assemble.dispatch import Dispatch
from harness.assemble.routing import Router, caption, directives, lookalikes, routes
from harness.assemble.sections import Arranger, Part, Section
from harness.assemble.signatures import find_dispatch
from harness.assemble.writer import write_assembly
from harness.errors import UserError
from harness.files import read_text, write_output
from harness.floors.headroom import floors_of, headroom
from harness.project import Project
from harness.records import Shape
from harness.results.index import ResultsIndex
from harness.results.result import Result
from harness.results.score import ranked_shapes
from harness.variants.variant import NotAVariantError, Variant, source_files

_MERGED_BY = "merged by `harness assemble`."


class NoSoundFileError(UserError):
    exit_status = 1


@dataclass(frozen=True)
class ShapeChoice:
    shape: Shape
    result: Result
    source: str  # of its section
    passed_over: Result | None = None  # a better one
    reason: str = ""  # why that is not in the file

    @property
    def evidence(self) -> str:
        return self.result.evidence if self.result.rows else "unmeasured"

    @property
    def device(self) -> str | None:
        """Where its figure was measured."""
        return self.result.rows[0].device if self.result.rows else None

    def __str__(self) -> str:
        figure = f" at {self.result.latency_us:.2f} us on {self.device}" if self.device else ""
        return f"{self.shape}: {caption(self.result.variant, self.result.config)}; {self.evidence}{figure}"


@dataclass(frozen=True)
class Assembly:
    source: str
    destination: Destination
    origins: list[ShapeChoice]
    fallbacks: list[Result]
    build_s: float  # what its distinct builds are known or guessed to take
    warnings: list[str]
    untested: list[str]  # the shapes whose sections no test reaches
    unserved_tests: list[Shape]

    @property
    def parts(self) -> list[Variant]:
        results = (*(origin.result for origin in self.origins), *self.fallbacks)
        return list(dict.fromkeys(result.variant for result in results))

    def save(self, path: Path) -> None:
        write_output(path, self.source, files_to_keep(self.parts))


def files_to_keep(parts: Sequence[Variant]) -> list[Path]:
    """All that went into them, but for an earlier assembly as it was written, which is in the store."""
    is_ours = [
        part
        for part in parts
        if not (part.name.endswith(".py") and _MERGED_BY in read_text(part.path)[:2_000])
    ]
    return source_files(is_ours)


def assemble(project: Project, gpu: str | None = None, leaderboard: str | None = None) -> Assembly:
    problem, index = project.problem, project.index
    destination, dispatch = find_destination(project, gpu), find_dispatch(project)
    arranger = Arranger(index, is_for_judge=bool(destination.gpu))
    router = Router(index, destination, dispatch, arranger)
    parts = _choose(index, destination, dispatch, arranger, router)
    sections = arranger.arrange(parts)
    assert not isinstance(sections, str)
    branches, serving = router.branches(parts, sections)
    origins = list(_origins(index, destination, dispatch, arranger, sections))
    others = dict.fromkeys(one.part for one in branches if not one.part.shape or one.remark == "other inputs")
    header = directives(leaderboard or problem.leaderboard, destination.gpu)
    header += [f"# The best of each shape for {destination.device.name}, {_MERGED_BY}"]
    header += [f"# {origin}" for origin in origins]
    header += [f"# Other inputs: {caption(one.variant, one.result.config)}" for one in others]
    header += _requires(destination, sections)
    source = write_assembly(
        list(dict.fromkeys(header)),
        routes(branches, sections),
        dispatch.arguments,
        with_gcc=destination.has_gcc,
    )
    reached = {one.source for one in sections if set(one.parts) & set(serving.values())}
    untested = [origin.shape.name for origin in origins if origin.source not in reached]
    unserved = [test for test in problem.tests if test.name not in serving]
    warnings = list(_warnings(project, destination, dispatch, origins))
    if branches[-1].condition != "True":
        warnings.append(
            "no variant serves every input, so the file raises an error on any that it is not made for"
        )
    fallbacks = [one.result for one in others]
    return Assembly(
        source, destination, origins, fallbacks, arranger.build_s(sections), warnings, untested, unserved
    )


def _choose(
    index: ResultsIndex, destination: Destination, dispatch: Dispatch, arranger: Arranger, router: Router
) -> list[Part]:
    problem, unlisted = index.problem, cache(partial(unlisted_bests, index))

    def serves(one: Result, shape: Shape) -> bool:
        is_for_all = all(
            one.variant.serves(case, one.config) for case in lookalikes(problem, dispatch, shape)
        )
        return is_for_all and not is_barred(index, destination, one, [shape])

    def bests(shape: Shape) -> Iterator[Result]:
        def can_go(one: Result) -> bool:
            return serves(one, shape) and not destination.skip_reason(index, one.variant, one.rows)

        return measured(index, destination, shape, can_go)

    def last_resorts(shape: Shape) -> Iterator[Result]:
        yield from defaults(index, destination, shape, unlisted())

    def contenders(shape: Shape) -> Iterator[Result]:
        # A shape that the score leaves out is not worth a build of its own, least of all of untried code.
        lenders = () if shape in ranked_shapes(problem) else ranked_shapes(problem)
        borrowed = (arranger.part(one, own).on(shape) for own in lenders for one in islice(bests(own), 1))
        unmeasured = chain(borrowed, defaults(index, destination, shape), last_resorts(shape))
        return chain(bests(shape), (one for one in unmeasured if serves(one, shape)))

    shapes = [shape for shape in problem.shapes if _decider(index, dispatch, shape) == shape]
    for shape in shapes:
        if next(contenders(shape), None) is None:
            raise _nobody_serves(index, destination, lookalikes(problem, dispatch, shape))
    offers = {shape.name: partial(contenders, shape) for shape in shapes}
    chosen = best_set(problem, arranger, offers, serves, lambda parts: router.with_helpers(parts) is not None)
    if parts := chosen and router.with_helpers(chosen):
        return parts
    clash = arranger.arrange([arranger.part(next(contenders(shape)), shape) for shape in shapes])
    cause = (
        clash
        if isinstance(clash, str)
        else "the variants that serve the tests cannot join those that serve the shapes"
    )
    raise NoSoundFileError(
        f"no set of variants can share one file: {cause}; add a variant that serves every case"
    )


def _decider(index: ResultsIndex, dispatch: Dispatch, shape: Shape) -> Shape:
    """Of shapes that look alike, the one whose best serves them all."""
    twins = [case for case in lookalikes(index.problem, dispatch, shape) if case in index.problem.shapes]
    return twins[-1 if index.problem.ranking_by == "last" else 0]


def _nobody_serves(index: ResultsIndex, destination: Destination, cases: list[Shape]) -> UserError:
    lines = [f"no variant serves {' and '.join(map(str, cases))} on {destination.device.name}"]
    reasons = ((one.name, destination.skip_reason(index, one)) for one in index.registry.variants())
    lines += [f"{name} {reason}" for name, reason in reasons if reason][:5]
    lines.append("`harness list` shows what each needs, and `harness history` what failed")
    return UserError("\n  ".join(lines), index.registry.folder)


def _origins(
    index: ResultsIndex,
    destination: Destination,
    dispatch: Dispatch,
    arranger: Arranger,
    sections: Sequence[Section],
) -> Iterator[ShapeChoice]:
    chosen = {part.shape.name: (part, one.source) for one in sections for part in one.parts if part.shape}
    for shape in index.problem.shapes:
        part, source = chosen[_decider(index, dispatch, shape).name]
        result = part.result
        if part.shape != shape:
            yield ShapeChoice(shape, Result(result.variant, result.config), source)
            continue
        leader = next(measured(index, destination, shape, lambda _: True), None)
        if leader is None or (leader.variant, leader.config) == (result.variant, result.config):
            yield ShapeChoice(shape, result, source)
            continue
        beside = [one for one, _ in chosen.values() if one is not part]
        clash = arranger.arrange([*beside, arranger.part(leader, shape)])
        skip_reason = destination.skip_reason(index, leader.variant, leader.rows)
        reason = clash if isinstance(clash, str) else "it leaves another case unserved"
        reason = f"it {skip_reason}" if skip_reason else reason
        yield ShapeChoice(shape, result, source, leader, reason)


def _requires(destination: Destination, sections: Sequence[Section]) -> list[str]:
    """So that the file, used as a variant, needs what its parts need."""
    needs = [section.variant.requirements for section in sections]
    kind, arch = destination.device.kind, destination.device.arch
    words = [
        word for need in needs for word in need.devices if replace(need, devices=(word,)).fits(kind, arch)
    ]
    devices = (
        [max(words, key=lambda word: (word.startswith(("sm_", "gfx")), word.endswith("a"), len(word), word))]
        if words
        else []
    )
    modules = dict.fromkeys(name for need in needs for name in need.modules)
    return [f"# Requires: {', '.join([*devices, *modules])}"] if devices else []


def _warnings(
    project: Project, destination: Destination, dispatch: Dispatch, origins: list[ShapeChoice]
) -> Iterator[str]:
    timed = ranked_shapes(project.problem)
    for origin in origins:
        name, variant, decider = (
            origin.shape.name,
            origin.result.variant,
            _decider(project.index, dispatch, origin.shape),
        )
        if decider != origin.shape and decider in timed:
            names = " and ".join(sorted([name, decider.name]))
            yield f"{names} cannot be told apart by their inputs, so they run the best of {decider.name}"
        if variant.version and origin.result.rows:
            yield (
                f"{name} runs {variant.label}, an earlier version and not today's text; "
                f"`harness retire {shlex.quote(variant.label)}` takes it out"
            )
        if origin.device and (floors := floors_of(project, origin.device, [origin.shape])):
            gap = headroom(project.problem, floors, {name: origin.result.rows})[name]
            if gap.far_below:
                yield f"{name} runs {variant.label}, which you should read first. {gap.warning}"
        if (better := origin.passed_over) and better.latency_us:
            own_us, cost = origin.result.latency_us, ""
            if own_us and origin.device == better.rows[0].device:  # or the two cannot be compared
                cost = f" at {own_us:.2f} µs ({own_us / better.latency_us - 1:+.1%})"
            yield (
                f"{name} runs {variant.label}{cost}, and not {caption(better.variant, better.config)} "
                f"at {better.latency_us:.2f} µs: {origin.reason}"
            )
    if unmeasured := [
        origin.shape.name for origin in origins if origin.shape in timed and not origin.result.rows
    ]:
        where = f"unmeasured on {destination.device.name}: {', '.join(unmeasured)}"
        yield f"{where}. They use code that is not known to be fast or right there"
        for name, row in {row.device: row for row in project.index.rows if row.latency_us}.items():
            if name not in destination.histories and row.toolchain.get("arch") == destination.device.arch:
                yield f"the results of {name} are not used, since it is another model of that architecture"
    for name, changed in project.index.changed_dependencies(project.registry.names).items():
        yield f"the results of {name} do not count, since {', '.join(changed[:3])} changed"
    for error in project.registry.unreadable().values():
        if not isinstance(error, NotAVariantError):
            yield f"skipping {error}"
