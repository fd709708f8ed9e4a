"""The search loop. On each shape it screens many configurations, and then confirms the few best.

Screening is Optuna's ask and tell: propose a configuration, have the target build, verify and time it, store
the row, and tell the study, which learns what is fast, what fails and what changes nothing. Several trials
are in flight at once. Confirming races the leaders.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice

from harness.project import Project
from harness.records import Job, Limits
from harness.results.ranking import best, of_versions, ranking
from harness.results.result import Result, mean_latency
from harness.results.retry import is_settled
from harness.results.verdict import MARGIN
from harness.search.ahead import Ahead, work_ahead
from harness.search.budget import Budget, Deadline
from harness.search.confirming import Confirmer
from harness.search.finalists import Finalists
from harness.search.floors import measure_floors
from harness.search.lookalikes import Alike, try_on_lookalikes
from harness.search.sampler.study import Study
from harness.search.screening import Screening
from harness.search.selection import baseline_of, runnable, serving, shapes_to_tune
from harness.search.tuning import LEADERS_SHOWN, Search, ShapeProgress, TuneResult, tune_result
from harness.targets.held import HeldTarget
from harness.targets.recorder import Observer, Recorder
from harness.targets.target import CardLost, OnDemand, TargetLost
from harness.variants.variant import Variant


def tune(
    project: Project, search: Search, held: HeldTarget, observer: Observer, alike: Alike = lambda *_: ()
) -> TuneResult:
    starting = Budget().start()
    searched, interrupted, error = list[ShapeProgress](), False, None
    shapes = shapes_to_tune(project.problem, search.shapes, observer.note)
    with held.use(project) as target:
        device = target.device
        variants = runnable(
            project, search.variants, device, lambda variant: variant.skip_reason(device), observer.note
        )
        plan = serving(variants, shapes, observer.note)
        if not project.problem.leaderboard and search.budget == Budget():  # the last percent wins nothing
            budget = Budget.until_it_stalls(sum(len(variant.knobs) for variant in variants))
            leaders = 2 if device.kind == "cpu" else 1  # a GPU screens to within that percent
            search = replace(search, budget=budget, final=replace(search.final, leaders=leaders))
        for name, changed in project.index.changed_dependencies(variant.name for variant in variants).items():
            observer.note(f"{name}: its earlier results do not count, since {', '.join(changed[:3])} changed")
        baseline = baseline_of(project.registry, observer.note)
        recorder = Recorder(target, project.index, observer)
        run = project.index.store.run
        try:
            # Counting imports much of torch, and so it goes on beside the first builds.
            served = [shape for shape in shapes if shape.name in plan]
            floors = ThreadPoolExecutor(1).submit(measure_floors, project, target, served, observer.note)
            for shape in shapes:
                chosen = plan.get(shape.name, [])
                searched.append(result := ShapeProgress(shape, [variant.name for variant in chosen]))
                if chosen:
                    clock = search.budget.start(starting.elapsed_s if shape is served[0] else 0)
                    _screen(recorder, result, chosen, search, held.options.limits, clock)
                    floors.result()
                    _confirm(project, recorder, result, chosen, baseline, search, clock)
            try_on_lookalikes(project, recorder, searched, alike)
        except KeyboardInterrupt:
            interrupted = True
        except TargetLost as loss:
            error = f"{loss}; every finished trial is saved, and the same command resumes"
    for result in searched:
        is_chosen = of_versions(plan.get(result.shape.name, []))
        screened = ranking(project.index, device.name, result.shape, "screen", result.variants, is_chosen)
        result.screened = list(islice(screened, LEADERS_SHOWN))
    found = tune_result(project, run, target.name, device.name, searched)
    if Ahead.is_under_way(target):  # nothing needs it now, and the caller may go on to time other things
        held.close()
    return replace(found, interrupted=interrupted, error=error)


def _screen(
    recorder: Recorder,
    result: ShapeProgress,
    chosen: list[Variant],
    search: Search,
    limits: Limits,
    clock: Deadline,
) -> None:
    shape, device = result.shape, recorder.target.device
    screening = Screening(
        recorder.index,
        device.name,
        shape,
        chosen,
        lambda space: Study(space, search.sampler, search.seed),
        lambda row: is_settled(row, device, limits),
        watches=True,
    )
    result.resumed = screening.resumed

    started, first_s, ahead = 0, 0.0, dict[str, list[Ahead]]()
    best_us, gained_at = math.inf, 0

    def next_job() -> Job | None:
        nonlocal started
        confirming_s = max((work.seconds for works in ahead.values() for work in works), default=0)
        if not clock.allows_trial(started, len(result.trials), confirming_s, first_s):
            return None
        if best_us < math.inf and started - gained_at >= search.budget.patience:
            job = screening.propose_beside_the_leader()
        else:
            job = screening.propose()
            result.exhausted = job is None and not (screening.gave_up or screening.awaits_a_plan)
        if job is None:
            return None
        started += 1
        return replace(job, due_s=clock.screening_s(confirming_s) - clock.elapsed_s)

    recorder.observer.begin("screening", shape)
    for job, row in recorder.run(OnDemand(next_job)):
        result.trials.append(row)
        result.screening_s = clock.elapsed_s
        first_s = clock.elapsed_s if screening.awaits_a_plan else first_s
        screening.tell(job, row)
        if row.latency_us and row.latency_us < best_us * (1 - MARGIN):
            best_us, gained_at = row.latency_us, len(result.trials)
        label, leads = job.candidate.label, (row.latency_us or math.inf) < (job.leader_us or math.inf)
        if leads and label not in ahead and search.budget.trials is None:
            variant = next(variant for variant in chosen if variant.label == label)
            if works := work_ahead(recorder.target, variant, job, row):
                ahead[label] = works
        for line in screening.plans():
            recorder.observer.note(line)
    if short := sum(row.lacked_memory for row in result.trials):
        result.exhausted = False
        recorder.observer.note(f"{short} ran out of memory even alone, and the next run tries them again")
    result.held = screening.held
    for line in (*screening.plans(), *screening.findings()):
        recorder.observer.note(line)


def _confirm(
    project: Project,
    recorder: Recorder,
    result: ShapeProgress,
    chosen: list[Variant],
    baseline: Variant | None,
    search: Search,
    clock: Deadline,
) -> None:
    """The shape's best and the baseline are measured alongside, even if they were not chosen."""
    index, shape, device = recorder.index, result.shape, recorder.target.device
    default = baseline.complete(shape, {}) if baseline else {}
    others = [best(index, device.name, shape)]
    if baseline and baseline.serves(shape, default):
        others.append(Result(baseline, default))
    rivals = [
        entry
        for entry in others
        if entry and entry.evidence != "screened" and not entry.variant.skip_reason(device)
    ]
    recorder.observer.begin("confirming", shape)
    job_s = result.screening_s / max(len(result.trials), 1)
    while True:
        try:
            confirmer = Confirmer(project, recorder, shape, result.variants)
            finalists = Finalists(confirmer, chosen, search.final, clock, job_s, result.held)
            standings = finalists.race(rivals, search.stopping)
            break
        except CardLost as loss:
            index.store.start_run()  # a run's confirmations are averaged, so it must have only one card
            recorder.observer.note(f"{loss}; they start again on another, as run {index.store.run}")
    if clock.left_with_overtime_s < 0:
        took = f"{shape.name} took {clock.elapsed_s:.0f} s, though it had {clock.seconds:.0f} s of --time"
        recorder.observer.note(
            f"{took}: trials under way finish, and a best needs three rounds of confirming"
        )
    result.confirmed = sorted(standings.order, key=lambda entrant: mean_latency(entrant.rows))
    result.cut_short = standings.cut_short
    if any(map(of_versions(chosen), standings.order)):
        result.best = next((entrant for entrant in standings.order if not entrant.is_guest), None)
    files = [entry for entry in chosen if result.best and entry.name == result.best.variant.name]
    result.as_written = next(
        (entry for entry in filter(of_versions(files), result.confirmed) if entry.is_as_written), None
    )
    result.baseline = next(
        (entry for entry in result.confirmed if entry.variant is baseline and entry.config == default), None
    )
