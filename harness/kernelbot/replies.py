"""Reports from the judge's JSON: a polled submission or popcorn's receipt, and a runner's raw results."""

import contextlib
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from harness.kernelbot.log import MAX_MESSAGE, case_results, number
from harness.kernelbot.report import MODES, Failure, Mode, Report
from harness.records import Status

Json = Mapping[str, Any]
_EXIT_STATUS: dict[str, Status] = {"0": "wrong", "112": "wrong", "114": "timeout"}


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
    runs = {
        (run.get("secret") is True, text_of(run, "mode").lower()): run
        for run in map(mapping, receipt["runs"])
    }
    for secret in (False, True):
        for mode in MODES:
            if (run := runs.get((secret, mode))) is None:
                continue
            report.gpu = text_of(run, "runner") or report.gpu
            read_time(text_of(run, "start_time"), report)
            if not secret:
                read_log(mapping(run.get("result")), mode, report)
            if run.get("passed") is False and not report.failure:
                # A receipt does not tell a wrong answer from a crash, and only the first bans code for good.
                message = f"the {'secret ' * secret}{mode} run failed"
                report.failure = Failure("secret" if secret else mode, "runtime_error", message)
    public, hidden = (runs.get((secret, "leaderboard"), {}) for secret in (False, True))
    if public:
        report.score_us = microseconds(public.get("score")) if public.get("passed") is True else None
    report.ranked = bool(report.score_us) and hidden.get("passed") is True and not report.failure
    return report


def read_raw_results(results: Sequence[Json], line: int) -> list[Report]:
    """A ranked submission gives a public result and a secret one, of which only a failure counts."""
    reports = [_raw_result(result, line) for result in results]
    modes = [result["runs"].keys() for result in results]
    if len(results) != 2 or not any("leaderboard" in ran or {"test", "benchmark"} <= ran for ran in modes):
        return reports
    public, secret = reports
    if secret.failure and not public.failure:
        public.failure = Failure("secret", secret.failure.status, "the secret run failed")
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
    for mode in MODES:
        evaluation = mapping(result["runs"].get(mode))
        run, build = mapping(evaluation.get("run")), mapping(evaluation.get("compilation"))
        read_time(text_of(evaluation, "start"), report)
        read_log(mapping(run.get("result")), mode, report)
        if build.get("success") is False and build.get("nvcc_found") is not False:
            report.failure = report.failure or Failure(mode, "compile_error", _stderr(build))
        elif run.get("passed") is False:
            status = _EXIT_STATUS.get(str(run.get("exit_code")), "runtime_error")
            if status == "wrong" and mapping(run.get("result")).get("check") != "fail":
                status = "runtime_error"
            report.failure = report.failure or Failure(mode, status, _stderr(run) or f"the {mode} run failed")
    return report


def _stderr(run: Json) -> str:
    return str(run.get("stderr") or "").strip()[-MAX_MESSAGE:]


def mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}
