"""Which variants take part in a search, and why the others cannot."""

import random
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace

from harness.errors import UserError
from harness.problems.folder import select_shapes
from harness.project import Project
from harness.records import Config, Device, Problem, Shape
from harness.results.score import ranked_shapes
from harness.variants.registry import Registry
from harness.variants.variant import NotAVariantError, Variant

_REASONS_SHOWN = 10


def shapes_to_tune(problem: Problem, wanted: str | None, note: Callable[[str], None]) -> list[Shape]:
    """Those that were asked for, or else those that count towards the score."""
    if wanted is not None:
        return select_shapes(problem, wanted)
    if len(shapes := list(ranked_shapes(problem))) < len(problem.shapes):
        names = ", ".join(map(str, shapes))
        note(f"Taking only {names}, since the board ranks no other shape; --shape all takes every one.")
    return shapes


def runnable(
    project: Project,
    wanted: Sequence[str],
    device: Device,
    skip_reason: Callable[[Variant], str | None],
    warn: Callable[[str], None],
) -> list[Variant]:
    """A variant that was asked for by name must be able to run. Any other is passed over."""
    # Before the results are read, so that a renamed file outside the folder is known to them.
    variants = list(dict.fromkeys(map(project.variant, wanted)))
    registry, is_retired = project.registry, project.index.retirements.covers
    if wanted:
        for variant in variants:
            if retired := is_retired(variant):
                raise UserError(
                    f"is retired; `harness retire {shlex.quote(retired.label)} --undo` brings it back",
                    variant.path,
                )
            if reason := skip_reason(variant):
                raise cannot_run(variant, device, reason)
        return variants
    broken = [error for error in registry.unreadable().values() if not isinstance(error, NotAVariantError)]
    reasons = {
        variant: "is retired" if is_retired(variant) else skip_reason(variant)
        for variant in registry.current() or registry.variants()
    }
    blocked = [UserError(reason, variant.path) for variant, reason in reasons.items() if reason]
    if len(blocked) == len(reasons):
        nothing = f"holds no variant (a Python file that defines `{project.problem.entry.name}`)"
        raise _one_error("no variant can run here", broken + blocked or [UserError(nothing, registry.folder)])
    # That a CUDA variant cannot run on the CPU is no news. That a compiler is missing is.
    mendable = [
        UserError(reason, variant.path)
        for variant, reason in reasons.items()
        if reason and not is_retired(variant) and variant.requirements.fits(device.kind, device.arch)
    ]
    for error in (broken + mendable)[:_REASONS_SHOWN]:
        warn(f"skipping {error}")
    return [variant for variant, reason in reasons.items() if not reason]


def cannot_run(variant: Variant, device: Device, reason: str) -> UserError:
    if device.kind == "cpu" and not variant.requirements.fits(device.kind, device.arch):
        reason += f". `harness check {shlex.quote(variant.label)} --gpu G` checks it without the card"
    return UserError(reason, variant.path)


def baseline_of(registry: Registry, warn: Callable[[str], None]) -> Variant | None:
    """The variant that speed-ups are quoted against. A search is worth running without it."""
    if (wanted := registry.problem.baseline) is None:
        return None
    try:
        return registry.find(wanted)
    except UserError as error:
        warn(f"no speed-ups, for want of the baseline in harness.yml: {error}")
        return None


def serving(
    variants: Sequence[Variant], shapes: Sequence[Shape], warn: Callable[[str], None]
) -> dict[str, list[Variant]]:
    """By shape name. A shape that no variant serves is left out, and it is an error if all are."""
    plan, errors = {}, []
    for shape in shapes:
        refusals = {variant: refusal(variant, shape) for variant in variants}
        if able := [variant for variant, error in refusals.items() if error is None]:
            plan[shape.name] = able
        else:
            errors.append(_one_error(f"no variant serves {shape}", list(filter(None, refusals.values()))))
    if not plan:
        raise errors[0]
    for error in errors:
        warn(f"skipping {error}")
    return plan


def refusal(variant: Variant, shape: Shape) -> UserError | None:
    """Names the first constraint that, with those above it, leaves no configuration."""
    space, constraints = variant.space(shape), variant.constraints_for(shape)
    if space.default_or_any() is not None:
        return None
    for count, constraint in enumerate(constraints, 1):
        if (
            count == len(constraints)
            or replace(space, rules=space.rules[:count]).sample(random.Random(0)) is None
        ):
            cause = f"the constraint `{constraint.text}` leaves no configuration for {shape}"
            return UserError(f"{cause}; loosen it, or widen the knobs", constraint.path, constraint.line)
    return None


def breach(variant: Variant, case: Shape, config: Config) -> UserError | None:
    """The first constraint that the configuration breaks on this case."""
    for constraint in variant.constraints_for(case):
        if not constraint.holds({**case.args, **config}):
            cause = f"these knobs break the constraint `{constraint.text}` on {case}"
            return UserError(cause, constraint.path, constraint.line)
    return None


def _one_error(summary: str, errors: Sequence[UserError]) -> UserError:
    if len(errors) == 1:
        return errors[0]
    return UserError("\n  ".join([f"{summary}:", *map(str, errors[:_REASONS_SHOWN])]))
