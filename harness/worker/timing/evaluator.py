"""Running a problem's own evaluator by the judge's protocol, within this worker.

An evaluator hands the submission to a pool of one process. Here that process is the worker itself,
so the lock, the build cache and the limits still hold, and a crash is a crash: a pool would hang.
"""

import contextlib
import copy
import gc
import inspect
import os
import runpy
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal, Self
from unittest import mock

from harness.errors import UserError
from harness.kernelbot.log import CaseResult, case_results, cases_text, parse_log
from harness.records import Problem, Shape
from harness.worker.verify.snapshot import WrongAnswer
from harness.worker.verify.verifier import Instruments

_BAD_CASES = 113
_REPEATS = "max_repeats"  # the parameter through which upstream's evaluators bound their timing loops


def evaluate(
    problem: Problem,
    mode: Literal["test", "leaderboard"],
    cases: Sequence[Shape],
    most_samples: int | None = None,
) -> dict[str, str]:
    """The log of a public run. The current folder becomes the judge's, and `submission` is imported."""
    assert problem.evaluator
    folder, main = Path.cwd(), problem.evaluator.main
    for name, text in {**problem.files, "cases.txt": cases_text(cases)}.items():
        (folder / name).write_text(text, encoding="utf-8")
    os.environ.pop("POPCORN_SEED", None)

    def sleep(seconds: float, really: Callable[[float], None] = time.sleep) -> None:
        """The evaluator's own pauses, which let the card cool for ten seconds, lie outside what it times."""
        if sys._getframe(1).f_code.co_filename != str(folder / main):
            really(seconds)

    with (
        tempfile.TemporaryFile() as log,
        mock.patch.object(time, "sleep", sleep),
        mock.patch.multiple(sys, argv=[main, mode, "cases.txt"], path=[str(folder), *sys.path]),
        mock.patch("multiprocessing.pool.Pool", partial(_ThisProcess, most_samples)),
    ):
        os.environ["POPCORN_FD"] = str(os.dup(log.fileno()))  # the evaluator closes it
        try:
            runpy.run_path(str(folder / main), run_name="__main__")
        except SystemExit as ending:
            if ending.code == _BAD_CASES:
                cause = f"cannot read these cases of task.yml: {cases_text(cases).strip()}"
                raise UserError(cause, problem.paths.get(main)) from None
        gc.collect()  # stands in for the exit that would flush a log left open
        log.seek(0)
        return parse_log(log.read().decode(errors="replace"))


def judge(shape: Shape, tests: Sequence[Shape], instruments: Instruments, most_samples: int) -> CaseResult:
    """The ranked run of one shape, and then the tests, which the judge keeps out of that process."""
    problem, lease, isolation = instruments.reference.problem, instruments.lease, instruments.isolation
    submission: Any = sys.modules["submission"]
    assert problem.evaluator
    with lease.on_the_judges_clock(problem.evaluator.timeout_s):
        confined = isolation.confined(submission.custom_kernel)
        with mock.patch.object(submission, "custom_kernel", confined), isolation.timing(only_timers=True):
            result = _passed(evaluate(problem, "leaderboard", [shape], most_samples), "benchmark")
        for test in tests:
            lease.start_case(test)
            # As at the judge, the variant's flags reach the checker.
            with _given_if_slow(test, instruments), isolation.inside():
                log = evaluate(problem, "test", [test])
            _passed(log, "test")
        lease.start_case(shape)
    return result


def _given_if_slow(test: Shape, instruments: Instruments) -> contextlib.AbstractContextManager[object]:
    if (values := instruments.slow_inputs and instruments.slow_inputs.kept(test)) is None:
        return contextlib.nullcontext()
    return mock.patch("reference.generate_input", lambda **_: values)


def _passed(log: dict[str, str], kind: Literal["test", "benchmark"]) -> CaseResult:
    """By `check`, since most evaluators exit with 0 after a failure."""
    results = case_results(log, kind)
    for result in results:
        if result.status == "wrong":
            raise WrongAnswer(f"the problem's evaluator refused it: {result.message}")
    if log.get("check") != "pass" or not results or results[-1].status != "ok":
        raise RuntimeError(f"the problem's evaluator ended without a pass; it logged {log}")
    return results[-1]


class _ThisProcess:
    """As much of `multiprocessing.Pool` as a pool of one is used for."""

    def __init__(
        self,
        most_samples: int | None,
        processes: int | None = None,
        initializer: Callable[..., object] | None = None,
        initargs: Sequence[object] = (),
        *_: object,
        **__: object,
    ) -> None:
        self._most_samples = most_samples
        if initializer:
            initializer(*initargs)

    def apply(self, function: Callable[..., Any], args: Any = (), kwds: Any = None) -> Any:
        # Evaluators move a case's seed in place, and count on that being their own copy.
        call = inspect.signature(function).bind(*copy.deepcopy(args), **copy.deepcopy(kwds or {}))
        if self._most_samples and isinstance(repeats := call.arguments.get(_REPEATS), int):
            call.arguments[_REPEATS] = min(repeats, self._most_samples)
        return function(*call.args, **call.kwargs)

    def apply_async(self, function: Callable[..., Any], args: Any = (), kwds: Any = None) -> Any:
        result = self.apply(function, args, kwds)
        return SimpleNamespace(get=lambda timeout=None: result)

    def close(self, *_: object) -> None:
        """There is nothing to end."""

    join = terminate = __exit__ = close

    def __enter__(self) -> Self:
        return self
