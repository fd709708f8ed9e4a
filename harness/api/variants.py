"""The variants of a problem: listing, adding and retiring them."""

import contextlib
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.errors import UserError
from harness.files import read_bytes, write_atomically
from harness.machine import local_devices
from harness.project import Project
from harness.public import Record
from harness.records import Shape, Value
from harness.targets.table import LOCAL_TARGETS
from harness.variants.flatten import flatten
from harness.variants.knobs import Knob
from harness.variants.literals import Setting
from harness.variants.registry import natural_order
from harness.variants.scaffold import create_variant
from harness.variants.sources import Sources
from harness.variants.variant import Variant, load_variant

_MOST_LISTED_VALUES = 1_000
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
    detail: Variant = field(repr=False, compare=False, kw_only=True)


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


@dataclass(frozen=True)
class NewVariant(Record):
    name: str
    base: str | None
    path: Path
    files: list[Path]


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


def spelled(values: Sequence[Value]) -> str:
    return f"{values[0]}..{values[-1]}" if isinstance(values, range) else ",".join(map(str, values))


def listed_values(knob: Knob) -> list[Setting] | str:
    is_short = len(knob.values) <= _MOST_LISTED_VALUES
    return list(map(knob.setting, knob.values)) if is_short else spelled(knob.values)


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
            ListedKnob(knob.name, knob.shape, knob.setting(knob.default), listed_values(knob))
            for knob in variant.knobs
        ],
        spaces=spaces,
        runnable=skip_reason is None,
        reason=skip_reason,
        detail=variant,
    )


def _size(variant: Variant, shape: Shape, limit: int) -> Size:
    space = variant.space(shape)
    if not all(rule.holds({}) for rule in space.rules if not rule.knobs):
        return Size(0, True)
    length = sum(len(constraint.text) for constraint in variant.constraints)
    count = space.count(limit // max(length // _CHARACTERS_PER_STEP, 1))
    return Size(space.grid_size, False) if count is None else Size(count, True)


@dataclass(frozen=True)
class Retirement(Record):
    variant: str
    version: str | None  # None for all of them, those to come included
    retired: bool
    changed: bool
    copies: list[str]  # the other variants that go out or come back with it


def retire(project: Project, wanted: str, undo: bool = False) -> Retirement:
    name, version = project.name_and_version(wanted)
    retirements, registry = project.index.retirements, project.registry

    def withdrawn() -> set[str]:
        outlines = registry.outlines.readable
        return {
            other
            for other in registry.sparingly(outlines)
            if retirements.covers_outline(other, outlines[other])
        }

    before = withdrawn()
    changed = (retirements.remove if undo else retirements.add)(name, version)
    if undo and (text := version or registry.get(name)) and (cause := retirements.covers(text)):
        command = f"harness retire {shlex.quote(cause.label)} --undo"
        raise UserError(f"{wanted} is still retired, with {cause.label}; `{command}` brings it back")
    copies = sorted((before ^ withdrawn()) - {name}, key=natural_order)
    return Retirement(name, version.source_hash if version else None, not undo, changed, copies)


def new(project: Project, name: str, base: str, technique: str, hypothesis: str) -> NewVariant:
    registry, found = project.registry, project.variant(base)
    files = create_variant(registry, name, found, technique, hypothesis)
    return NewVariant(
        files[0].relative_to(registry.folder).with_suffix("").as_posix(), found.label, files[0], files
    )


def files(project: Project, wanted: str) -> list[Path]:
    registry, sources = project.registry, Sources()
    path = registry.paths.get(project.name_and_version(wanted)[0]) or Path(wanted).absolute()
    with contextlib.suppress(UserError, RecursionError):
        flatten(path, sources)
    return list(dict.fromkeys([path, *map(Path, (*sources.hashes, *sources.probes))]))


def add(project: Project, name: str, source: str, replace: bool) -> NewVariant:
    """A text that is no variant is refused, and leaves the folder as it was."""
    name = name.removesuffix(".py")
    if not re.fullmatch(r"(?:[^\W_][\w.-]*/)*[^\W_][\w.-]*", name):
        raise UserError(f"{name!r} cannot name a variant; use letters, digits, `_`, `-` and `.`")
    path = project.registry.folder / f"{name}.py"
    if path.exists() and not replace and read_bytes(path) != source.encode():
        raise UserError("already exists with another text; choose another name, or pass replace=True", path)
    before = read_bytes(path) if path.exists() else None
    write_atomically(path, source.encode())  # in its place, since it may read files that are named after it
    try:
        base = load_variant(name, path, project.problem).base
    except UserError:
        if before is None:
            path.unlink()
        else:
            write_atomically(path, before)
        raise
    return NewVariant(name, base, path, [path])
