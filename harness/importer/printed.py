"""Reports as the judge prints them, and as people paste them into notes and comments."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from harness.importer.shape_rows import read_extremes, read_mean
from harness.kernelbot.log import MAX_MESSAGE, CaseResult, Spec, number, parse_spec
from harness.kernelbot.report import FailedRun, Flaw, Mode, Report
from harness.records import Status

TITLE = re.compile(r"\*\*([\w-]{1,40}+)\s++on\s++[\w-]{1,40}+\s++(\(secret\)\s++)?[✅❌]")
_LONGEST_LINE = 500
_INVISIBLE = re.compile(r"\x1b\[[0-9;?]{0,20}[A-Za-z]|[\ufe0e\ufe0f\ufeff\u200b]")
_CLOSING_FENCE = re.compile(r'```(?: ?" ?,? ?"?)?$')
_SECTION = re.compile(r"(Benchmarks)|(Ranked Benchmark)|Test log|✅ Passed \d++/\d++ tests")
_PROGRAM_OUTPUT = re.compile(r"(?:Program|Compiler) std(?:(err)|out):")
_SYSTEM = re.compile(r"(GPU|CPU|Runtime|Platform|Torch): `([^`]*+)`?")
_FAILED_RUN = re.compile(r"❌ (Compilation|Running \w++|Testing|Benchmarking|Leaderboard run) failed")
_ENDING = re.compile(r"(?:exited with|ran successfully|timed out).* (?:seconds|code)")
_SCORE = re.compile(r"Geomean score \((public|secret)\) on (\S+): (\S++) s")
_FLAG = re.compile(r"--(gpu|leaderboard|mode)[ =]([\w.-]++)")
_FILE = re.compile(r"(?<![\w./\\-])[\w./\\-]+\.py\b")
_RANKED = re.compile(
    r"(?<!not )(?<!non-)\branked\b|\bleaderboard(?: (?:run|mode|benchmark|results?)\b|\W*+$)", re.IGNORECASE
)


class PrintedReader:
    """Takes a text line by line. Its results gather in `reports` and `flaws`."""

    def __init__(self) -> None:
        self.reports: list[Report] = []
        self.flaws: list[Flaw] = []
        self._labels: list[str] = []  # the free text since the last result
        self._heading = ""
        self._reset()

    def _reset(self) -> None:
        self._report: Report | None = None
        self._mode: Mode | None = None  # as a heading of the judge's gave it
        self._pasted_mode: Mode = "benchmark"
        self._titled = self._secret = self._quoted = self._in_section = self._mode_is_stated = False
        self._spec: Spec | None = None  # the line above, if it may open a shape row
        self._last: tuple[Mode, Spec] | None = None  # the case that the next line may add to
        self._output: list[str] | None = None  # inside what the kernel printed
        self._output_is_stderr = False

    @property
    def in_program_output(self) -> bool:
        return self._output is not None

    @property
    def program_output(self) -> list[str]:
        return self._output or []

    def feed(self, line_number: int, raw: str) -> None:
        title = TITLE.search(raw) if "**" in raw else None
        if title and self._output is not None and raw[: title.start()].endswith('\\"'):
            title = None
        if text := raw[: title.start()] if title else raw:
            self._line(line_number, " ".join(_INVISIBLE.sub("", text).split()))
        if title:
            self._title(line_number, title[1], bool(title[2]), text.rstrip().endswith('"'))

    def take_bare_rows(self) -> Report | None:
        """Ends the open report, and hands it over if it is just the rows that head a JSON receipt."""
        bare = self._report is not None and not self._titled and not self._labels
        report = self.reports.pop() if bare else None
        self._labels, self._heading = [], ""
        self._reset()
        return report

    def _title(self, line_number: int, gpu: str, secret: bool, quoted: bool) -> None:
        public = self._report if secret and self._titled else None
        self._reset()
        self._report = public or self._open(line_number)
        self._report.gpu = gpu
        self._titled, self._secret, self._quoted, self._labels = True, secret, quoted, []

    def _line(self, line_number: int, line: str) -> None:
        if self._output is not None:
            self._program_output(self._output, line)
            return
        fence = _CLOSING_FENCE.search(line[-12:])
        text = (line.removesuffix(fence[0]) if fence else line)[:_LONGEST_LINE].lstrip("/#>*-|` ").rstrip()
        if text and not line.startswith("```") and not self._result(line_number, text, line):
            self._spec, self._last = parse_spec(text.rstrip("`*")), None
            if not self._in_section and "!POPCORN" not in text:
                self._labels.append(text)
                if line.startswith("##"):
                    self._heading = text
        if fence and (text or self._last):
            self._in_section, self._last = False, None

    def _result(self, line_number: int, text: str, line: str) -> bool:
        """Whether the line is the judge's."""
        if "⏱" in text:
            return self._timing(line_number, text)
        if text.startswith("⚡"):
            self._extremes(text)
        elif section := _SECTION.fullmatch(text.removesuffix(":")):
            mode: Mode = "benchmark" if section[1] else "leaderboard" if section[2] else "test"
            if self._report and mode in self._report.cases:
                self._reset()
            self._current(line_number)
            self._mode, self._in_section, self._last = mode, self._titled, None
        elif output := _PROGRAM_OUTPUT.fullmatch(text):
            self._output, self._output_is_stderr = [], bool(output[1])
        elif score := _SCORE.match(text):
            report, seconds = self._current(line_number), number(score[3])
            if score[1] == "public" and report.score_us:
                self._reset()
                report = self._open(line_number)
            if score[1] == "public":
                report.gpu, report.score_us = score[2], seconds and seconds * 1e6
        else:
            return self._verdict(line_number, text) or self._remark(text, line)
        return True

    def _timing(self, line_number: int, text: str) -> bool:
        before, mark, after = text.partition("⏱")
        spec, self._spec = parse_spec(before.rstrip("|` ")) if before else self._spec, None
        if spec and (case := read_mean(spec, mark + after)):
            if not before and self._labels:
                self._labels.pop()  # the line above turned out to be no label
            self._add(line_number, case, timed=True)
            self._extremes(after)
        elif spec:
            self.flaws.append(
                Flaw(line_number, f"cannot read {text!r:.60} as a time, like `⏱ 10.2 ± 0.01 µs`")
            )
        elif not before and after.lstrip()[:1].isdigit():
            self.flaws.append(Flaw(line_number, "this time has no shape above it, like `m: 4; n: 2880`"))
        else:
            return False
        if not self._last or self._last[1] != spec:
            self._last = None
        return True

    def _extremes(self, text: str) -> None:
        if self._report and self._last and (extremes := read_extremes(text)):
            cases, spec = self._report.cases[self._last[0]], self._last[1]
            cases[spec] = replace(cases[spec], best_us=extremes[0], worst_us=extremes[1])

    def _verdict(self, line_number: int, text: str) -> bool:
        """`✅ spec` or `❌ spec` for a test, and `❌ spec failed testing:` for a benchmark."""
        written, timed, message = text[1:].partition(" failed testing:")
        # Notes tick off all sorts of things, such as `❌ v12: slower`.
        if text[0] not in "✅❌" or not (timed or self._titled or ";" in written):
            return False
        if spec := parse_spec(written):
            case = CaseResult(spec, "ok" if text[0] == "✅" else "wrong", message=message.strip())
            self._add(line_number, case, bool(timed))
        return spec is not None

    def _remark(self, text: str, line: str) -> bool:
        """A case's error, or a line about the whole run."""
        if not (report := self._report):
            return False
        if self._last:
            mode, spec = self._last
            case = report.cases[mode][spec]
            if line.lstrip("/# ").startswith(">") if mode == "test" else case.status != "ok":
                if not case.message and not (";" in text and parse_spec(text)):
                    report.cases[mode][spec] = replace(case, message=text.replace('\\"', '"'))
                    return True
                if mode == "test":
                    return True
        if not self._titled or self._in_section:
            return False
        if system := _SYSTEM.match(text):
            report.environment[system[1].lower()] = system[2]
        elif failed := _FAILED_RUN.match(text):
            report.failure = report.failure or _failure(failed[1], text[2:], self._secret)
        elif text in ("Running failed", "Compilation failed"):
            report.failure = report.failure or _failure(text.split()[0], text, self._secret)
        elif report.failure and _ENDING.match(text):
            status = "timeout" if text.startswith("timed out") else report.failure.status
            message = f"{report.failure.message}: {text.replace('**', '')}"[:MAX_MESSAGE]
            report.failure = report.failure._replace(status=status, message=message)
        else:  # the rest of the report's preamble is no label either
            return not any(report.cases.values()) and not report.failure and not line.startswith("#")
        self._labels = []
        return True

    def _program_output(self, lines: list[str], line: str) -> None:
        """A kernel may print anything, rows and fences too. In a quoted report, only a bare quote ends it."""
        fence = _CLOSING_FENCE.search(line[-12:])
        text = line.removesuffix(fence[0]) if fence else line
        if line:
            lines.append(text)
        if not fence or not ('"' in fence[0] or (not self._quoted and (text or len(lines) > 1))):
            if self._quoted and _PROGRAM_OUTPUT.fullmatch(line.lstrip("# ")):
                lines.pop()
                self._end_output(lines)
                self._output, self._output_is_stderr = [], "stderr" in line
            return
        self._end_output(lines)

    def _end_output(self, lines: list[str]) -> None:
        if self._output_is_stderr and self._report and (failure := self._report.failure):
            stderr = "\n".join(filter(None, lines)).replace('\\"', '"')[-MAX_MESSAGE:]
            self._report.failure = failure._replace(message=f"{failure.message[:MAX_MESSAGE]}\n{stderr}")
        self._output, self._labels = None, []

    def _add(self, line_number: int, case: CaseResult, timed: bool) -> None:
        report = self._current(line_number)
        mode: Mode = "test"
        if timed:
            mode = self._mode if self._mode and self._mode != "test" else self._pasted_mode
        if case.spec in report.cases.get(mode, ()):  # so these rows are another run's
            carried = self._mode, self._pasted_mode, self._mode_is_stated
            self._reset()
            report = self._open(line_number)
            self._mode, self._pasted_mode, self._mode_is_stated = carried
        if timed and self._mode != mode and not self._mode_is_stated:
            report.guessed_modes.add(mode)
        report.cases.setdefault(mode, {})[case.spec] = case
        self._last, self._spec = (mode, case.spec), None

    def _current(self, line_number: int) -> Report:
        """Free text after a report's results ends it."""
        if self._report and not (self._labels and not self._report.is_empty):
            self._labels = []
            return self._report
        self._reset()
        return self._open(line_number)

    def _open(self, line_number: int) -> Report:
        hints = read_labels(self._labels, self._heading)
        self._report = Report(
            line_number, gpu=hints.gpu, leaderboard=hints.leaderboard, file_name=hints.file_name
        )
        self.reports.append(self._report)
        self._pasted_mode, self._mode_is_stated = hints.mode, hints.mode_is_stated
        self._labels, self._heading = [], ""
        return self._report


def _failure(step: str, message: str, secret: bool) -> FailedRun:
    status: Status = "wrong"  # `Testing failed`, unlike `Running tests failed`, ran to its end
    if step == "Compilation":
        status = "compile_error"
    elif step.startswith("Running"):
        status = "timeout" if "(timeout)" in message else "runtime_error"
    if secret:
        return FailedRun("secret", status, f"in the secret run: {message}")
    step = step.lower()
    return FailedRun(
        "leaderboard" if "leader" in step else "test" if "test" in step else "benchmark", status, message
    )


class Hints(NamedTuple):
    mode: Mode = "benchmark"
    mode_is_stated: bool = False
    gpu: str = ""
    leaderboard: str = ""
    file_name: str = ""


def read_labels(lines: Sequence[str], heading: str) -> Hints:
    """Prose further up may speak of anything, so only a command, the last line and the heading count."""
    command = next((line for line in reversed(lines) if "popcorn" in line and " submit " in line), "")
    flags = dict(_FLAG.findall(command))
    nearest = [command, *lines[-1:], heading]
    named = next(filter(None, (set(_FILE.findall(line)) for line in nearest)), set())
    stated = flags.get("mode", "").lower()
    ranked = stated == "leaderboard" if stated else any(map(_RANKED.search, nearest[1:]))
    return Hints(
        mode="leaderboard" if ranked else "benchmark",
        mode_is_stated=stated == "benchmark",
        gpu=flags.get("gpu", ""),
        leaderboard=flags.get("leaderboard", ""),
        file_name=named.pop() if len(named) == 1 else "",
    )
