"""Reports from the judge's JSON: a polled submission or popcorn's receipt, and a runner's raw results."""

import contextlib
import itertools
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from types import MappingProxyType
from typing import Any, NamedTuple

from harness.kernelbot.log import MAX_MESSAGE, case_results, number
from harness.kernelbot.report import MODES, FailedRun, Mode, Report
from harness.records import Status

Json = Mapping[str, Any]
_EXIT_STATUS: dict[str, Status] = {"0": "wrong", "112": "wrong", "114": "timeout"}


class Run(NamedTuple):
    """One evaluation of a submission, whether it was polled or came in a runner's raw results."""

    mode: str  # `test`, `benchmark`, `leaderboard`, or `profile.N`
    is_secret: bool
    passed: bool | None
    log: Json | None  # None if the server withholds it
    start: str
    end: str
    gpu: str = ""  # this and the score come only by polling, and the rest only in raw results
    score_us: float | None = None
    process: Json = MappingProxyType({})  # its exit code, stdout and stderr
    compilation: Json = MappingProxyType({})
    profile: Json = MappingProxyType({})

    def failure(self, mode: Mode) -> FailedRun | None:
        if self.compilation.get("success") is False and self.compilation.get("nvcc_found") is not False:
            return FailedRun(mode, "compile_error", stderr_of(self.compilation))
        if self.passed is not False:
            return None
        # A receipt does not tell a wrong answer from a crash, and only the first bans code for good.
        status = _EXIT_STATUS.get(str(self.process.get("exit_code")), "runtime_error")
        if status == "wrong" and (self.log or {}).get("check") != "fail":
            status = "runtime_error"
        message = stderr_of(self.process) or f"the {'secret ' * self.is_secret}{mode} run failed"
        return FailedRun("secret" if self.is_secret else mode, status, message)


def polled_runs(receipt: Json) -> list[Run]:
    return [
        Run(
            text_of(run, "mode").lower(),
            run.get("secret") is True,
            _flag(run.get("passed")),
            None if run.get("result") is None else mapping(run["result"]),
            text_of(run, "start_time"),
            text_of(run, "end_time"),
            gpu=text_of(run, "runner", "gpu_type"),
            score_us=microseconds(run.get("score")),
        )
        for run in mappings(receipt.get("runs"))
    ]


def raw_runs(result: Json, is_secret: bool = False) -> list[Run]:
    runs = []
    for mode, value in mapping(result.get("runs")).items():
        evaluation = mapping(value)
        process, compilation, profile = (
            mapping(evaluation.get(key)) for key in ("run", "compilation", "profile")
        )
        times = text_of(evaluation, "start"), text_of(evaluation, "end")
        outcome = _flag(process.get("passed")), mapping(process.get("result"))
        runs.append(Run(mode, is_secret, *outcome, *times, "", None, process, compilation, profile))
    return runs


def _flag(value: object) -> bool | None:
    return value if isinstance(value, bool) else None


def is_receipt(value: Json) -> bool:
    runs = value.get("runs")
    return isinstance(runs, list) and (
        any(isinstance(run, dict) and {"mode", "passed"} <= run.keys() for run in runs)
        or (not runs and "done" in value)
    )


def is_raw_result(value: object) -> bool:
    runs = mapping(mapping(value).get("runs"))
    return any("run" in mapping(runs.get(mode)) for mode in MODES)


def is_log(value: Json) -> bool:
    return "benchmark.0.spec" in value or "test.0.spec" in value


def read_receipt(receipt: Json, report: Report) -> Report:
    """Adds to the report, which may hold the rows that were printed above the receipt."""
    report.guessed_modes.discard("benchmark")  # polling gives no other rows
    if "leaderboard" in report.guessed_modes:
        report.cases["benchmark"] = report.cases.pop("leaderboard")
        report.guessed_modes.clear()
    report.submission_id = identifier(receipt.get("submission_id", receipt.get("id")))
    report.leaderboard = text_of(receipt, "leaderboard", "leaderboard_name") or report.leaderboard
    report.file_name = text_of(receipt, "file_name") or report.file_name
    runs = {(run.is_secret, run.mode): run for run in polled_runs(receipt)}
    _read_runs(runs.values(), report)
    public, hidden = (runs.get((secret, "leaderboard")) for secret in (False, True))
    if public:
        report.score_us = public.score_us if public.passed else None
    report.ranked = bool(report.score_us and hidden and hidden.passed) and not report.failure
    return report


def read_raw_results(results: Sequence[Json], line: int) -> list[Report]:
    """A ranked submission gives a public result and a secret one, of which only a failure counts."""
    reports = [_raw_result(result, line) for result in results]
    modes = [result["runs"].keys() for result in results]
    if len(results) != 2 or not any("leaderboard" in ran or {"test", "benchmark"} <= ran for ran in modes):
        return reports
    public, secret = reports
    if secret.failure and not public.failure:
        public.failure = FailedRun("secret", secret.failure.status, "the secret run failed")
    return [public]


def read_log(log: Json, mode: Mode, report: Report) -> None:
    if cases := case_results(log, "test" if mode == "test" else "benchmark"):
        report.cases[mode] = {case.spec: case for case in cases}


def text_of(value: Json, *keys: str) -> str:
    """The first of these fields that holds text."""
    return next((text.strip()[:300] for key in keys if isinstance(text := value.get(key), str)), "")


def identifier(value: object) -> int | None:
    figure = number(value)
    return int(figure) if figure and figure.is_integer() and figure < 2**53 else None


def microseconds(score: object) -> float | None:
    """A score is in seconds: a string under /user/, a number in a ranking, and null where there is none."""
    seconds = number(score)
    return seconds * 1e6 if seconds else None


def parse_time(text: str) -> datetime | None:
    """Only ISO 8601, since 01/02/2026 is ambiguous. The judge's clocks are in UTC even if unmarked."""
    with contextlib.suppress(ValueError):
        if 2000 < (time := datetime.fromisoformat(text)).year < 2200:
            return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    return None


def read_time(text: str, report: Report) -> None:
    if text and not report.time:
        report.time = parse_time(text)
        report.unread_time = "" if report.time else text


def _raw_result(result: Json, line: int) -> Report:
    system = mapping(result.get("system"))
    keys = ("gpu", "cpu", "runtime", "platform", "torch")
    report = Report(line, environment={key: text for key in keys if (text := text_of(system, key))})
    _read_runs(raw_runs(result), report)
    return report


def _read_runs(runs: Collection[Run], report: Report) -> None:
    """In the order in which the judge makes them, since the first failure is the one that counts."""
    for is_secret, mode, run in itertools.product((False, True), MODES, runs):
        if (run.is_secret, run.mode) == (is_secret, mode):
            report.gpu = run.gpu or report.gpu
            read_time(run.start, report)
            read_log({} if is_secret else run.log or {}, mode, report)
            report.failure = report.failure or run.failure(mode)


def stderr_of(process: Json) -> str:
    return str(process.get("stderr") or "").strip()[-MAX_MESSAGE:]


def mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def mappings(value: object) -> list[Json]:
    return list(map(mapping, value)) if isinstance(value, list) else []
