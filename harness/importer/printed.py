"""Reports as the judge prints them, and as people paste them into notes and comments."""

import re
from dataclasses import replace

from harness.errors import UserError
from harness.importer.durations import in_microseconds, power_of
from harness.kernelbot.log import MAX_MESSAGE, CaseResult, Spec, number, parse_spec
from harness.kernelbot.report import FailedRun, Mode, Report
from harness.records import Status

TITLE = re.compile(r"\*\*([\w-]{1,40}+)\s++on\s++[\w-]{1,40}+\s++(\(secret\)\s++)?[✅❌]")
_LONGEST_LINE = 500
_NUMBER = r"([0-9]{1,12}+(?:\.[0-9]{1,20}+)?(?:e-[0-9]{1,2})?)"
_UNIT = r" ?((?i:[n\u00b5\u03bcum]s))\b"
_MEAN = re.compile(rf" ?{_NUMBER}(?: ?(?:±|\+/?-) ?{_NUMBER})?{_UNIT}")
_EXTREMES = re.compile(rf"⚡ ?{_NUMBER}{_UNIT} ?🐌 ?{_NUMBER}{_UNIT}")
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
        self.flaws: list[UserError] = []
        self._labels: list[str] = []  # the free text since the last result
        self._heading, self._line_number = "", 0
        self._reset()

    def _reset(self) -> None:
        self._report: Report | None = None
        self._mode: Mode | None = None  # as a heading of the judge's gave it
        self._pasted_mode: Mode = "benchmark"
        self._titled = self._secret = self._quoted = self._in_section = self._mode_is_stated = False
        self._spec: Spec | None = None  # the line above, if it may open a shape row
        self._last: tuple[Mode, Spec] | None = None  # the case that the next line may add to
        self.output: list[str] | None = None  # inside what the kernel printed
        self._is_stderr = False

    def feed(self, line_number: int, raw: str) -> None:
        self._line_number = line_number
        title = TITLE.search(raw) if "**" in raw else None
        if title and self.output is not None and raw[: title.start()].endswith('\\"'):
            title = None
        if text := raw[: title.start()] if title else raw:
            self._line(" ".join(_INVISIBLE.sub("", text).split()))
        if title:
            self._title(title[1], bool(title[2]), text.rstrip().endswith('"'))

    def end_report(self, is_at_receipt: bool) -> Report | None:
        """Hands it over if it is just the rows that head a JSON receipt."""
        bare = is_at_receipt and self._report is not None and not self._titled and not self._labels
        report = self.reports.pop() if bare else None
        self._labels, self._heading = [], ""
        self._reset()
        return report

    def _title(self, gpu: str, secret: bool, quoted: bool) -> None:
        public = self._report if secret and self._titled else None
        self._reset()
        self._report = public or self._open()
        self._report.gpu = gpu
        self._titled, self._secret, self._quoted, self._labels = True, secret, quoted, []

    def _line(self, line: str) -> None:
        fence = found[0] if (found := _CLOSING_FENCE.search(line[-12:])) else ""
        if self.output is not None:
            self._program_output(self.output, line, fence)
            return
        text = line.removesuffix(fence)[:_LONGEST_LINE].lstrip("/#>*-|` ").rstrip()
        if text and not line.startswith("```") and not self._result(text, line):
            self._spec, self._last = parse_spec(text.rstrip("`*")), None
            if not self._in_section and "!POPCORN" not in text:
                self._labels.append(text)
                if line.startswith("##"):
                    self._heading = text
        if fence and (text or self._last):
            self._in_section, self._last = False, None

    def _result(self, text: str, line: str) -> bool:
        """Whether the line is the judge's."""
        if "⏱" in text:
            return self._timing(text)
        if text.startswith("⚡"):
            self._extremes(text)
        elif section := _SECTION.fullmatch(text.removesuffix(":")):
            mode: Mode = "benchmark" if section[1] else "leaderboard" if section[2] else "test"
            if self._report and mode in self._report.cases:
                self._reset()
            self._current()
            self._mode, self._in_section, self._last = mode, self._titled, None
        elif output := _PROGRAM_OUTPUT.fullmatch(text):
            self.output, self._is_stderr = [], bool(output[1])
        elif score := _SCORE.match(text):
            report, seconds = self._current(), number(score[3])
            if score[1] == "public":
                report = self._open() if report.score_us else report
                report.gpu, report.score_us = score[2], seconds and seconds * 1e6
        else:
            return self._verdict(text) or self._remark(text, line)
        return True

    def _timing(self, text: str) -> bool:
        before, _, after = text.partition("⏱")
        spec, self._spec = parse_spec(before.rstrip("|` ")) if before else self._spec, None
        if spec and (found := _MEAN.match(after)) and float(found[1]):
            mean_us, rounding_us = in_microseconds(found[1], power := power_of(found[3]))
            err_us = in_microseconds(found[2] or "0", power)[0]  # the judge leaves out an error of zero
            if not before and self._labels:
                self._labels.pop()  # the line above turned out to be no label
            self._add(CaseResult(spec, "ok", mean_us, err_us, rounding_us=rounding_us), timed=True)
            self._extremes(after)
        elif spec or (not before and after.lstrip()[:1].isdigit()):
            unread = f"cannot read {text!r:.60} as a time, like `⏱ 10.2 ± 0.01 µs`"
            cause = unread if spec else "this time has no shape above it, like `m: 4; n: 2880`"
            self.flaws.append(UserError(cause, line=self._line_number))
            self._last = None
        else:
            return False
        return True

    def _extremes(self, text: str) -> None:
        if self._report and self._last and (found := _EXTREMES.search(text)):
            best_us, worst_us = (in_microseconds(found[n], power_of(found[n + 1]))[0] for n in (1, 3))
            cases, spec = self._report.cases[self._last[0]], self._last[1]
            cases[spec] = replace(cases[spec], best_us=best_us, worst_us=worst_us)

    def _verdict(self, text: str) -> bool:
        """`✅ spec` or `❌ spec` for a test, and `❌ spec failed testing:` for a benchmark."""
        written, timed, message = text[1:].partition(" failed testing:")
        # Notes tick off all sorts of things, such as `❌ v12: slower`.
        if text[0] not in "✅❌" or not (timed or self._titled or ";" in written):
            return False
        if spec := parse_spec(written):
            case = CaseResult(spec, "ok" if text[0] == "✅" else "wrong", message=message.strip())
            self._add(case, bool(timed))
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

    def _program_output(self, lines: list[str], line: str, fence: str) -> None:
        """A kernel may print anything, rows and fences too. In a quoted report, only a bare quote ends it."""
        if self._quoted and not fence and (output := _PROGRAM_OUTPUT.fullmatch(line.lstrip("# "))):
            self._end_output(lines)
            self.output, self._is_stderr = [], bool(output[1])
        elif line:
            lines.append(text := line.removesuffix(fence))
            if '"' in fence or (fence and not self._quoted and (text or len(lines) > 1)):
                self._end_output(lines)

    def _end_output(self, lines: list[str]) -> None:
        if self._is_stderr and self._report and (failure := self._report.failure):
            stderr = "\n".join(filter(None, lines)).replace('\\"', '"')[-MAX_MESSAGE:]
            self._report.failure = failure._replace(message=f"{failure.message[:MAX_MESSAGE]}\n{stderr}")
        self.output, self._labels = None, []

    def _add(self, case: CaseResult, timed: bool) -> None:
        report = self._current()
        mode: Mode = "test"
        if timed:
            mode = self._mode if self._mode and self._mode != "test" else self._pasted_mode
        if case.spec in report.cases.get(mode, ()):  # so these rows are another run's
            carried = self._mode, self._pasted_mode, self._mode_is_stated
            report = self._open()
            self._mode, self._pasted_mode, self._mode_is_stated = carried
        if timed and self._mode != mode and not self._mode_is_stated:
            report.guessed_modes.add(mode)
        report.cases.setdefault(mode, {})[case.spec] = case
        self._last, self._spec = (mode, case.spec), None

    def _current(self) -> Report:
        """Free text after a report's results ends it."""
        if self._report and not (self._labels and not self._report.is_empty):
            self._labels = []
            return self._report
        return self._open()

    def _open(self) -> Report:
        """Prose further up may speak of anything, so only a command, the last line and the heading count."""
        self._reset()
        commands = [line for line in self._labels if "popcorn" in line and " submit " in line]
        command = commands[-1] if commands else ""
        flags, nearest = dict(_FLAG.findall(command)), [*self._labels[-1:], self._heading]
        stated = flags.get("mode", "").lower()
        if stated == "leaderboard" or (not stated and any(map(_RANKED.search, nearest))):
            self._pasted_mode = "leaderboard"
        self._mode_is_stated, self._labels, self._heading = stated == "benchmark", [], ""
        report = Report(self._line_number, gpu=flags.get("gpu", ""), leaderboard=flags.get("leaderboard", ""))
        named = next(filter(None, (set(_FILE.findall(line)) for line in (command, *nearest))), set())
        report.file_name = named.pop() if len(named) == 1 else ""
        self._report = report
        self.reports.append(report)
        return report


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
