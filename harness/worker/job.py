"""A worker's life: import one candidate, measure it, and end. So no trial can change the next."""

import contextlib
import importlib.util
import linecache
import os
import re
import sys
import tempfile
import traceback
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from harness.errors import UserError
from harness.memory import chain, lack_of_memory
from harness.records import Device, Job, Measurement, Status
from harness.toolchains.libraries import offer_cutlass
from harness.variants.source_map import lines_above
from harness.worker.building.builds import Builds
from harness.worker.building.compiler_cache import CompileError
from harness.worker.building.jit import CAUGHT, JitWatch
from harness.worker.cardless.check import check_without_card
from harness.worker.cardless.emulation import Emulation
from harness.worker.effects.dependencies import DependencyWatch
from harness.worker.effects.log import EffectLog
from harness.worker.effects.own_code import MODULE, is_own_file
from harness.worker.modes.check import check
from harness.worker.modes.confirm import confirm
from harness.worker.modes.floor import floor
from harness.worker.modes.profile import profile
from harness.worker.modes.screen import screen
from harness.worker.modes.trial import EMULATED_STRESS_CALLS, STRESS_CALLS, Trial
from harness.worker.process.device_lock import Hold
from harness.worker.process.lease import DeviceLease
from harness.worker.process.messages import Dependency, Setup
from harness.worker.process.supervisor import tail
from harness.worker.timing.backend import open_backend, within_its_share
from harness.worker.timing.detection import detect_timing
from harness.worker.verify.isolation import Isolation
from harness.worker.verify.redirect import redirected
from harness.worker.verify.redzones import RedZones
from harness.worker.verify.reference import Reference
from harness.worker.verify.slow_inputs import SlowInputs
from harness.worker.verify.snapshot import WrongAnswer
from harness.worker.verify.verifier import Instruments, Kernel

MODES = {"check": check, "screen": screen, "confirm": confirm, "profile": profile}
_DISK_FULL = ("No space left on device", "Disk quota exceeded")
_MESSAGE_CHARACTERS = 4_000
_TEMPORARY = "tmp"
_SEVERAL_QUEUES = re.compile(r"stream|graph", re.IGNORECASE)
# Freeing and allocating wait for the driver, which other workers keep busy. So a little memory is kept.
_KEPT_WHILE_WAITING, _KEPT_UNTIL_THE_END = 2**29, 2**31


def serve(connection: Connection, scratch: Path) -> None:
    with contextlib.suppress(EOFError):
        setup, job = connection.recv()
        try:
            connection.send(JobRunner(setup, job, scratch, connection.send).run())
        except UserError as error:
            connection.send(error)
        except OSError as error:
            connection.send(UserError(f"a worker cannot use its folder: {error.strerror}", scratch.parent))
        connection.recv()  # the tuner ends this process, at a moment when that disturbs no timing


class JobRunner:
    def __init__(self, setup: Setup, job: Job, scratch: Path, send: Callable[[Any], None]) -> None:
        assert job.stage == "check" or setup.device.kind != "emulate", "an emulator's time means nothing"
        self._setup, self._job, self._scratch = setup, job, scratch
        self._lease = lease = DeviceLease(setup, send)
        self._folder = scratch / "candidate"
        self._folder.mkdir()
        self._effects: EffectLog | None = None
        self._watch = DependencyWatch(
            lambda *found: send(Dependency(*found)), lease.claim_files, [scratch, setup.cache]
        )
        _prepare_environment(setup.device, scratch)
        is_later_round = job.stage == "confirm" and not (job.stress or setup.problem.leaderboard)  # no judge
        if setup.device.kind == "cuda" and (job.stage == "screen" or is_later_round):
            _open_one_queue(job.candidate.source)
        with lease.building():
            self._emulation = (
                Emulation(setup, scratch, lease.building) if setup.device.kind == "emulate" else None
            )
            self._jit = JitWatch(lease.building)
            self._builds = Builds(setup, job, self._folder, self._jit, self._watch, self._emulation)
            self._on_cpu = setup.device.kind in ("cpu", "emulate")
            if self._emulation:
                self._emulation.install(job.candidate.source, job.is_traced)
            self._reference = Reference(setup.problem, scratch / "problem", self._on_cpu)

    def run(self) -> Measurement:
        if self._job.stage == "floor":
            return floor(self._setup, self._job, self._reference, self._lease)
        trial = self._trial()
        status, message = self._attempt(trial)
        self._watch.finish()
        extra = trial.extra | self._builds.extra | (self._emulation.extra if self._emulation else {})
        if self._builds.with_stand_in and (
            self._on_cpu or "launch_counted" in extra or trial.timing.clock == "host"
        ):
            extra["stand_in_timed"] = True
        if self._effects and status == "ok":
            extra["effects"] = self._effects.entries()
        if new_inputs := self._job.earlier.count(self._job.shape):
            extra["new_inputs"] = new_inputs
        if any(sign in message for sign in _DISK_FULL):
            remedy = "free some space here and in the temporary folder, then run again; no result is lost"
            raise UserError(f"the disk is full; {remedy}", self._setup.cache)
        figures = trial.protocol, trial.samples_us, self._lease.build_s
        return Measurement(self._job, status, *figures, message, extra, is_light=trial.is_light)

    def _trial(self) -> Trial:
        problem, job = self._setup.problem, self._job
        timing, by_evaluator = problem.timing, False
        if problem.evaluator and job.stage != "check":
            with self._lease.building():
                method = detect_timing(problem, job.shape, self._setup.cache)
            os.environ.update(method.environment)
            timing, by_evaluator = method.timing, not (method.needs_gpu and self._on_cpu)
        backend = self._emulation or open_backend(self._setup.device, timing)
        red_zones = None if self._emulation else RedZones(backend.device_type)
        isolation = Isolation(self._reference.modules)
        screened = job.shape if job.stage == "screen" else None
        is_in_a_search = job.stage != "check" or job.is_ahead
        cache, device = self._setup.cache, self._setup.device
        kept = SlowInputs(self._reference, cache, device, screened) if is_in_a_search else None
        self._instruments = Instruments(
            self._reference, backend, self._lease, isolation, red_zones, self._before_timing, kept
        )
        stress_calls = EMULATED_STRESS_CALLS if self._emulation else STRESS_CALLS
        return Trial(job, self._instruments, timing, by_evaluator, stress_calls)

    def _before_timing(self) -> None:
        self._watch.stop_watching_variables()
        self._jit.raise_what_was_caught()  # now, since the same kernel may yet compile for a test

    def _attempt(self, trial: Trial) -> tuple[Status, str]:
        job, backend = self._job, self._instruments.backend
        is_brief = job.stage == "screen" and self._setup.is_light
        mode = partial(check_without_card, emulation=self._emulation) if self._emulation else MODES[job.stage]
        try:
            kernel = self._import(trial)
            if self._lease.build_s > 1:
                trial.extra["import_s"] = round(self._lease.build_s, 1)
            self._warm_up(is_brief)
            timing_hold: Hold = "screening" if job.stage == "screen" or job.is_ahead else "alone"
            with self._lease.using_device("shared" if self._emulation else timing_hold):
                try:
                    trial.extra["calls_checked"] = mode(trial, kernel).calls
                except BaseException as error:
                    for link in chain(error):  # its frames keep tensors, whose memory others need next
                        traceback.clear_frames(link.__traceback__)
                    raise
                finally:
                    kernel = sys.modules[MODULE] = None  # type: ignore[assignment]
                    backend.release(unless_under=_KEPT_UNTIL_THE_END * is_brief)
        except BaseException as error:
            if isinstance(error, WrongAnswer) and error.input:
                trial.extra["input"] = error.input
            return self._verdict(error)
        return self._verdict(None)

    def _warm_up(self, is_brief: bool) -> None:
        """Does what a new process must do once, without having the device to itself."""
        job, backend, kept = self._job, self._instruments.backend, self._instruments.slow_inputs
        with self._lease.using_device("shared" if self._on_cpu else "background"):
            backend.start()
        if kept and (tests := job.tests[: job.required_tests] if job.stage == "screen" else job.tests):
            # It may take the host a minute, and screening must not wait for that.
            with self._lease.using_device("none" if job.is_ahead and not self._on_cpu else "background"):
                kept.prepare(tests)
                backend.release(unless_under=_KEPT_WHILE_WAITING)
        if not self._on_cpu and not (kept and kept.is_slow(job.shape)):
            with self._lease.using_device("background" if is_brief else "shared"):
                with within_its_share(self._setup.workers):
                    self._reference.warm_up(job.shape)
                backend.release(unless_under=_KEPT_WHILE_WAITING * is_brief)

    def _verdict(self, error: BaseException | None) -> tuple[Status, str]:
        ending = error
        try:
            self._jit.raise_what_was_caught()
        except Exception as caught:  # whatever went wrong afterwards follows from it
            error = caught
        if self._emulation and (verdict := self._emulation.verdict(error, ending)):
            return verdict[0], verdict[1][:_MESSAGE_CHARACTERS]
        if error is None:
            return "ok", ""
        if isinstance(error, WrongAnswer):
            return "wrong", str(error)[:_MESSAGE_CHARACTERS]
        if lack := lack_of_memory(error):
            is_wrapped = lack is not error and not isinstance(error, UserError)  # which is our own wrapping
            wrapper = f"\nIt ended as {type(error).__name__}: {error}" if is_wrapped else ""
            return "runtime_error", self._describe(lack) + wrapper[:_MESSAGE_CHARACTERS]
        if isinstance(error, UserError):
            raise error
        if isinstance(error, CompileError) or self._jit.raised(error):
            kind = "" if isinstance(error, CompileError) else f"{type(error).__name__}: "
            said = f"{kind}{error}"[:_MESSAGE_CHARACTERS]
            if CAUGHT in getattr(error, "__notes__", ()):
                said = "\n".join([said, CAUGHT, *self._own_lines(error)])
            return "compile_error", said
        return "runtime_error", self._describe(error)

    def _import(self, trial: Trial) -> Kernel:
        source, path = self._job.candidate.source, self._folder / "submission.py"
        path.write_text(source, encoding="utf-8")
        os.chdir(self._folder)
        spec = importlib.util.spec_from_file_location(MODULE, path)
        assert spec and spec.loader
        module: Any = importlib.util.module_from_spec(spec)
        sys.modules[MODULE] = module
        # Redirecting slows each of torch's functions, so nothing that is timed has it.
        redirects = self._job.stage == "check" and self._setup.device.kind == "cpu" and "cuda" in source
        isolation, red_zones = self._instruments.isolation, self._instruments.red_zones
        self._watch.start(source)
        if self._job.stage == "confirm" and self._job.tests:  # once for each finalist, since it takes time
            self._effects = EffectLog(source, isolation)
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._lease.building())
            stack.enter_context(isolation.inside())
            if redirects:
                stack.enter_context(redirected())
            if self._emulation:
                stack.enter_context(self._emulation.importing(vars(module)))
                trial.trace.doubts_errors = True
            if red_zones:  # a workspace may be made here
                stack.enter_context(red_zones.watching())
            isolation.call(trial.trace.around(spec.loader.exec_module), module)
            kernel = isolation.call(trial.trace.around(self._reference.kernel_of), module)
        if self._effects:
            self._effects.end_import()
        kernel = redirected()(kernel) if redirects else kernel
        return self._emulation.watched(kernel) if self._emulation else kernel

    def _describe(self, error: BaseException) -> str:
        """The exception first, then the candidate's own lines that led to it, then what it printed."""
        parts = ["".join(traceback.format_exception_only(error)).strip()[-_MESSAGE_CHARACTERS:]]
        parts += self._own_lines(error)
        if printed := tail(self._scratch / "output"):
            parts.append(f"It printed:\n{printed}")
        return "\n".join(parts)

    def _own_lines(self, error: BaseException) -> list[str]:
        above = lines_above(self._job.candidate.source)
        return [
            f"  line {above[module] + line} of the rendered file, in {frame.f_code.co_name}: "
            + linecache.getline(frame.f_code.co_filename, line).strip()
            for frame, line in traceback.walk_tb(error.__traceback__)
            if is_own_file(frame.f_code.co_filename) and (module := frame.f_globals.get("__name__")) in above
        ][-20:]


def _prepare_environment(device: Device, scratch: Path) -> None:
    # torch.compile's cache would otherwise follow TMPDIR and end with the worker.
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", f"{tempfile.gettempdir()}/torchinductor_{os.getuid()}")
    # Apart from our own files, since a candidate may clear it.
    os.environ["TMPDIR"] = tempfile.tempdir = str(scratch / _TEMPORARY)
    (scratch / _TEMPORARY).mkdir(exist_ok=True)
    offer_cutlass()
    os.environ["TORCH_EXTENSIONS_DIR"] = str(scratch / "extensions")
    if device.kind == "cuda":
        _show_only(device.index, "CUDA_VISIBLE_DEVICES")
        digits = device.arch.removeprefix("sm_")
        version = f"{digits[:-1]}.{digits[-1]}"
        specific = f"{version}a" in os.environ.get("TORCH_CUDA_ARCH_LIST", "")
        os.environ["TORCH_CUDA_ARCH_LIST"] = f"{version}a" if specific else version
    elif device.kind == "rocm":
        _show_only(device.index, "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
        os.environ["PYTORCH_ROCM_ARCH"] = device.arch


def _open_one_queue(source: str) -> None:
    """The driver makes one context at a time, and over twice as fast with one hardware queue as with 8."""
    if not _SEVERAL_QUEUES.search(source):
        os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "1")


def _show_only(index: int, variable: str, alias: str = "") -> None:
    visible = os.environ.get(variable) or os.environ.get(alias)
    os.environ.pop(alias, None)
    os.environ[variable] = visible.split(",")[index].strip() if visible else str(index)
