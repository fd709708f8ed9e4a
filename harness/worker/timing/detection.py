"""Finding out how an evaluator takes a sample, by watching it take some.

It runs in a throwaway process, with a kernel that does nothing, tensors that have no memory and
clocks that only note being read. What surrounds the last calls gives the flush, the clock and the batch.
"""

import contextlib
import itertools
import os
import pickle
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode

from harness.disk_cache import DiskCache
from harness.errors import UserError
from harness.records import Problem, Shape, Timing
from harness.worker.timing.backend import MIB
from harness.worker.timing.evaluator import evaluate
from harness.worker.verify.redirect import names_gpu, redirected
from harness.worker.verify.reference import fault

_WRITES = {
    **dict.fromkeys(("fill_", "zero_", "zeros", "ones", "full", "zeros_like", "full_like"), "fill"),
    **dict.fromkeys(("normal_", "uniform_", "random_", "randn", "rand", "randint", "randn_like"), "random"),
}
_CLOCKS = ("events", "host", "graph")
_TICK_S = 0.05  # long enough that waiting for a least wall time soon ends


@dataclass(frozen=True)
class Method:
    """How an evaluator goes about one shape."""

    timing: Timing
    needs_gpu: bool
    environment: dict[str, str] = field(default_factory=dict)  # what it sets for the submission


def detect_timing(problem: Problem, shape: Shape, cache: Path) -> Method:
    """`reference` must be imported. The answer is kept, since a search starts many workers."""
    facts = [dict(problem.files), shape.key, repr(problem.timing), torch.cuda.is_available()]
    saved, key = DiskCache(cache / "timing"), [*facts, Path(__file__).read_text("utf-8")]
    if method := saved.get(key, lambda fields: Method(**{**fields, "timing": Timing(**fields["timing"])})):
        return method
    found = _in_a_fork(lambda: _watch(problem, shape))
    if not isinstance(found, Method):
        assert problem.evaluator
        raise found or UserError(
            "crashed with a kernel that does nothing", problem.paths[problem.evaluator.main]
        )
    saved.put(key, asdict(found))
    return found


def _in_a_fork(work: Callable[[], Method]) -> Method | UserError | None:
    with tempfile.TemporaryFile() as reply:
        if (pid := os.fork()) == 0:
            try:
                torch.set_num_threads(1)  # OpenMP would wait for threads that the fork left behind
                os.chdir(tempfile.mkdtemp())
                try:
                    pickle.dump(work(), reply)
                except UserError as error:
                    pickle.dump(error, reply)
                reply.flush()
            finally:
                os._exit(0)
        os.waitpid(pid, 0)
        reply.seek(0)
        return pickle.loads(content) if (content := reply.read()) else None


def _watch(problem: Problem, shape: Shape) -> Method:
    assert problem.evaluator
    stage, before = _Stage(), dict(os.environ)
    try:
        with stage.set():
            evaluate(problem, "leaderboard", [shape])
        timing = _last_sample(stage.steps, problem.timing)
    except UserError:
        raise
    except ImportError as error:
        raise fault(problem, Path.cwd(), "cannot be imported", error, problem.evaluator.main) from None
    except Exception as error:
        if not problem.timing.is_stated:
            what = "cannot be followed; state its `timing` in harness.yml"
            raise fault(problem, Path.cwd(), what, error, problem.evaluator.main) from None
    text = problem.files[problem.evaluator.main]  # what its libraries set may hold for this process alone
    changed = {
        name: value for name, value in os.environ.items() if before.get(name) != value and name in text
    }
    changed.pop("POPCORN_FD", None)
    return Method(problem.timing if problem.timing.is_stated else timing, stage.used_gpu, changed)


class _Step(NamedTuple):
    kind: str  # call, wait, copy, one of the clocks, or a kind of flush
    size: int = 0


def _last_sample(steps: list[_Step], timing: Timing) -> Timing:
    """Reads backwards: the calls, then what came between them and the calls before."""
    rest = list(itertools.dropwhile(lambda step: step.kind != "call", reversed(steps)))
    batch = len(list(itertools.takewhile(lambda step: step.kind == "call", rest)))
    lead_in = list(itertools.takewhile(lambda step: step.kind != "call", rest[batch:]))
    clocks = [step.kind for step in rest if step.kind in _CLOCKS]
    if not clocks:
        raise LookupError("it timed no call of custom_kernel")
    waited = next((index for index, step in enumerate(lead_in) if step.kind == "wait"), len(lead_in))
    # Before the wait, what precedes a copy belongs to preparing the input.
    lead_in[waited:] = itertools.takewhile(lambda step: step.kind != "copy", lead_in[waited:])
    writes = [step for step in lead_in if step.size >= MIB]
    found: dict[str, Any] = {"clock": clocks[0], "flush": writes[0].kind if writes else "fill"}
    return replace(timing, **found, flush_mib=sum(step.size for step in writes) // MIB, batch=batch)


class _Stage(TorchFunctionMode):
    """Stands in for all that an evaluator touches, and notes the steps that it takes."""

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[_Step] = []
        self.used_gpu = False
        self._ticks = itertools.count()
        self._calls = 0
        self._input: Any = None

    @contextlib.contextmanager
    def set(self) -> Iterator[None]:
        """Only in a process that ends next, since not everything is put back."""
        reference = sys.modules["reference"]
        self._generate = reference.generate_input
        vars(reference).update(generate_input=self._same_input, check_implementation=lambda *_: _Pass())
        sys.modules["submission"] = SimpleNamespace(custom_kernel=self._call)  # type: ignore[assignment]
        event = SimpleNamespace(
            record=lambda *_: self._on_gpu("events"), synchronize=lambda: None, elapsed_time=self._elapsed_ms
        )
        gpu: dict[str, Any] = {
            "Event": lambda *_, **__: event,
            "synchronize": lambda *_: self._on_gpu("wait"),
            "graph": lambda *_, **__: self._on_gpu("graph"),
            **dict.fromkeys(("CUDAGraph", "Stream", "stream", "current_stream"), mock.MagicMock()),
        }
        clocks: dict[str, Any] = {"sleep": lambda _: None}
        for name in ("perf_counter", "monotonic", "time"):
            clocks |= {name: self._now_s, f"{name}_ns": lambda: round(self._now_s() * 1e9)}
        with (
            redirected("meta"),
            self,
            mock.patch.multiple(torch.cuda, **gpu),
            mock.patch.multiple(torch.cuda.nvtx, range_push=mock.Mock(), range_pop=mock.Mock()),
            mock.patch.multiple(time, **clocks),
        ):
            yield

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        self.used_gpu |= any(map(names_gpu, (kwargs or {}).values()))
        if function in (torch.Tensor.clone, torch.Tensor.copy_):
            self.steps.append(_Step("copy"))
            return args[0]  # no values matter here
        result = function(*args, **kwargs or {})
        if kind := _WRITES.get(name := getattr(function, "__name__", "")):
            step = _Step(kind, result.nbytes)
            if name.endswith("_"):
                self.steps.append(step)
            else:  # a new tensor that outlives the next call is data, not a flush
                weakref.finalize(result, self._note_unless_called, step, self._calls)
        return result

    def _note_unless_called(self, step: _Step, calls_before: int) -> None:
        if self._calls == calls_before:
            self.steps.append(step)

    def _same_input(self, **args: Any) -> Any:
        """The real one's outline, where it can be had without values: an evaluator may look inside."""
        if self._input is None:
            noted = len(self.steps), self.used_gpu
            self._input = torch.empty(1)
            has_gpu = mock.patch.object(torch.cuda, "is_available", lambda: True)  # or it may name the CPU
            with contextlib.suppress(Exception), has_gpu, torch.device("meta"):
                self._input = self._generate(**args)
            self.steps, self.used_gpu = self.steps[: noted[0]], noted[1]
        return self._input

    def _call(self, data: Any) -> Any:
        self.steps.append(_Step("call"))
        self._calls += 1
        return data

    def _on_gpu(self, kind: str) -> contextlib.AbstractContextManager[None]:
        self.steps.append(_Step(kind))
        self.used_gpu = True
        return contextlib.nullcontext()

    def _now_s(self) -> float:
        self.steps.append(_Step("host"))
        return next(self._ticks) * _TICK_S

    def _elapsed_ms(self, _: object) -> float:
        """It grows, so that a difference of two readings is not zero."""
        return 1e3 * _TICK_S + next(self._ticks) * 1e-3


class _Pass(tuple[bool, str]):
    """A pass in both forms: `(True, "")`, and an error message that is empty."""

    def __new__(cls) -> "_Pass":
        return super().__new__(cls, (True, ""))

    def __bool__(self) -> bool:
        return False
