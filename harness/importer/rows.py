"""From what the judge or a table said to rows. The same input always gives the same ids."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harness.kernelbot.log import CaseResult, Spec, match_shape, spec_text
from harness.kernelbot.outcome import Outcome
from harness.kernelbot.queue import QueueEntry
from harness.kernelbot.report import FailedRun, Report
from harness.records import Arguments, Config, Problem, Shape, Status, canonical_json, digest
from harness.results.index import ResultsIndex
from harness.results.rows import WHOLE, Row, code_columns
from harness.source.text import Edit
from harness.variants.variant import Variant


class Finding(NamedTuple):
    """What became of one shape."""

    shape: Shape
    protocol: str
    status: Status
    latency_us: float | None
    message: str
    extra: Mapping[str, Any]
    evidence: str = ""  # a hash of the part of the report that it comes from

    @property
    def time_us(self) -> float | None:
        """Its latency, or its score."""
        return self.latency_us or self.extra.get("score_us")


@dataclass(frozen=True)
class Attribution:
    """The code that a finding is of. The upload queue stores these fields."""

    columns: Mapping[str, str]
    source: str = ""  # the hash of a stored text, which the edits turn into the code that ran
    edits: Sequence[Edit] = ()
    extra: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def to(cls, variant: Variant, shape: Shape, config: Config) -> "Attribution":
        columns = code_columns(variant.render(shape, config))
        return cls(columns, variant.source_hash, variant.edits(shape, config))


def row_of(
    index: ResultsIndex, finding: Finding, code: Attribution, extra: Mapping[str, Any], **columns: Any
) -> Row:
    source = {"source": code.source, "edits": code.edits} if code.source else {}
    return index.new_row(
        finding.shape,
        protocol=finding.protocol,
        status=finding.status,
        latency_us=finding.latency_us,
        message=finding.message,
        extra={**finding.extra, **source, **code.extra, **extra},
        **{"target": "kernelbot", **code.columns, **columns},
    )


def submission_rows(
    index: ResultsIndex,
    entry: QueueEntry,
    outcome: Outcome,
    attribute: Callable[[Finding], Attribution | None],
    id_scope: Sequence[str],
    **columns: Any,
) -> list[Row]:
    """One for the whole, and one for each shape timed or failed. By default they are of the upload."""
    report, upload = outcome.report, index.store.keep_source(entry.upload.source)
    as_sent = Attribution({"variant": entry.note["name"], "candidate": upload}, upload)
    extra = {"upload": upload} | ({"ranked": report.ranked} if entry.upload.mode == "leaderboard" else {})
    columns.update(stage="judge", device=entry.upload.gpu)
    columns.update(environment=report.environment, submission_id=outcome.submission_id)
    of_shapes = [finding for finding in findings_of(report, index.problem)[0] if finding.shape is not WHOLE]
    rows = {}
    for finding in (_of_whole(entry, outcome), *of_shapes):
        key = digest(canonical_json([*id_scope, finding.protocol, finding.shape.key, finding.status]))
        # The times of a job that ended without a result must make no best.
        is_void = finding.status == "ok" and outcome.verdict == "no_result"
        code = as_sent if is_void else attribute(finding) or as_sent
        rows[key] = row_of(index, finding, code, extra, id=key, **columns)
    return list(rows.values())


def findings_of(report: Report, problem: Problem) -> tuple[list[Finding], list[str]]:
    """And the cases that match none of the problem's, as text."""
    findings, strangers, tests = [], [], []
    for mode, cases in report.cases.items():
        evidence = hash_of(sorted(map(_figures, cases.values())))
        for spec, case in cases.items():
            if mode == "test" and (test := _test_case(spec, problem)):
                tests.append((test, case))
            elif mode == "test" or not (shape := match_shape(spec, problem.shapes)):
                strangers.append(spec_text(spec))
            elif case.status != "runtime_error" or not report.failure:  # which says more
                result = case.status, case.mean_us, case.message, case.statistics
                findings.append(Finding(shape, f"judge/{mode}", *result, evidence))
    if strangers and not (findings or tests):
        return [], strangers
    failure, extra = report.failure, {}
    if failed := next(((test, case) for test, case in tests if case.status != "ok"), None):
        failure, extra = _with_test(failure, failed[1]), {"failed_case": failed[0]}
    if failure:
        findings += _of_failure(failure, extra, findings, problem)
    if report.score_us:
        score = {"score_us": round(report.score_us, 9), "ranked": report.ranked}
        findings.append(
            Finding(WHOLE, "judge/leaderboard", "ok", None, "", score, hash_of(score["score_us"]))
        )
    return findings, strangers


def left_out(strangers: list[str], problem: Problem) -> list[str]:
    return [f"left out `{spec}`, which is no shape of {problem.name}" for spec in strangers[:10]]


def _of_whole(entry: QueueEntry, outcome: Outcome) -> Finding:
    upload, report = entry.upload, outcome.report
    extra: dict[str, Any] = {"leaderboard": upload.board, "mode": upload.mode, "verdict": outcome.verdict}
    if report.score_us:
        extra["score_us"] = round(report.score_us, 9)
    status: Status = "ok" if outcome.passed else report.failure.status if report.failure else "runtime_error"
    if any(case.status == "wrong" for cases in report.cases.values() for case in cases.values()):
        status = "wrong"
    protocol = "judge/leaderboard" if upload.mode == "leaderboard" else "judge/benchmark"
    return Finding(WHOLE, protocol, status, None, outcome.message, extra)


def _of_failure(
    failure: FailedRun, extra: Mapping[str, Any], findings: list[Finding], problem: Problem
) -> list[Finding]:
    """It counts against each shape that it left without a result, and a secret one against all."""
    protocol = "judge/leaderboard" if failure.mode in ("leaderboard", "secret") else "judge/benchmark"
    own = [finding for finding in findings if finding.protocol == protocol and failure.mode != "secret"]
    if any(finding.status == failure.status for finding in own):
        return []  # a shape's row already says which one failed
    done = {finding.shape.key for finding in own}
    shapes = {shape.key: shape for shape in problem.shapes if shape.key not in done}.values()
    context = sorted({finding.evidence for finding in findings})
    evidence = hash_of((failure.status, "".join(failure.message.split()), extra, context))
    return [
        Finding(shape, protocol, failure.status, None, failure.message, extra, evidence) for shape in shapes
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


def hash_of(value: object) -> str:
    return digest(json.dumps(value, sort_keys=True, default=str))
