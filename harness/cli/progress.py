"""Showing work as it goes: a live status on a terminal, and a plain line for each trial when piped."""

import sys
import time
from collections import Counter
from typing import Self

from rich.console import Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner

from harness.cli.output import Output, counted, knobs, latency, text
from harness.errors import UserError
from harness.records import Shape
from harness.results.rows import Row
from harness.shipped import manual_page
from harness.targets.recorder import Observer
from harness.targets.table import JUDGE

_HEADER_ADVICE = (
    "{variant}: compiling torch's headers took {seconds:.0f} s. Without them a build takes seconds: "
    'see the header-free recipe under "Fast builds" in {page}'
)


class Progress(Observer):
    _statuses: Counter[str]
    _leader: tuple[float, Row] | None

    def __init__(self, output: Output, target: str = "", with_versions: bool = False) -> None:
        self._output, self._with_versions = output, with_versions
        # The judge's news comes minutes apart, and all of it is worth keeping on the screen.
        self._is_live = output.err.is_terminal and target != JUDGE
        self._advised: set[str] = set()
        self._spinner = Spinner("dots")
        self._reset("starting")
        self._live = Live(
            console=output.err, get_renderable=self._status, transient=True, refresh_per_second=4
        )

    def __enter__(self) -> Self:
        if self._is_live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def note(self, text: str) -> None:
        self._output.note(text)

    def confirm(self, question: str) -> bool:
        """A script is never left waiting for an answer."""
        if not (sys.stdin and sys.stdin.isatty()):
            raise UserError(f"{question} There is no terminal to ask on, so confirm with --yes")
        self._output.heartbeat.stop()
        self._output.err.print(text(f"{question} [y/N] ", "bold"), end="", soft_wrap=True)
        is_agreed = sys.stdin.readline().strip().lower() in ("y", "yes")
        self._output.doing("working")
        return is_agreed

    def waiting(self, news: str) -> None:
        self._output.doing(news)
        self.note(news)

    def begin(self, activity: str, shape: Shape | None = None) -> None:
        self._reset(f"{activity} {shape}" if shape else activity)
        self._output.doing(self._activity)
        if not self._live.is_started:
            self._output.note(self._activity, "")

    def measured(self, row: Row) -> None:
        self._statuses = self._statuses + Counter([row.status])  # a new one, since another thread draws it
        leads = row.latency_us is not None and (self._leader is None or row.latency_us < self._leader[0])
        if leads and row.latency_us is not None:
            self._leader = row.latency_us, row
        if not self._live.is_started or row.status != "ok":
            outcome = latency(row.latency_us) if row.status == "ok" else row.status
            remark = (
                "(best so far)" if leads and row.stage == "screen" else row.message.partition("\n")[0][:200]
            )
            words = (f"{row.shape} {row.stage:<7} {outcome:>11}", self._name(row), knobs(row.knobs), remark)
            self._output.note("  ".join(filter(None, words)), "" if row.status == "ok" else "red")
        seconds = row.details.get("torch_header_s", 0)
        if seconds > (row.build_s or 0) / 2 and row.variant not in self._advised:
            self._advised.add(row.variant)
            self.note(
                _HEADER_ADVICE.format(page=manual_page("variants.md"), variant=row.variant, seconds=seconds)
            )

    def _name(self, row: Row) -> str:
        source = self._with_versions and row.details.get("source")
        return f"{row.variant}@{source[:8]}" if source else row.variant

    def _reset(self, activity: str) -> None:
        self._activity, self._started = activity, time.monotonic()
        self._statuses = Counter()
        self._leader = None

    def _status(self) -> RenderableType:
        elapsed, total = time.monotonic() - self._started, self._statuses.total()
        parts = [self._activity, f"{elapsed:.0f} s", counted(total, "trial")]
        parts += [f"{count} {status}" for status, count in self._statuses.items() if status != "ok"]
        self._spinner.update(text=text(" · ".join(parts)))
        if self._leader is None:
            return self._spinner
        microseconds, row = self._leader
        best = f"  best so far {latency(microseconds)}  {self._name(row)}  {knobs(row.knobs)}"
        return Group(self._spinner, text(best, "green"))
