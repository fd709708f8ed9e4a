"""What tuning through the judge would do, worked out and checked before any quota is spent."""

import contextlib
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from harness.assemble.destination import Destination, by_promise
from harness.assemble.dispatch import Dispatch
from harness.assemble.routing import universal
from harness.assemble.signatures import find_dispatch
from harness.errors import UserError
from harness.kernelbot.board import listed_board
from harness.kernelbot.client import Client
from harness.kernelbot.faults import JudgeError
from harness.kernelbot.log import match_shape, spec_of
from harness.kernelbot.replies import mapping, text_of
from harness.kernelbot.rules import board_diagnostics
from harness.problems.folder import select_shapes
from harness.project import Project
from harness.records import Candidate, Problem, Shape
from harness.remote.admission import admit_candidate
from harness.remote.batching import Admission, ShapeSearch
from harness.results.result import Result
from harness.search.budget import DEFAULT_SUBMISSIONS
from harness.search.sampler.knob_model import JUDGE_NOISE
from harness.search.sampler.study import Study
from harness.search.selection import runnable, serving
from harness.search.tuning import Search
from harness.submit.submission import choose_judge_device
from harness.submit.without_card import ASKS_FOR_THE_CARD, applies, unreached_without_card
from harness.targets.recorder import Observer
from harness.variants.space import Space
from harness.variants.variant import Variant

UNTESTED = "The judge runs no tests in benchmark mode, so run `harness submit` to test the file."


@dataclass(frozen=True)
class Remote:
    gpu: str | None = None
    most_submissions: int | None = None
    force: bool = False  # send trials that a local check objects to
    yes: bool = False  # spend quota without asking
    seconds: float = math.inf  # for all the uploads, with the waits


@dataclass(frozen=True)
class Plan:
    leaderboard: str
    destination: Destination
    dispatch: Dispatch
    cases: Sequence[Shape]  # that a benchmark submission runs, in order
    searches: Sequence[ShapeSearch]  # one for each of them that can be told from the others
    chosen: Sequence[str]  # keys of the shapes that were asked for
    fallback: Result | None  # fills a slot until something there has passed
    most_submissions: int
    force: bool


def plan_uploads(
    project: Project, client: Client, search: Search, remote: Remote, warn: Callable[[str], None]
) -> Plan:
    device = choose_judge_device(project, remote.gpu)
    problem, index, gpu = project.problem, project.index, device.name
    destination, asked = Destination(device, (gpu,), gpu), select_shapes(problem, search.shapes)
    skip_reason = partial((replace(destination, gpu="") if remote.force else destination).skip_reason, index)
    named = runnable(project, search.variants, device, skip_reason, warn)
    cases = cases_run(problem, client, gpu)
    if not (asked := [shape for shape in asked if shape in cases]):
        raise UserError(f"{problem.leaderboard} runs only {', '.join(map(str, cases))}; tune that instead")
    if search.shapes is None and len(cases) < len(problem.shapes):
        warn(f"Tuning only {', '.join(map(str, cases))}, since the board ranks no other shape.")
    preferred = serving(named, asked, warn)
    everyone = [
        variant
        for variant in project.registry.current()
        if not index.retirements.covers(variant) and not skip_reason(variant)
    ]
    dispatch, searches, told = find_dispatch(project), [], set[str]()
    watched: dict[str, dict[str, set[str]]] = {}
    uncompiled: set[str] = set()

    def admit(candidate: Candidate, shape: Shape) -> Admission:
        variant = project.variant(candidate.label)
        if not all(variant.serves(twin, candidate.config) for twin in dispatch.alike(shape, cases)):
            return Admission("reject")
        admission = Admission("admit") if remote.force else admit_candidate(project, device, candidate, shape)
        if admission.reason and admission.reason not in told:
            told.add(admission.reason)
            whom = (
                variant.name
                if admission.action == "ban"
                else f"a candidate of {variant.name} on {shape.name}"
            )
            verb = {"admit": "warning: admitting", "defer": "deferring"}.get(admission.action, "skipping")
            warn(f"{verb} {whom}: {admission.reason}")
        return admission

    def unreached(shape: Shape, variant: Variant) -> set[str]:
        if variant.label not in watched:
            watched[variant.label] = {}
            # It takes seconds for each variant, and the question has not been asked yet.
            is_worth_it = search.variants or re.search(ASKS_FOR_THE_CARD, variant.source)
            if is_worth_it and variant.knobs and applies(gpu, variant.source):
                with contextlib.suppress(UserError):  # no torch, or a reference that needs the card
                    watched[variant.label] = unreached_without_card(project, variant, cases, gpu)
        return watched[variant.label].get(shape.name, set())

    def shape_search(shape: Shape) -> ShapeSearch:
        # The evaluator runs every shape, so one that nobody asked for needs a variant all the same.
        variants = preferred.get(shape.name) or serving(everyone, [shape], warn)[shape.name]

        def study(space: Space) -> Study:
            return Study(space, search.sampler, search.seed, JUDGE_NOISE)

        ordered = by_promise(index, variants, shape)
        return ShapeSearch(index, gpu, shape, ordered, study, admit, partial(unreached, shape), uncompiled)

    for case in cases:
        if (twins := dispatch.alike(case, cases))[0] == case:
            searches.append(shape_search(next((twin for twin in twins if twin.name in preferred), case)))
            if len(twins) > 1:
                names = " and ".join(twin.name for twin in twins)
                tuned = searches[-1].shape.name
                warn(f"{names} cannot be told apart by their inputs, so they share the trials of {tuned}")
    chosen = [tuned.shape.key for tuned in searches if tuned.shape.name in preferred]
    limits = (remote.most_submissions, search.budget.trials, DEFAULT_SUBMISSIONS)
    most = next(limit for limit in limits if limit is not None)
    return Plan(
        problem.leaderboard,
        destination,
        dispatch,
        cases,
        searches,
        chosen,
        next(universal(index, destination), None),
        most,
        remote.force,
    )


def approve(plan: Plan, remote: Remote, observer: Observer) -> bool:
    """Shows the plan, and asks before any quota is spent."""
    uploads = benchmark_submissions(plan.most_submissions)
    where = f"to {plan.leaderboard} on {plan.destination.gpu}"
    what = f"up to {uploads} {where}, one at a time" if plan.most_submissions else f"no submission {where}"
    lines = [f"Plan: {what}."]
    for tuned in plan.searches:
        role = "tuning" if tuned.shape.key in plan.chosen else "tuned too, since the judge runs every shape"
        lines.append(f"  {tuned.shape}, {role}: {', '.join(variant.name for variant in tuned.variants)}")
        screening = tuned.screening()
        if measured := screening.resumed:
            lines[-1] += f"; {measured:,} trial{'s' * (measured != 1)} from earlier runs"
            lines[-1] += ", and the space is exhausted" if tuned.has_tried_everything() else ""
        lines += (f"    {line}" for line in screening.plans())
    observer.note("\n".join(lines))
    return remote.yes or not plan.most_submissions or observer.confirm(f"Spend up to {uploads}?")


def benchmark_submissions(count: int) -> str:
    return f"{count:,} submission{'s' * (count != 1)} in benchmark mode"


def cases_run(problem: Problem, client: Client, gpu: str) -> list[Shape]:
    """By the server's word, since a case that task.yml lacks would crash every upload."""
    if (listing := client.boards().get(problem.leaderboard)) is None:
        raise UserError(f"KernelBot has no leaderboard {problem.leaderboard!r}; name one in harness.yml")
    for diagnostic in board_diagnostics(listed_board(listing), gpu, dry_run=False):
        raise (JudgeError if diagnostic.rule == "deadline" else UserError)(diagnostic.message)
    task, cases = mapping(listing.get("task")), []
    listed = task.get("benchmarks")
    for args in (
        map(mapping, listed) if isinstance(listed, list) else (shape.args for shape in problem.shapes)
    ):
        if (shape := match_shape(spec_of(args), problem.shapes)) is None:
            raise UserError(
                f"{problem.leaderboard} runs a case that task.yml lacks, {dict(args)}; add it to `benchmarks`"
            )
        cases.append(shape)
    only_last = (text_of(task, "ranking_by").lower() or problem.ranking_by) == "last"
    return cases[-1:] if only_last else list({shape.key: shape for shape in cases}.values())
