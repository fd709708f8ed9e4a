"""A report's rows. Their ids come from its figures, so the same report always gives the same ids."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from harness.kernelbot.client import Upload
from harness.kernelbot.log import CaseResult, Spec, match_shape, spec_text
from harness.kernelbot.outcome import Outcome
from harness.kernelbot.report import FailedRun, Report
from harness.records import Arguments, Problem, Shape, Status, digest
from harness.results.index import ResultsIndex
from harness.results.rows import Row, code_columns
from harness.variants.variant import Variant

WHOLE_SUBMISSION = Shape("", {})  # a score belongs to no shape


class ShapeOutcome(NamedTuple):
    shape: Shape
    protocol: str
    status: Status
    latency_us: float | None
    message: str
    extra: Mapping[str, Any]
    evidence: str  # a hash of the part of the report that it comes from

    def as_row(self, index: ResultsIndex, **columns: Any) -> Row:
        ending = {"status": self.status, "latency_us": self.latency_us, "message": self.message}
        return index.new_row(self.shape, target="kernelbot", protocol=self.protocol, **ending, **columns)


@dataclass(frozen=True)
class ReportOrigin:
    """What the importer has settled about a report."""

    log: str
    device: str
    time: datetime
    variant: Variant | None
    unlinked_name: str


def findings_of(report: Report, problem: Problem) -> tuple[list[ShapeOutcome], list[str]]:
    """And the cases that match none of the problem's, as text."""
    findings, strangers, tests = [], [], []
    for mode, cases in report.cases.items():
        evidence = _hash(sorted(map(_figures, cases.values())))
        for spec, case in cases.items():
            if mode == "test" and (test := _test_case(spec, problem)):
                tests.append((test, case))
            elif mode == "test" or not (shape := match_shape(spec, problem.shapes)):
                strangers.append(spec_text(spec))
            elif case.status != "runtime_error" or not report.failure:  # which says more
                result = case.status, case.mean_us, case.message, case.statistics
                findings.append(ShapeOutcome(shape, f"judge/{mode}", *result, evidence))
    if strangers and not (findings or tests):
        return [], strangers
    if failed := next(((test, case) for test, case in tests if case.status != "ok"), None):
        findings += _of_failure(
            _with_test(report.failure, failed[1]), {"failed_case": failed[0]}, findings, problem
        )
    elif report.failure:
        findings += _of_failure(report.failure, {}, findings, problem)
    if report.score_us:
        score = {"score_us": round(report.score_us, 9), "ranked": report.ranked}
        findings.append(
            ShapeOutcome(
                WHOLE_SUBMISSION, "judge/leaderboard", "ok", None, "", score, _hash(score["score_us"])
            )
        )
    return findings, strangers


def outcome_of_whole(upload: Upload, outcome: Outcome) -> ShapeOutcome:
    """The row that every accepted upload gets."""
    report = outcome.report
    extra: dict[str, Any] = {"leaderboard": upload.board, "mode": upload.mode, "verdict": outcome.verdict}
    if report.score_us:
        extra["score_us"] = round(report.score_us, 9)
    status: Status = "ok" if outcome.passed else report.failure.status if report.failure else "runtime_error"
    if any(case.status == "wrong" for cases in report.cases.values() for case in cases.values()):
        status = "wrong"
    protocol = "judge/leaderboard" if upload.mode == "leaderboard" else "judge/benchmark"
    return ShapeOutcome(WHOLE_SUBMISSION, protocol, status, None, outcome.message, extra, "")


def rows_of(
    index: ResultsIndex, report: Report, findings: list[ShapeOutcome], origin: ReportOrigin, salt: str = ""
) -> list[Row]:
    """An id covers one section of the report, so rows pasted from a log are known to be that log's."""
    scope = (index.problem.name, origin.device, report.submission_id, report.time, salt)
    ids = [_hash((scope, finding.evidence, finding.protocol, finding.shape.key)) for finding in findings]
    run, variant = f"imported-{_hash(sorted(ids))}", origin.variant
    rows = []
    for row_id, finding in zip(ids, findings, strict=True):
        columns = {"variant": origin.unlinked_name}
        extra = {**finding.extra, "log": origin.log, "line": report.line}
        if variant:
            columns = code_columns(variant.render(finding.shape, {}))
            extra |= {"source": variant.source_hash, "edits": []}
        row = finding.as_row(
            index,
            **columns,
            id=row_id,
            run=run,
            time=origin.time,
            device=origin.device,
            environment=report.environment,
            stage="imported",
            submission_id=report.submission_id,
            extra=extra,
        )
        rows.append(row)
    return rows


def _of_failure(
    failure: FailedRun, extra: Mapping[str, Any], findings: list[ShapeOutcome], problem: Problem
) -> list[ShapeOutcome]:
    """It counts against each shape that it left without a result, and a secret one against all."""
    protocol = "judge/leaderboard" if failure.mode in ("leaderboard", "secret") else "judge/benchmark"
    own = [one for one in findings if one.protocol == protocol and failure.mode != "secret"]
    if any(one.status == failure.status for one in own):
        return []  # a shape's row already says which one failed
    done = {one.shape.key for one in own}
    shapes = {shape.key: shape for shape in problem.shapes if shape.key not in done}
    context = sorted({one.evidence for one in findings})
    evidence = _hash((failure.status, "".join(failure.message.split()), extra, context))
    return [
        ShapeOutcome(shape, protocol, failure.status, None, failure.message, extra, evidence)
        for shape in shapes.values()
    ]


def _with_test(failure: FailedRun | None, test: CaseResult) -> FailedRun:
    """The test tells a wrong answer; of anything else, the run's own failure knows more."""
    status = failure.status if failure and test.status != "wrong" else test.status
    return FailedRun("test", status, "\n".join(filter(None, (test.message, failure and failure.message))))


def _test_case(spec: Spec, problem: Problem) -> Arguments | None:
    """The judge's tests may have changed since task.yml was saved, and a failed one counts all the same."""
    if test := match_shape(spec, problem.tests):
        return test.args
    if dict(spec).keys() != problem.shapes[0].args.keys():
        return None
    return {name: int(value) if value.isdecimal() and len(value) < 19 else value for name, value in spec}


def _figures(case: CaseResult) -> str:
    return repr(
        (case.spec, case.status, case.mean_us, case.err_us, case.best_us, case.worst_us, case.message.split())
    )


def _hash(value: object) -> str:
    return digest(json.dumps(value, sort_keys=True, default=str))
