"""Where a command's words go: results to stdout, as text or as JSON, and everything else to stderr.

Users' text is never read as rich markup, and its control characters never reach the terminal.
"""

import contextlib
import json
import re
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

from rich import box
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.table import Table
from rich.text import Text

from harness.cli.heartbeat import Heartbeat
from harness.errors import UserError
from harness.public import Record
from harness.records import Config
from harness.results.verdict import NOISY

if TYPE_CHECKING:
    from harness.kernelbot.rules import Diagnostic

Cell = str | Text
R = TypeVar("R", bound=Record)
K = TypeVar("K")
_SUGGESTION = re.compile(r"`(harness (?!init|cluster)\w+[^`\n]*)`")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_MOST_RICH_ROWS = 200  # rich takes a millisecond a cell
_LEAST_LAST_COLUMN = 16


class Output:
    """The heartbeat runs from the start. A result or an error stops it, and `doing` starts it again."""

    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.args = Namespace(workspace=None, problem=None)  # the command's, once they are parsed
        self.out, self.err = _console(sys.stdout), _console(sys.stderr)
        can_redraw = self.err.is_terminal and not self.err.is_dumb_terminal
        self.heartbeat = Heartbeat(sys.stderr, self.err.width if can_redraw else None)
        self.out.before_printing, self.err.before_printing = self.heartbeat.stop, self.heartbeat.make_way
        self.doing("working")

    def doing(self, activity: str) -> None:
        """What to say if nothing else is said for a while."""
        self.heartbeat.start(text(activity.partition("\n")[0]).plain)

    def result(self, record: R, show: Callable[["Output", R], None]) -> None:
        """Prints a command's answer in the form that was asked for."""
        if self.as_json:
            self.json(record.to_json())
        else:
            show(self, record)

    def json(self, document: Mapping[str, Any]) -> None:
        self.heartbeat.stop()
        print(json.dumps(document, default=str), flush=True)

    def line(self, content: str = "", style: str = "") -> None:
        self.out.print(text(_SUGGESTION.sub(self._in_scope, content), style), soft_wrap=True)

    def note(self, content: str, style: str = "yellow") -> None:
        self.err.print(text(_SUGGESTION.sub(self._in_scope, content), style), soft_wrap=True)

    def diff(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.line(line, {"+": "green", "-": "red", "@": "cyan"}.get(line[:1], ""))

    def objections(self, objections: Iterable["Diagnostic"]) -> None:
        for found in objections:
            self.note(*((f"error: {found}", "red") if found.blocks else (f"warning: {found}", "yellow")))

    def _in_scope(self, suggestion: re.Match[str]) -> str:
        """A suggested command must work as printed, so it gets the flags that this one needed."""
        given = {"--workspace": self.args.workspace, "--problem": self.args.problem}
        needed = (flag for flag in given if given[flag] and flag not in suggestion[1])
        flags = (f" {flag} {shlex.quote(str(given[flag]))}" for flag in needed)
        return f"`{suggestion[1]}{''.join(flags)}`"

    def error(self, error: UserError) -> None:
        self.heartbeat.stop()
        with contextlib.suppress(OSError):  # the exit status must tell, even if stderr cannot
            self.note(f"error: {error}", "red")
        if self.as_json:
            with contextlib.suppress(OSError):  # the error may be that stdout cannot be written
                self.json({"error": str(error), "file": error.path, "line": error.line})

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[Cell]], wrap: bool = True) -> None:
        """A heading that starts with `>` is aligned right. When piped, each row is one whole line.

        Without `wrap`, it is one line on a terminal too, and its last cell is cut to fit.
        """
        self.heartbeat.stop()
        right = [heading.startswith(">") for heading in headings]
        cells = [[cell if isinstance(cell, Text) else text(cell) for cell in row] for row in rows]
        titles = [text(heading.removeprefix(">"), "bold") for heading in headings]
        if wrap and self.out.is_terminal and len(cells) <= _MOST_RICH_ROWS:
            table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
            for title, is_right in zip(titles, right, strict=True):
                table.add_column(
                    title, justify="right" if is_right else "left", no_wrap=is_right, overflow="fold"
                )
            for row in cells:
                table.add_row(*row)
            self.out.print(table)
            return
        lines = [[cell.plain.replace("\n", " ") for cell in row] for row in (titles, *cells)]
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        styled = self.out.is_terminal and not wrap
        for row, line in zip((titles, *cells), lines, strict=True):
            gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
            if styled:
                room = max(self.out.width - sum(widths[:-1]) - 2 * len(widths), _LEAST_LAST_COLUMN)
                if cell_len(line[-1]) > room:
                    line[-1] = f"{set_cell_size(line[-1], room - 1)}…"
                line = [self._styled(plain, cell) for plain, cell in zip(line, row, strict=True)]
            padded = (
                gap + cell if to_right else cell + gap
                for cell, gap, to_right in zip(line, gaps, right, strict=True)
            )
            print("  ".join(padded).rstrip())

    def _styled(self, plain: str, like: Text) -> str:
        if not like.style or self.out.no_color or not self.out.color_system:
            return plain
        return self.out.get_style(like.style).render(plain)


def text(content: str, style: str = "") -> Text:
    return Text(_CONTROL.sub(lambda found: ascii(found[0])[1:-1], content), style)


def latency(microseconds: float | None, error_us: float | None = None) -> str:
    if microseconds is None:
        return "-"
    scale, unit, form = (1000, "ms", ",.1f") if microseconds >= 10_000 else (1, "µs", ".1f")
    form = ".2f" if microseconds < 100 else form
    error = "" if error_us is None else f" ± {error_us / scale:{form}}"
    return f"{microseconds / scale:{form}}{error} {unit}"


def change(fraction: float) -> str:
    return f"{fraction:+.1%}" if fraction < 1 else f"{fraction + 1:,.1f}×"


def knobs(config: Config) -> str:
    return " ".join(f"{name}={value}" for name, value in config.items())


def versioned(name: str, version: str | None) -> str:
    return f"{name}@{version} (an earlier version, not today's text)" if version else name


def busy_machine(noise: float) -> str | None:
    return f"The machine was busy: one candidate's rounds differ by {noise:.1f}×." if noise > NOISY else None


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def minute(time: datetime | None, otherwise: str = "") -> str:
    return f"{time:%Y-%m-%d %H:%M}" if time else otherwise


def names_by(remarks: Iterable[tuple[K, str]]) -> dict[K, str]:
    """Each remark once, with the names of all that it was made about, as in `S1, S2`."""
    names: dict[K, dict[str, None]] = {}
    for remark, name in remarks:
        names.setdefault(remark, {})[name] = None
    return {remark: ", ".join(alike) for remark, alike in names.items()}


class _Console(Console):
    before_printing: Callable[[], None] | None = None

    def print(self, *objects: Any, **options: Any) -> None:
        """A live status is drawn through here too."""
        if self.before_printing:
            self.before_printing()
        super().print(*objects, **options)

    def on_broken_pipe(self) -> None:
        """rich would exit with status 1, which here means that the work failed."""
        raise BrokenPipeError


def _console(file: TextIO) -> _Console:
    if hasattr(file, "reconfigure"):
        file.reconfigure(errors="backslashreplace")  # an ASCII locale must not lose a result over a µ
    return _Console(file=file, markup=False, highlight=False, emoji=False)
