"""Profiling variants, and what that returns."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.api.check import breach
from harness.errors import UserError
from harness.problems.folder import select_shapes
from harness.profiler.changes import changes
from harness.profiler.profiling import Profiled, profile_all
from harness.profiler.records import Profile
from harness.project import Project
from harness.public import Record
from harness.records import Arguments, Config, Job, Shape, Value, fresh_seed
from harness.results.ranking import best_of
from harness.results.score import ranked_shapes
from harness.search.selection import cannot_run, refusal
from harness.targets.held import HeldTarget
from harness.targets.recorder import Observer
from harness.toolchains.source_places import with_places
from harness.variants.settings import read_config
from harness.variants.variant import Variant


@dataclass(frozen=True)
class ProfiledVariant:
    variant: str
    config: Config
    status: str
    message: str
    profile: Profile | None  # None unless it passed
    folder: Path | None  # where it is kept, with ncu's report


@dataclass(frozen=True)
class ProfiledShape:
    args: Arguments
    variants: list[ProfiledVariant]  # in the order that they were named
    changes: dict[str, tuple[float, float]]  # the figures that differ between the first and the second


@dataclass(frozen=True)
class ProfileResult(Record):
    problem: str
    device: str
    passed: bool
    shapes: dict[str, ProfiledShape]
    not_served: list[str]


def profile(
    project: Project,
    names: Sequence[str],
    held: HeldTarget,
    shapes: str | None,
    config: Mapping[str, Value],
    observer: Observer,
) -> ProfileResult:
    """By default on the shapes that the score counts, of those that every variant serves."""
    variants, problem = [project.variant(name) for name in names], project.problem
    wanted = select_shapes(problem, shapes) if shapes else ranked_shapes(problem)
    settings = _settings(variants, config)
    with held.use(project) as target:
        device, plan, refusals = target.device, [], {}
        for variant in variants:
            if reason := variant.skip_reason(device):
                raise cannot_run(variant, device, reason)
        for shape in wanted:
            try:
                plan += [(one, _job(project, one, shape, settings[one], device.name)) for one in variants]
            except UserError as error:
                refusals[shape.name] = error
        if not plan:
            raise next(iter(refusals.values()))
        found = profile_all(project, plan, target, held.options, observer)
    by_shape = {
        shape.name: _shape(shape, [one for one in found if one.measurement.job.shape == shape])
        for shape in wanted
        if shape.name not in refusals
    }
    return ProfileResult(
        problem.name, device.name, all(one.profile for one in found), by_shape, list(refusals)
    )


def _settings(variants: Sequence[Variant], given: Mapping[str, Value]) -> dict[Variant, Config]:
    """A knob is set in each variant that has it, and some variant must."""
    knobs = {variant: {knob.name for knob in variant.knobs} for variant in variants}
    strays = given.keys() - set().union(*knobs.values())
    return {
        variant: read_config(variant, {name: given[name] for name in given if name in own | strays})
        for variant, own in knobs.items()
    }


def _job(project: Project, variant: Variant, shape: Shape, chosen: Config, device: str) -> Job:
    """At its tuned best or else as it is written, but for the knobs that were chosen."""
    best, space = best_of(project.index, device, shape, variant), variant.space(shape)
    config = variant.complete(shape, {**(best.config if best else {}), **chosen})
    if error := breach(variant, shape, config):
        if chosen or (serving := space.sample(random.Random(0))) is None:
            raise refusal(variant, shape) or error
        config = serving
    return Job(variant.render(shape, config), shape, "profile", fresh_seed())


def _shape(shape: Shape, found: Sequence[Profiled]) -> ProfiledShape:
    variants = []
    for one in found:
        measured, message = one.measurement, with_places(one.measurement.message, [one.variant])
        config = measured.job.candidate.config
        variants.append(
            ProfiledVariant(one.variant.label, config, measured.status, message, one.profile, one.folder)
        )
    a, b, *_ = [*(one.profile for one in found), None]
    return ProfiledShape(shape.args, variants, changes(a, b) if a and b else {})
