"""The variants of a problem: listing, adding and retiring them."""

from dataclasses import dataclass
from typing import NamedTuple

from harness.errors import UserError
from harness.machine import local_devices
from harness.project import Project
from harness.records import Device, Shape
from harness.variants.variant import Variant

_COUNTING_STEPS = 300_000  # shared by all the spaces, so that a large folder lists as quickly as a small one
_CHARACTERS_PER_STEP = 500  # of constraints, which take time in proportion


class Size(NamedTuple):
    configurations: int
    exact: bool  # else an upper bound, which ignores the constraints


@dataclass(frozen=True)
class ListedVariant:
    variant: Variant
    sizes: dict[str, Size]  # by shape
    skip_reason: str | None


def catalogue(project: Project, target: str) -> tuple[Device, list[ListedVariant], dict[str, UserError]]:
    """The device, the variants, and the files that could not be read."""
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
            entries.append(ListedVariant(variant, counted[space], variant.skip_reason(device)))
        except UserError as error:  # a constraint that cannot be evaluated
            skipped[variant.name] = error
    return device, entries, skipped


def _size(variant: Variant, shape: Shape, limit: int) -> Size:
    space = variant.space(shape)
    if not all(rule.holds({}) for rule in space.rules if not rule.knobs):
        return Size(0, True)
    length = sum(len(constraint.text) for constraint in variant.constraints)
    count = space.count(limit // max(length // _CHARACTERS_PER_STEP, 1))
    return Size(space.grid_size, False) if count is None else Size(count, True)


@dataclass(frozen=True)
class Retirement:
    variant: str
    version: str | None  # None for all of them, those to come included
    retired: bool
    changed: bool


def retire(project: Project, wanted: str, undo: bool = False) -> Retirement:
    name, version = project.name_and_version(wanted)
    retirements = project.index.retirements
    changed = (retirements.remove if undo else retirements.add)(name, version)
    if undo and version and retirements.covers(version):
        raise UserError(f"all of {name} is retired; `harness retire {name} --undo` brings it back")
    return Retirement(name, version.source_hash if version else None, not undo, changed)
