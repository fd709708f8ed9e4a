"""What differs between timing on a GPU and on the CPU: the clock, the flush and the allocator.

What runs next to a timed call is bound beforehand, since the variant's patches are then in force.
"""

import contextlib
import ctypes
import gc
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from time import perf_counter_ns
from typing import Any, NamedTuple, Protocol

import torch

from harness.records import Device, Timing
from harness.worker.verify.snapshot import take_snapshot

MIB = 2**20
SCREEN_FLUSH_MIB = 1024
# Screening launches more slowly than the judge does: compilers share the host, and the stand-in for torch's
# headers goes through Python. So its flush may always grow to this many passes.
_LEAST_PASSES = 8
_CALLS_PER_GRAPH = 8
_LEAST_US = 0.001  # noise can take a difference below zero
_M_PERTURB = -6
_FOR_THOSE_WAITING = 0.5  # of the card's memory


class Sample(NamedTuple):
    latency_us: float
    output: Any
    snapshot: Any  # a copy of the output as it was when the timer stopped
    launch_was_hidden: bool = True


class Call(NamedTuple):
    """What a clock times."""

    run: Callable[[], Any]
    before: Callable[[], None]  # queued ahead of it, with no wait in between
    known: Collection[type] = ()  # the problem's classes, which its output may hold


class Flush:
    """Pushes the inputs out of the caches. On a GPU it also hides the host's launch, while it runs."""

    def __init__(self, kind: str, mib: int, device: str, judges_passes: int = 1) -> None:
        """After `judges_passes`, it has lasted as long as the judge's."""
        self.name = f"{kind}-{mib}MiB"
        self._buffer = torch.empty(mib * MIB // 4, device=device)
        self._write: Callable[[], object] = self._buffer.normal_ if kind == "random" else self._buffer.zero_
        self._passes, self._judges_passes = 1, judges_passes

    def __call__(self) -> None:
        for _ in range(self._passes):
            self._write()

    def lengthen(self) -> bool:
        """False once it is as long as it may be."""
        before, self._passes = self._passes, min(self._passes * 2, max(self._judges_passes, _LEAST_PASSES))
        return self._passes > before

    @property
    def outlasts_the_judges(self) -> bool:
        return self._passes > self._judges_passes

    def shorten_to_the_judges(self) -> None:
        self._passes = min(self._passes, self._judges_passes)


class _FillOfNewMemory(Flush):
    """The judge's own steps. Where they end before the launch does, how long they take moves the score."""

    def __init__(self, mib: int) -> None:
        super().__init__("fill", 0, "cuda")
        self.name, words = f"fill-{mib}MiB", mib * MIB // 8
        self._write = lambda: words and torch.empty(words, dtype=torch.int64, device="cuda").fill_(42)


Clock = Callable[[Call], Sample]


def marking(clock: Clock, mark: contextlib.ContextDecorator) -> Clock:
    """The same clock, with each call inside a profiler's mark."""
    return lambda call: clock(call._replace(run=mark(call.run)))


class Backend(Protocol):
    device_type: str  # torch's

    def start(self) -> None: ...

    def release(self, unless_under: int = 0) -> None:
        """Give back the memory, since other workers need the device next. The bound is in bytes."""

    def flush(self, ranked: bool) -> Flush: ...

    def sample(self, call: Call) -> Sample: ...

    def judges_clock(self) -> Clock:
        """Like `sample`, but it times as the problem's judge does."""

    def delay(self) -> None:
        """Hold up the main queue, so that work on any other queue runs too early."""

    def poisoning_new_memory(self) -> contextlib.AbstractContextManager[None]: ...


def open_backend(device: Device, timing: Timing) -> Backend:
    return CpuBackend(timing) if device.kind == "cpu" else GpuBackend(timing)


@contextlib.contextmanager
def within_its_share(workers: int) -> Iterator[None]:
    """For optional work beside other processes. It is given up if it fails, or before it takes more memory.

    cuDNN is off meanwhile. Short of memory, it would pick another algorithm and keep it for that shape,
    so the trial would get other sums and other times than the judge does.
    """
    uses_cudnn, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    torch.cuda.set_per_process_memory_fraction(_FOR_THOSE_WAITING / workers)
    try:
        with contextlib.suppress(Exception):  # the trial meets any real fault
            yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
        torch.backends.cudnn.enabled = uses_cudnn


def leaves_room(workers: int) -> bool:
    """Whether another trial may start on the GPU while this process keeps what it holds."""
    free, total = torch.cuda.mem_get_info()
    for_waiting = total * _FOR_THOSE_WAITING
    return total - free <= for_waiting or torch.cuda.memory_reserved() <= for_waiting / workers


class GpuBackend:
    """CUDA and ROCm, which torch gives one interface."""

    device_type = "cuda"

    def __init__(self, timing: Timing) -> None:
        self._timing = timing
        event: Any = torch._C._CudaEventBase
        self._record, self._has_passed, self._elapsed_ms = event.record, event.query, event.elapsed_time
        self._synchronize, self._replay = torch._C._cuda_synchronize, torch._C._CUDAGraph.replay
        self._current_stream = torch.cuda.current_stream

    def start(self) -> None:
        """Also loads the kernels that sampling needs, which torch does at their first use."""
        torch.zeros(1, device="cuda").item()
        torch.empty(1, dtype=torch.int64, device="cuda").fill_(42)
        torch.cuda._sleep(1)

    def release(self, unless_under: int = 0) -> None:
        with contextlib.suppress(RuntimeError):  # a faulted context cannot, and its process ends next
            if torch.cuda.memory_reserved() >= unless_under:
                gc.collect()
                torch.cuda.empty_cache()

    def flush(self, ranked: bool) -> Flush:
        kind, mib = self._timing.flush, self._timing.flush_mib
        if not ranked and mib > SCREEN_FLUSH_MIB:
            return Flush("fill", SCREEN_FLUSH_MIB, "cuda", judges_passes=mib // SCREEN_FLUSH_MIB)
        if kind == "fill" and mib <= SCREEN_FLUSH_MIB and self._timing.clock == "events":
            return _FillOfNewMemory(mib)
        room = torch.cuda.mem_get_info()[0] - torch.cuda.memory_reserved() // 2 - 512 * MIB
        while mib * MIB > room and mib > 256:
            mib //= 2
        return Flush(kind, mib, "cuda")

    def sample(self, call: Call) -> Sample:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        first_stream = self._current_stream()
        self._synchronize()
        call.before()
        self._record(start, first_stream)
        output = call.run()
        if (stream := self._current_stream()) != first_stream:  # the work may be on either
            stream.wait_stream(first_stream)
        self._record(end, stream)
        launch_was_hidden = not self._has_passed(start)
        copies = take_snapshot(output, call.known)
        self._synchronize()
        return Sample(self._elapsed_ms(start, end) * 1e3, *copies, launch_was_hidden)

    def judges_clock(self) -> Clock:
        clocks: dict[str, Clock] = {"events": self.sample, "host": self._by_host, "graph": self._by_graph}
        return clocks[self._timing.clock]

    def delay(self) -> None:
        torch.cuda._sleep(4_000_000)  # in cycles: about 2 ms

    @contextlib.contextmanager
    def poisoning_new_memory(self) -> Iterator[None]:
        """Fills what the caching allocator will hand out next."""
        segments = torch.cuda.memory_snapshot()
        blocks = [block for segment in segments for block in segment["blocks"]]
        free = [block["size"] for block in blocks if block["state"] == "inactive"]
        # Blocks of up to 1 MiB come from a pool of their own.
        sizes = [*sorted(free, reverse=True), 32 * MIB, *[MIB] * 8]
        with contextlib.suppress(torch.OutOfMemoryError):
            filled = [torch.full((size,), 255, dtype=torch.uint8, device="cuda") for size in sizes]
            del filled
        yield

    def _by_host(self, call: Call) -> Sample:
        """Counts the launch, and the wait for the GPU."""
        call.before()
        self._synchronize()
        start = perf_counter_ns()
        output = call.run()
        self._synchronize()
        end = perf_counter_ns()
        return Sample((end - start) / 1e3, *take_snapshot(output, call.known), launch_was_hidden=False)

    def _by_graph(self, call: Call) -> Sample:
        """A graph of flushes and calls, less a graph of the flushes alone."""
        events = [torch.cuda.Event(enable_timing=True) for _ in range(2)]

        def replayed(work: Callable[[], Any]) -> tuple[float, Any]:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                for _ in range(_CALLS_PER_GRAPH):
                    call.before()
                    output = work()
            self._replay(graph)  # the first also uploads it
            self._record(events[0], self._current_stream())
            self._replay(graph)
            self._record(events[1], self._current_stream())
            self._synchronize()
            return self._elapsed_ms(*events) * 1e3 / _CALLS_PER_GRAPH, output

        (flush_us, _), (both_us, output) = replayed(lambda: None), replayed(call.run)
        return Sample(max(both_us - flush_us, _LEAST_US), *take_snapshot(output, call.known))


class CpuBackend:
    device_type = "cpu"

    def __init__(self, timing: Timing) -> None:
        self._mib = min(timing.flush_mib, 2 * _last_level_cache_mib(), 512)

    def start(self) -> None:
        torch.zeros(MIB).sum()  # starts the thread pool

    def release(self, unless_under: int = 0) -> None:
        gc.collect()

    def flush(self, ranked: bool) -> Flush:
        return Flush("fill", self._mib, "cpu")

    def sample(self, call: Call) -> Sample:
        call.before()
        start = perf_counter_ns()
        output = call.run()
        end = perf_counter_ns()
        return Sample((end - start) / 1e3, *take_snapshot(output, call.known))

    def judges_clock(self) -> Clock:
        return self.sample

    def delay(self) -> None:
        """The CPU has no queue."""

    @contextlib.contextmanager
    def poisoning_new_memory(self) -> Iterator[None]:
        """glibc fills new memory with the complement of this setting's low byte."""
        set_option = getattr(ctypes.CDLL(None), "mallopt", lambda *_: 0)
        set_option(_M_PERTURB, 0x100)
        try:
            yield
        finally:
            set_option(_M_PERTURB, 0)


def _last_level_cache_mib() -> int:
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    return max([32, *(int(path.read_text().strip().rstrip("K")) // 1024 for path in sizes)])
