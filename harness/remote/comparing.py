"""Whom `compare` and `try` enter in a race on the judge."""

from collections.abc import Callable

from harness.kernelbot.faults import JudgeError
from harness.project import Project
from harness.remote.plan import Remote
from harness.remote.turns import UploadFailed, open_turns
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
    with open_turns(comparer.project, "compare", remote, observer) as turns:
        shapes, histories = turns.among_cases(comparer.shapes), turns.destination.histories
        pairs = [comparer.line_up(shape, turns.gpu, may_retry=True, histories=histories) for shape in shapes]
        try:
            if racing := [pair for pair in pairs if pair.needs_figures]:
                turns.prepare(racing, rule)
                try:
                    turns.run()
                except JudgeError as failure:
                    error = str(failure)
        except KeyboardInterrupt:
            interrupted = True
    pairs = [turns.pairs.get(pair.shape.name, pair) for pair in pairs]
    return comparer.result(
        turns.gpu, pairs, interrupted=interrupted, submissions=turns.submissions, error=error
    )


def try_remotely(
    project: Project, request: Request, remote: Remote, observer: Observer, may_keep: Callable[[], bool]
) -> Attempt:
    """Uploads are too few to screen, so the edit races at the configuration that it starts from."""
    with open_turns(project, "try", remote, observer) as turns:
        shapes = turns.among_cases(shapes_to_tune(project.problem, request.shapes, observer.note))
        skip_reason = turns.skip_reason
        [variant] = runnable(project, [request.variant], turns.destination.device, skip_reason, observer.note)
        attempt = Attempt.line_up(project.index, variant, shapes, turns.gpu, skip_reason)
        racing = [
            shape for shape in attempt.served if not attempt.failure and not shape.settle_if_identical()
        ]
        if racing and not may_keep():
            for shape in racing:
                shape.is_held_back = True
        elif racing:
            pairs = [Pair(shape.shape, shape.rival or shape.edit, shape.edit) for shape in racing]
            turns.prepare(pairs, request.stopping, {"note": request.note} if request.note else {})
            try:
                turns.run()
            except UploadFailed as failed:
                _blame(racing, failed)
            for shape in racing:
                evidence = turns.pairs[shape.shape.name].evidence
                shape.evidence = (
                    evidence if shape.rival else Comparison(evidence.protocol, None, evidence.b_us)
                )
            if project.problem.tests and turns.submissions:
                observer.note(
                    "The judge runs no tests in benchmark mode, so run `harness submit` to test it."
                )
    return attempt.concluded(project.index)


def _blame(racing: list[ShapeAttempt], failed: UploadFailed) -> None:
    """A failure of the best's upload is no verdict on the edit. The next try races the next best."""
    for shape in racing:
        own = (row for row in failed.failures if (row.shape, row.code) == (shape.shape.name, shape.code))
        shape.failure = next(own, None)
    if not any(shape.failure for shape in racing):
        raise failed
