"""Assembling: the best of each shape on one device, merged into one file."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.assemble.choose import Chooser
from harness.assemble.destination import Destination, find_destination, measured, own_code_first
from harness.assemble.evidence import Evidence
from harness.assemble.routing import Router, caption, directives, routes
from harness.assemble.sections import Arranger, Section
from harness.assemble.signatures import find_dispatch
from harness.assemble.writer import write_assembly
from harness.errors import UserError
from harness.files import check_output, read_text, write_output
from harness.floors.headroom import floors_of, headroom
from harness.project import Project
from harness.public import Record, computed
from harness.records import Config, Shape
from harness.results.result import Result
from harness.results.score import ranked_shapes
from harness.variants.variant import NotAVariantError, Variant, source_files

_MERGED_BY = "merged by `harness assemble`."


@dataclass(frozen=True)
class PassedOver:
    """A better candidate that is not in the file."""

    variant: str
    config: Config
    latency_us: float | None
    reason: str
    result: Result = field(repr=False)


@dataclass(frozen=True)
class Choice(Record):
    """A kernel in the file."""

    result: Result = field(repr=False)

    @computed
    def variant(self) -> str:
        return self.result.variant.name

    @computed
    def version(self) -> str | None:
        return self.result.variant.version or None

    @computed
    def config(self) -> Config:
        return self.result.config


@dataclass(frozen=True)
class ShapeChoice(Choice):
    shape: Shape = field(repr=False)
    source: str = field(repr=False)  # of its section
    passed_over: PassedOver | None = None
    assembled_us: float | None = None  # within the file, once that has been timed

    @computed
    def evidence(self) -> str:
        return self.result.evidence if self.result.rows else "unmeasured"

    @computed
    def device(self) -> str | None:
        """Where its figure was measured."""
        return self.result.rows[0].device if self.result.rows else None

    @computed
    def latency_us(self) -> float | None:
        return self.result.latency_us

    def __str__(self) -> str:
        figure = f" at {self.result.latency_us:.2f} us on {self.device}" if self.device else ""
        return f"{self.shape}: {caption(self.result.variant, self.result.config)}; {self.evidence}{figure}"


@dataclass(frozen=True)
class Assembly:
    source: str
    destination: Destination
    origins: list[ShapeChoice]
    fallbacks: list[Choice]
    build_s: float  # what its distinct builds are known or guessed to take
    warnings: list[str]
    untested: list[str]  # the shapes whose sections no test reaches
    unserved_tests: list[Shape]

    @property
    def parts(self) -> list[Variant]:
        return list(dict.fromkeys(choice.result.variant for choice in (*self.origins, *self.fallbacks)))


def save_code(project: Project, path: Path, text: str, parts: Sequence[Variant]) -> None:
    """Never over what went into it, or another kernel. An earlier assembly can be made again."""
    sources = [part for part in parts if not (part.name.endswith(".py") and was_assembled(part.path))]
    check_output(path, [*project.problem.paths.values(), *source_files(sources)])
    registry = project.registry
    if path.is_file() and registry.holds(path, project.archive.names) and not was_assembled(path):
        raise UserError("is a kernel of yours, or lies among them; name another file", path)
    write_output(path, text)


def was_assembled(path: Path) -> bool:
    return _MERGED_BY in read_text(path)[:2_000]


def assemble(project: Project, gpu: str | None = None, leaderboard: str | None = None) -> Assembly:
    problem, index = project.problem, project.index
    destination, dispatch = own_code_first(index, find_destination(project, gpu)), find_dispatch(project)
    arranger = Arranger(index, is_for_judge=bool(destination.gpu))
    evidence = Evidence(index, destination, dispatch)
    router = Router(evidence, arranger)
    parts = Chooser(evidence, arranger, router).parts()
    sections = arranger.arrange(parts)
    assert not isinstance(sections, str)
    branches, serving = router.branches(parts, sections)
    origins = list(_origins(evidence, arranger, sections))
    others = dict.fromkeys(
        branch.part for branch in branches if not branch.part.shape or branch.remark == "other inputs"
    )
    header = directives(leaderboard or problem.leaderboard, destination.gpu)
    header += [f"# The best of each shape for {destination.device.name}, {_MERGED_BY}"]
    header += [f"# {origin}" for origin in origins]
    header += [f"# Other inputs: {caption(part.variant, part.result.config)}" for part in others]
    header += _requires(destination, sections)
    source = write_assembly(
        list(dict.fromkeys(header)),
        routes(branches, sections),
        dispatch.arguments,
        with_gcc=destination.has_gcc,
        entry=problem.entry,
    )
    reached = {section.source for section in sections if set(section.parts) & set(serving.values())}
    untested = [origin.shape.name for origin in origins if origin.source not in reached]
    unserved = [test for test in problem.tests if test.name not in serving]
    warnings = list(_warnings(project, evidence, origins))
    if branches[-1].condition != "True":
        warnings.append(
            "no variant serves every input, so the file raises an error on any that it is not made for"
        )
    fallbacks = [Choice(part.result) for part in others]
    return Assembly(
        source, destination, origins, fallbacks, arranger.build_s(sections), warnings, untested, unserved
    )


def _origins(evidence: Evidence, arranger: Arranger, sections: Sequence[Section]) -> Iterator[ShapeChoice]:
    index, destination = evidence.index, evidence.destination
    chosen = {
        part.shape.name: (part, section.source)
        for section in sections
        for part in section.parts
        if part.shape
    }
    for shape in index.problem.shapes:
        part, source = chosen[(decider := evidence.decider(shape)).name]
        result = part.result if shape == decider else evidence.on_twin(part.result, decider, shape)
        leader = next(measured(index, destination, shape, lambda _: True), None)
        if leader is None or (leader.variant, leader.config) == (result.variant, result.config):
            yield ShapeChoice(result, shape, source)
            continue
        beside = [other for other, _ in chosen.values() if other is not part]
        if objection := evidence.objection(leader, shape):
            reason = f"it {objection}"
        elif isinstance(clash := arranger.arrange([*beside, arranger.part(leader, shape)]), str):
            reason = clash
        elif len(evidence.twins(shape)) > 1:
            reason = "it has no better score over the shapes that look alike"
        else:
            reason = "it leaves another case unserved"
        better = PassedOver(leader.variant.label, leader.config, leader.latency_us, reason, leader)
        yield ShapeChoice(result, shape, source, better)


def _requires(destination: Destination, sections: Sequence[Section]) -> list[str]:
    """So that the file, used as a variant, needs what its parts need."""
    needs = [section.variant.requirements for section in sections]
    kind, arch = destination.device.kind, destination.device.arch
    words = [
        word for need in needs for word in need.devices if replace(need, devices=(word,)).fits(kind, arch)
    ]
    words.sort(key=lambda word: (word.startswith(("sm_", "gfx")), word.endswith("a"), len(word), word))
    needed = [*words[-1:], *dict.fromkeys(name for need in needs for name in need.modules)]
    return [f"# Requires: {', '.join(needed)}"] if needed else []


def _warnings(project: Project, evidence: Evidence, origins: list[ShapeChoice]) -> Iterator[str]:
    timed, destination = ranked_shapes(project.problem), evidence.destination
    for origin in origins:
        name, variant, twins = origin.shape.name, origin.result.variant, evidence.twins(origin.shape)
        if len(twins) > 1 and origin.shape == twins[0] and twins[-1] in timed:
            names = " and ".join(twin.name for twin in twins)
            yield f"{names} cannot be told apart by their inputs, so they share one kernel"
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
            own_us, cost = origin.result.latency_us or 0, ""
            # Figures of two cards cannot be compared, and one from weaker evidence may be lower.
            if own_us > better.latency_us and origin.device == better.result.rows[0].device:
                cost = f" at {own_us:.2f} µs ({own_us / better.latency_us - 1:+.1%})"
            yield (
                f"{name} runs {variant.label}{cost}, and not {caption(better.result.variant, better.config)} "
                f"at {better.latency_us:.2f} µs: {better.reason}"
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
    yield from project.index.missing_sources()
    for error in project.registry.unreadable().values():
        if not isinstance(error, NotAVariantError):
            yield f"skipping {error}"
