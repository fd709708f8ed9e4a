"""Whom `compare` and `try` enter in a race on the judge."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from harness.kernelbot.faults import JudgeError
from harness.project import Project
from harness.remote.series import UNTESTED, Remote, Series, open_series
from harness.remote.turns import Turns
from harness.results.comparison import Comparison
from harness.search.compare import Comparer, CompareResult, Pair
from harness.search.selection import runnable, shapes_to_tune
from harness.search.stopping import StoppingRule
from harness.search.trying import Attempt, Request, ShapeAttempt
from harness.targets.recorder import Observer


def compare_remotely(
    comparer: Comparer, rule: StoppingRule, remote: Remote, observer: Observer
) -> CompareResult:
    interrupted, error = False, None
    with open_series(comparer.project, "compare", remote, observer) as series:
        shapes, histories = series.among_cases(comparer.shapes), series.destination.histories
        pairs = [comparer.line_up(shape, series.gpu, may_retry=True, histories=histories) for shape in shapes]
        turns = Turns(series, [pair for pair in pairs if pair.needs_figures], rule)
        try:
            if turns.pairs:
                turns.prepare()
                try:
                    turns.run()
                except JudgeError as failure:
                    error = str(failure)
        except KeyboardInterrupt:
            interrupted = True
    pairs = [turns.pairs.get(pair.shape.name, pair) for pair in pairs]
    result = comparer.result(series.gpu, pairs)
    return replace(result, interrupted=interrupted, submissions=series.submissions, error=error)


def try_remotely(
    project: Project, request: Request, remote: Remote, observer: Observer, may_keep: Callable[[], bool]
) -> Attempt:
    """Uploads are too few to screen, so the edit races at the configuration that it starts from."""
    with open_series(project, "try", remote, observer) as series:
        shapes = series.among_cases(shapes_to_tune(project.problem, request.shapes, observer.note))
        # Only whether it is for that card. The checks before an upload say the rest, and can be forced.
        skip_reason = partial(replace(series.destination, gpu="").skip_reason, project.index)
        [variant] = runnable(project, [request.variant], series.device, skip_reason, observer.note)
        attempt = Attempt.line_up(project.index, variant, shapes, series.gpu, skip_reason)
        racing = [] if attempt.failure else [it for it in attempt.served if not it.settle_if_identical()]
        if racing and may_keep():
            _race_edit(series, racing, request)
        else:
            for tried in racing:
                tried.is_held_back = True
    if project.problem.tests and series.submissions:
        observer.note(UNTESTED)
    return attempt


def _race_edit(series: Series, racing: list[ShapeAttempt], request: Request) -> None:
    pairs = [Pair(tried.shape, tried.rival or tried.edit, tried.edit) for tried in racing]
    turns = Turns(series, pairs, request.stopping, {"note": request.note} if request.note else {})
    turns.prepare()
    try:
        turns.run()
    except JudgeError:
        for tried in racing:
            failure = turns.pairs[tried.shape.name].failure
            tried.failure = failure if failure and failure.code == tried.code else None
        if not any(tried.failure for tried in racing):
            raise  # which is no verdict on the edit. If the best failed, the next try races the next best
    for tried in racing:
        evidence = turns.pairs[tried.shape.name].evidence
        tried.evidence = evidence if tried.rival else Comparison(evidence.protocol, None, evidence.b_us)
        if tried.shape.name in turns.hidden:
            series.observer.note(f"{tried.shape.name} needs {evidence.missing}")
