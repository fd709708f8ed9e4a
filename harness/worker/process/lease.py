"""A job's use of the device and of its time: which lock it holds, and whose clock is running."""

import fcntl
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from harness.records import Limits, Shape
from harness.worker.process.device_lock import DeviceLock, Hold, open_lock
from harness.worker.process.messages import Phase, Setup
from harness.worker.timing.backend import leaves_room


class DeviceLease:
    def __init__(self, setup: Setup, announce: Callable[[Phase | Shape | Limits], None]) -> None:
        self._setup, self._announce = setup, announce
        self._lock = DeviceLock(setup.device)
        self._phase: Phase = "waiting"
        self._hold: Hold = "none"
        self._files_lock: int | None = None
        self.build_s = 0.0
        self._run_left_s = self._setup.limits.run_s

    def start_case(self, case: Shape) -> None:
        """The tuner hears of it now, since a process that crashes cannot say what it was running."""
        self._announce(case)

    @property
    def is_short_of_time(self) -> bool:
        """Optional calls stop here, so that only a slow candidate ever meets the limit."""
        return self._run_left_s < self._setup.limits.run_s / 2

    @contextmanager
    def using_device(self, hold: Hold) -> Iterator[None]:
        with self._in_phase("running", hold):
            yield

    @contextmanager
    def building(self) -> Iterator[None]:
        """Stops the run clock, even in the middle of a call, and lets others have the device if they fit."""
        if self._phase == "building":
            yield
            return
        hold: Hold = "shared" if self._setup.device.uuid == "cpu" else "none"
        if hold == "none" and self._hold in ("screening", "alone") and not leaves_room(self._setup.workers):
            hold = self._hold
        with self._off_the_clock("building", hold):
            started = time.monotonic()
            try:
                yield
            finally:
                self.build_s += time.monotonic() - started

    def claim_files(self) -> None:
        """Trials that write outside their own folder run one at a time, or each would read another's file."""
        if self._files_lock is None:
            self._files_lock = open_lock("files")
            with self._off_the_clock("waiting", "none"):
                started = time.monotonic()
                fcntl.flock(self._files_lock, fcntl.LOCK_EX)
                waited_s = time.monotonic() - started
            self.build_s -= waited_s if self._phase == "building" else 0

    @contextmanager
    def on_the_clock(self) -> Iterator[None]:
        """SIGALRM's default action ends the process, even when it is stuck in a driver or in C."""
        signal.setitimer(signal.ITIMER_REAL, self._run_left_s)
        try:
            yield
        finally:
            self._run_left_s = max(signal.setitimer(signal.ITIMER_REAL, 0)[0], 1e-3)

    @contextmanager
    def on_the_judges_clock(self, timeout_s: float) -> Iterator[None]:
        """For an evaluator, whose own work cannot be told from the candidate's."""
        self._run_left_s = max(timeout_s, self._setup.limits.run_s)
        self._announce(replace(self._setup.limits, run_s=self._run_left_s))
        with self.on_the_clock():
            yield

    @contextmanager
    def _off_the_clock(self, phase: Phase, hold: Hold) -> Iterator[None]:
        run_left_s = signal.setitimer(signal.ITIMER_REAL, 0)[0]
        try:
            with self._in_phase(phase, hold):
                yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, run_left_s)

    @contextmanager
    def _in_phase(self, phase: Phase, hold: Hold) -> Iterator[None]:
        before = self._phase, self._hold
        self._enter(phase, hold)
        try:
            yield
        finally:
            self._enter(*before)

    def _enter(self, phase: Phase, hold: Hold) -> None:
        if hold != self._hold:
            self._announce("waiting")
            self._lock.hold(hold)
        self._phase, self._hold = phase, hold
        self._announce(phase)
