"""The variants of a problem, with their knobs and the sizes of their spaces."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from harness.errors import UserError
from harness.machine import local_devices
from harness.project import Project
from harness.public import Record
from harness.records import Shape
from harness.targets.table import LOCAL_TARGETS
from harness.variants.literals import Setting
from harness.variants.variant import Variant

_COUNTING_STEPS = 300_000  # shared by all the spaces, so that a large folder lists as quickly as a small one
_CHARACTERS_PER_STEP = 500  # of constraints, which take time in proportion


@dataclass(frozen=True)
class Size:
    size: int  # in configurations
    exact: bool  # else an upper bound, which ignores the constraints


@dataclass(frozen=True)
class ListedKnob:
    name: str
    shape: str | None
    default: Setting
    values: list[Setting] | str  # a very long range is given as `LOW..HIGH`
    spelled: str = field(repr=False)  # the values as a mark writes them


@dataclass(frozen=True)
class ListedVariant:
    name: str
    path: Path
    technique: str
    hypothesis: str
    base: str | None
    header: Mapping[str, str]
    requires: list[str]
    constraints: list[str]
    knobs: list[ListedKnob]
    spaces: dict[str, Size]  # by shape
    runnable: bool
    reason: str | None


@dataclass(frozen=True)
class Unreadable:
    name: str
    path: Path | None
    line: int | None
    reason: str


@dataclass(frozen=True)
class ListResult(Record):
    problem: str
    device: str
    variants: list[ListedVariant]
    skipped: list[Unreadable]


def catalogue(project: Project, target: str) -> ListResult:
    target = target if target in LOCAL_TARGETS else "auto"
    device = local_devices(target, project.workspace.cache())[0]
    variants, shapes = project.registry.variants(), project.problem.shapes
    limit = max(_COUNTING_STEPS // max(len(variants) * len(shapes), 1), 16)
    entries, skipped = [], project.registry.unreadable()
    counted: dict[object, dict[str, Size]] = {}  # a copy of a variant mostly keeps its space
    for variant in variants:
        knobs = tuple((knob.name, knob.shape, knob.values) for knob in variant.knobs)
        space = knobs, tuple(constraint.text for constraint in variant.constraints)
        try:
            if space not in counted:
                counted[space] = {shape.name: _size(variant, shape, limit) for shape in shapes}
            entries.append(_listed(variant, counted[space], variant.skip_reason(device)))
        except UserError as error:  # a constraint that cannot be evaluated
            skipped[variant.name] = error
    unreadable = [Unreadable(name, error.path, error.line, str(error)) for name, error in skipped.items()]
    return ListResult(project.problem.name, device.name, entries, unreadable)


def _listed(variant: Variant, spaces: dict[str, Size], skip_reason: str | None) -> ListedVariant:
    return ListedVariant(
        name=variant.name,
        path=variant.path,
        technique=variant.header.get("technique"),
        hypothesis=variant.header.get("hypothesis"),
        base=variant.base,
        header=variant.header.other,
        requires=[*variant.requirements.devices, *variant.requirements.modules],
        constraints=[constraint.text for constraint in variant.constraints],
        knobs=[
            ListedKnob(knob.name, knob.shape, knob.setting(knob.default), knob.listed, knob.spelled)
            for knob in variant.knobs
        ],
        spaces=spaces,
        runnable=skip_reason is None,
        reason=skip_reason,
    )


def _size(variant: Variant, shape: Shape, limit: int) -> Size:
    space = variant.space(shape)
    if not all(rule.holds({}) for rule in space.rules if not rule.knobs):
        return Size(0, True)
    length = sum(len(constraint.text) for constraint in variant.constraints)
    count = space.count(limit // max(length // _CHARACTERS_PER_STEP, 1))
    return Size(space.grid_size, False) if count is None else Size(count, True)
