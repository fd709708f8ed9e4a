"""Which statements of a candidate run, in its import and its first calls. Nothing that is timed is traced."""

import sys
from bisect import bisect_right
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import torch

from harness.source.part_loader import part_sources
from harness.source.text import PythonText, does_something
from harness.worker.effects.own_code import MODULE

_MOST_EVENTS = 2_000_000  # of its own lines, beyond which tracing might cost it its time limit


class LineTrace:
    def __init__(self, source: str, is_wanted: bool) -> None:
        self._source, self._is_wanted = source, is_wanted
        self._is_whole = is_wanted and not part_sources(source)  # a part runs as a module of its own
        self._code: dict[int, CodeType] = {}
        self._lines: set[int] = set()
        self._raising_lines: set[int] = set()
        self.doubts_errors = False  # without the card, an error may come from its absence
        self._events = 0
        self._compile = torch.compile.__code__

    def around(self, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def traced(argument: Any) -> Any:
            self._is_whole &= sys.gettrace() is None
            if not self._is_whole:
                return function(argument)
            sys.settrace(tracer := self._on_call)
            try:
                return function(argument)
            finally:
                if sys.gettrace() is tracer:
                    sys.settrace(None)
                else:
                    self._is_whole = False

        return traced if self._is_whole else function

    @property
    def extra(self) -> dict[str, str]:
        """A digit for each statement, since comments move lines but leave the code the same.

        It is 1 if the statement ran, and 2 if it raised an error that is in doubt.
        """
        if not self._is_whole:
            return {"ran": ""} if self._is_wanted else {}
        statements = list(filter(does_something, PythonText(self._source, Path()).statements()))
        spans = (range(statement.lineno, (statement.end_lineno or 0) + 1) for statement in statements)
        digits = ["0" if self._lines.isdisjoint(span) else "1" for span in spans]
        for line in self._raising_lines:
            digits[bisect_right(statements, line, key=lambda statement: statement.lineno) - 1] = "2"
        return {"ran": "".join(digits)}

    def _on_call(self, frame: FrameType, *_: object) -> Any:
        code = frame.f_code
        if not self._code and frame.f_globals.get("__name__") == MODULE:
            # By identity, since a kernel language may run a rewritten function under the file's name.
            self._code = {id(inner): inner for inner in _within(code)}
        if code is self._compile:  # Dynamo runs only pieces of a function, and would compile the tracer
            sys.settrace(None)
        return self._on_line if id(code) in self._code else None

    def _on_line(self, frame: FrameType, event: str, _: object) -> Any:
        self._lines.add(frame.f_lineno)
        if event == "exception" and self.doubts_errors:
            self._raising_lines.add(frame.f_lineno)
        self._events += 1
        if self._events > _MOST_EVENTS:
            sys.settrace(None)
        return self._on_line


def _within(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _within(constant)
