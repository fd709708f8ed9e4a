"""The tuner's side of the fork server and of one worker."""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import IO

from harness.errors import UserError
from harness.machine import child_command, worker_environment
from harness.records import Job, Limits, Measurement, Shape, Status
from harness.targets import standby
from harness.worker.process.device_lock import DeviceLock
from harness.worker.process.messages import Dependency, Ending, Phase, Setup

_CLEAN_UP_S = 30.0
_LOOK_S = 0.5


class ForkServer:
    def __init__(self, hide_gpus: bool, standby_cache: Path | None = None) -> None:
        """With `standby_cache`, it is forked from that workspace's standby process if it can be."""
        environment = {**os.environ, **worker_environment(hide_gpus)}
        self._triton_control: socket.socket | None = None
        self._sending = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._log: IO[bytes]
        if standby_cache and (control := standby.connect(standby_cache, environment)):
            self._control, self._log = control, standby.log_of(standby_cache).open("a+b")
            return
        self._control, theirs = socket.socketpair()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                child_command("harness.worker.process.server", str(theirs.fileno())),
                pass_fds=[theirs.fileno()],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                start_new_session=True,  # Ctrl-C reaches the tuner alone, which then stops the rest
            )

    def fork(self, with_triton: bool = False) -> tuple[socket.socket, socket.socket]:
        """A new worker's socket, and its supervisor's. `with_triton`, it has Triton imported already."""
        (jobs, their_jobs), (lifeline, their_lifeline) = socket.socketpair(), socket.socketpair()
        with their_jobs, their_lifeline, self._sending, contextlib.suppress(OSError):
            if with_triton and self._triton_control is None:
                self._triton_control, theirs = socket.socketpair()
                with theirs:
                    socket.send_fds(self._control, [b"t"], [theirs.fileno()])
            control = (with_triton and self._triton_control) or self._control
            socket.send_fds(control, [b"w"], [their_jobs.fileno(), their_lifeline.fileno()])
        return jobs, lifeline

    @property
    def is_alive(self) -> bool:
        return self._process is None or self._process.poll() is None

    def failure(self) -> UserError:
        self._log.seek(0)
        last_line = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
        return UserError(f"workers cannot start: {last_line or 'their server was killed'}")

    def close(self) -> None:
        for control in filter(None, (self._control, self._triton_control)):
            control.close()
        if self._process:
            self._process.kill()
            self._process.wait()
        self._log.close()


class WorkerProcess:
    """A process that runs one job."""

    def __init__(
        self, server: ForkServer, setup: Setup, job: Job, is_overdue: Callable[[float], bool]
    ) -> None:
        """`is_overdue` is asked while the job builds, with the seconds that it has built for."""
        self._server, self._setup, self._job, self._is_overdue = server, setup, job, is_overdue
        jobs, self._lifeline = server.fork(with_triton=_may_preload_triton(job, setup))
        self._jobs = Connection(jobs.detach())
        self._ending: Ending | None = None
        self._is_stuck = False
        self._silent_s = 0.0
        self._case = job.shape
        self._dependencies: dict[str, str] = {}

    def run(self) -> Measurement:
        job = self._job
        measurement = replace(self._converse(job), dependencies=self._dependencies)
        if measurement.status == "ok" or self._case.key == job.shape.key:
            return measurement
        message = (
            f"on the {'test' if self._case in job.tests else 'case'} {self._case}: {measurement.message}"
        )
        extra = {**measurement.extra, "failed_case": dict(self._case.args)}
        return replace(measurement, message=message, extra=extra)

    def _converse(self, job: Job) -> Measurement:
        phase: Phase = "waiting"
        limits = self._setup.limits
        try:
            self._jobs.send((self._setup, job))
            while self._has_news(phase, limits):
                match self._jobs.recv():
                    case Measurement() as measurement:
                        return measurement
                    case Exception() as error:
                        raise error
                    case Shape() as case:
                        self._case = case
                    case Limits() as changed:
                        limits = changed
                    case Dependency(name, None):
                        self._dependencies.pop(name, None)
                    case Dependency(name, str(fingerprint)):
                        self._dependencies[name] = fingerprint
                    case announced:
                        phase = announced
        except (EOFError, OSError):
            return self._last_words(job, limits)
        self._end()
        if phase == "building" and self._silent_s < limits.build_s:
            message = (
                f"given up after {self._silent_s:.0f} s of building, when the search's --time had run out"
            )
            return Measurement(job, "timeout", message=message, extra={"build_timeout_s": self._silent_s})
        message = f"still {phase} after {_patience_s(phase, limits):g} s; --build-timeout sets the limit"
        return Measurement(job, "timeout", message=message, extra={"build_timeout_s": limits.build_s})

    def _has_news(self, phase: Phase, limits: Limits) -> bool:
        if phase != "building":
            return self._jobs.poll(_patience_s(phase, limits))
        started = time.monotonic()
        while not self._jobs.poll(min(_LOOK_S, limits.build_s)):
            self._silent_s = round(time.monotonic() - started, 1)
            if self._silent_s >= limits.build_s or self._is_overdue(self._silent_s):
                return False
        return True

    def stop(self) -> None:
        """Has the supervisor kill it. Any thread may call this."""
        with contextlib.suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)

    def retire(self, gently: bool) -> None:
        """Ending a GPU context stalls the device, so a gentle end waits until nobody is confirming."""
        if gently and self._setup.device.kind != "cpu":
            with DeviceLock(self._setup.device) as lock:
                lock.hold("background")
                self._end()
        self._end()
        self._jobs.close()
        self._lifeline.close()

    def _end(self) -> Ending | None:
        self.stop()
        with (
            contextlib.suppress(EOFError, OSError),
            Connection(os.dup(self._lifeline.fileno())) as supervisor,
        ):
            if self._ending is None and not self._is_stuck:
                if supervisor.poll(_CLEAN_UP_S):
                    self._ending = supervisor.recv()
                else:
                    self._is_stuck = True
        return self._ending

    def _last_words(self, job: Job, limits: Limits) -> Measurement:
        ending = self._end()
        if self._is_stuck:
            cause = f"the process of {job.candidate.variant} has not ended after {_CLEAN_UP_S:g} s"
            raise UserError(f"{cause}; the device's driver may be stuck. No result is lost")
        if ending is None:
            raise self._server.failure()
        status: Status = "crash"
        extra = {}
        if ending.broken_limit:
            cause = ending.broken_limit
        elif ending.exit_code == -signal.SIGALRM:
            status, extra = "timeout", {"timeout_s": limits.run_s}
            cause = f"still running after {limits.run_s:g} s; --timeout sets the limit"
        elif ending.exit_code == -signal.SIGKILL:
            cause = "the process was killed by SIGKILL, which often means that the machine ran out of memory"
        elif ending.exit_code < 0:
            number = -ending.exit_code
            name = {known.value: known.name for known in signal.Signals}.get(number, f"signal {number}")
            cause = f"the process died of {name} ({signal.strsignal(number)})"
        else:
            cause = f"the process exited with status {ending.exit_code}"
        return Measurement(
            job, status, message=f"{cause}\n{_without_our_frames(ending.output)}".strip(), extra=extra
        )


def _may_preload_triton(job: Job, setup: Setup) -> bool:
    """It saves over a second a trial, but Triton reads some variables as it is imported."""
    source = job.candidate.source
    sets_variables = "environ" in source or "putenv" in source
    is_one_of_many = job.stage == "screen" or (job.stage == "confirm" and not job.tests)
    return is_one_of_many and setup.device.kind != "cpu" and "triton" in source and not sets_variables


def _patience_s(phase: Phase, limits: Limits) -> float | None:
    return {"waiting": None, "building": limits.build_s, "running": limits.build_s + limits.run_s}[phase]


def _without_our_frames(output: str) -> str:
    """Python's dump of a fatal error goes on through the harness's own stack, and every loaded module."""
    lines = output.partition("\nExtension modules:")[0].splitlines()
    return "\n".join(line for line in lines if not line.startswith('  File "') or "/submission" in line)
