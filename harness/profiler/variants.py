"""What `profile` runs: each named variant on each shape, at its best configuration."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness.errors import UserError
from harness.problems.folder import select_shapes
from harness.profiler.changes import changes
from harness.profiler.profiling import ProfiledVariant, profile_all
from harness.project import Project
from harness.public import Record
from harness.records import Arguments, Config, Job, Shape, Value, fresh_seed
from harness.results.ranking import best_of
from harness.results.score import ranked_shapes
from harness.search.selection import breach, cannot_run, refusal
from harness.targets.held import HeldTarget
from harness.targets.recorder import Observer
from harness.variants.settings import read_config
from harness.variants.variant import Variant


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
                plan += [_planned(project, variant, shape, own, device.name) for variant, own in settings]
            except UserError as error:
                refusals[shape.name] = error
        if not plan:
            raise next(iter(refusals.values()))
        found = profile_all(project, plan, target, held.options, observer)
    by_shape = {}
    for first in range(0, len(plan), len(variants)):
        shape, own = plan[first][1].shape, found[first : first + len(variants)]
        a, b, *_ = [*(profiled.profile for profiled in own), None]
        by_shape[shape.name] = ProfiledShape(shape.args, own, changes(a, b) if a and b else {})
    passed = all(profiled.profile for profiled in found)
    return ProfileResult(problem.name, device.name, passed, by_shape, list(refusals))


def _settings(variants: Sequence[Variant], given: Mapping[str, Value]) -> list[tuple[Variant, Config]]:
    """A knob is set in each variant that has it, and some variant must."""
    knobs = {variant: {knob.name for knob in variant.knobs} for variant in variants}
    strays, settings = given.keys() - set().union(*knobs.values()), []
    for variant in variants:
        own = {name: value for name, value in given.items() if name in knobs[variant] | strays}
        settings.append((variant, read_config(variant, own)))
    return settings


def _planned(
    project: Project, variant: Variant, shape: Shape, chosen: Config, device: str
) -> tuple[Variant, Job]:
    """At its tuned best or else as it is written, but for the knobs that were chosen."""
    best, space = best_of(project.index, device, shape, variant), variant.space(shape)
    config = variant.complete(shape, {**(best.config if best else {}), **chosen})
    if error := breach(variant, shape, config):
        if chosen or (serving := space.sample(random.Random(0))) is None:
            raise refusal(variant, shape) or error
        config = serving
    return variant, Job(variant.render(shape, config), shape, "profile", fresh_seed())
