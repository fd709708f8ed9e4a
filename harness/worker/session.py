"""A worker's life: set up once, then import and measure one candidate after another."""

import contextlib
import gc
import importlib.util
import os
import shutil
import sys
import sysconfig
import tempfile
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from harness.errors import UserError
from harness.records import Device, Job, Measurement, Status
from harness.worker.backend import open_backend
from harness.worker.builds import Builds
from harness.worker.compiler_cache import CompileError
from harness.worker.emulation import Emulation
from harness.worker.jit import JitWatch
from harness.worker.keeper import tail
from harness.worker.messages import NeedsFreshProcess, Setup
from harness.worker.redirect import redirected
from harness.worker.reference import Reference
from harness.worker.rehearsal import rehearse
from harness.worker.trial import EMULATED_STRESS_CALLS, STRESS_CALLS, Trial
from harness.worker.turn import Turn
from harness.worker.verify import Kernel, WrongAnswer

_DISK_FULL = ("No space left on device", "Disk quota exceeded")
_MESSAGE_CHARACTERS = 4_000
_TEMPORARY = "tmp"


def serve(connection: Connection, scratch: Path) -> None:
    session = None
    with contextlib.suppress(EOFError):
        setup = connection.recv()
        while job := connection.recv():
            try:
                session = session or Session(setup, scratch, Turn(setup, connection.send))
                connection.send(session.run(job))
            except (UserError, NeedsFreshProcess) as error:
                connection.send(error)
            except OSError as error:
                connection.send(
                    UserError(f"a worker cannot use its folder: {error.strerror}", scratch.parent)
                )


class Session:
    def __init__(self, setup: Setup, scratch: Path, turn: Turn) -> None:
        self._setup, self._scratch, self._turn = setup, scratch, turn
        _prepare_environment(setup.device, scratch)
        with turn.building():
            self._emulation = Emulation(setup) if setup.device.kind == "emulate" else None
            self._builds = Builds(setup, turn, self._emulation)
            self._jit = JitWatch(turn.building)
            self._on_cpu = setup.device.kind in ("cpu", "emulate")
            self._reference = Reference(setup.problem, scratch / "problem", self._on_cpu)
        self._backend = self._emulation or open_backend(setup.device, setup.problem.timing)
        self._jobs_run = 0

    def run(self, job: Job) -> Measurement:
        assert job.stage == "check" or not self._emulation, "an emulator's time means nothing"
        os.truncate(self._scratch / "output", 0)
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        self._turn.start_job()
        self._builds.start_job(folder, may_skip_headers=job.stage == "screen")
        if self._emulation:
            self._emulation.start_job()
        trial = self._trial(job)
        status, message = self._attempt(trial, job, folder)
        extra = trial.extra | self._builds.extra | (self._emulation.extra if self._emulation else {})
        if any(sign in message for sign in _DISK_FULL):
            remedy = "free some space here and in the temporary folder, then run again; no result is lost"
            raise UserError(f"the disk is full; {remedy}", self._setup.cache)
        os.chdir(self._scratch)
        (self._scratch / _TEMPORARY).mkdir(exist_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        self._jobs_run += 1
        return Measurement(job, status, trial.protocol, trial.samples_us, self._turn.build_s, message, extra)

    def _trial(self, job: Job) -> Trial:
        problem, backend = self._setup.problem, self._backend
        timing, by_evaluator = problem.timing, False
        if problem.evaluator and job.stage != "check":
            with self._turn.building():
                method = rehearse(problem, job.shape, self._setup.cache)
            os.environ.update(method.environment)
            timing, by_evaluator = method.timing, not (method.needs_gpu and self._on_cpu)
            backend = open_backend(self._setup.device, timing)
        stress_calls = EMULATED_STRESS_CALLS if self._emulation else STRESS_CALLS
        return Trial(job, self._reference, backend, self._turn, timing, by_evaluator, stress_calls)

    def _attempt(self, trial: Trial, job: Job, folder: Path) -> tuple[Status, str]:
        try:
            # Redirecting slows each of torch's functions, so nothing that is timed has it.
            is_cpu_check = job.stage == "check" and self._setup.device.kind == "cpu"
            redirects = is_cpu_check and "cuda" in job.candidate.source
            with self._turn.building(), redirected() if redirects else contextlib.nullcontext():
                kernel = self._import(job.candidate.source, folder)
            kernel = redirected()(kernel) if redirects else kernel
            if not self._jobs_run:
                with self._turn.using_device("shared"):
                    self._backend.start()
                    self._reference.warm_up(job.shape)
                    self._backend.release()
                gc.freeze()  # so that the collection after each job looks at little
            with self._turn.using_device("shared" if self._emulation else "alone"):
                try:
                    trial.run(kernel)
                except BaseException as error:
                    _drop_locals(error)
                    raise
                finally:
                    kernel = sys.modules["submission"] = None  # type: ignore[assignment]
                    self._backend.release()
        except (UserError, NeedsFreshProcess):
            raise
        except BaseException as error:
            return self._verdict(error, folder)
        return "ok", ""

    def _verdict(self, error: BaseException, folder: Path) -> tuple[Status, str]:
        if self._emulation and (verdict := self._emulation.verdict(error)):
            return verdict[0], verdict[1][:_MESSAGE_CHARACTERS]
        if isinstance(error, WrongAnswer):
            return "wrong", str(error)[:_MESSAGE_CHARACTERS]
        if isinstance(error, CompileError):
            return "compile_error", str(error)[:_MESSAGE_CHARACTERS]
        if self._jit.raised(error):
            return "compile_error", f"{type(error).__name__}: {error}"[:_MESSAGE_CHARACTERS]
        return "runtime_error", self._describe(error, folder / "submission.py")

    def _import(self, source: str, folder: Path) -> Kernel:
        path = folder / "submission.py"
        path.write_text(source, encoding="utf-8")
        os.chdir(folder)
        spec = importlib.util.spec_from_file_location("submission", path)
        assert spec and spec.loader
        module: Any = importlib.util.module_from_spec(spec)
        sys.modules["submission"] = module
        environment = dict(os.environ)
        with self._emulation.importing(vars(module)) if self._emulation else contextlib.nullcontext():
            spec.loader.exec_module(module)
        if self._jobs_run and environment != os.environ:
            raise NeedsFreshProcess  # runtimes read their settings only once
        kernel: Kernel = module.custom_kernel
        return self._emulation.watched(kernel) if self._emulation else kernel

    def _describe(self, error: BaseException, submission: Path) -> str:
        """The exception first, then the candidate's own lines that led to it, then what it printed."""
        parts = ["".join(traceback.format_exception_only(error)).strip()[-_MESSAGE_CHARACTERS:]]
        for frame in traceback.extract_tb(error.__traceback__)[-20:]:
            if frame.filename == str(submission):
                parts.append(f"  line {frame.lineno} of the rendered file, in {frame.name}: {frame.line}")
        if printed := tail(self._scratch / "output"):
            parts.append(f"It printed:\n{printed}")
        return "\n".join(parts)


def _drop_locals(error: BaseException) -> None:
    """A traceback keeps its frames' tensors alive, and the next holder of the device needs their memory."""
    seen: set[int] = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        traceback.clear_frames(link.__traceback__)
        link = link.__cause__ or link.__context__


def _prepare_environment(device: Device, scratch: Path) -> None:
    # torch.compile's cache would otherwise follow TMPDIR and end with the worker.
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", f"{tempfile.gettempdir()}/torchinductor_{os.getuid()}")
    # Apart from our own files, since a candidate may clear it.
    os.environ["TMPDIR"] = tempfile.tempdir = str(scratch / _TEMPORARY)
    (scratch / _TEMPORARY).mkdir(exist_ok=True)
    os.environ["TORCH_EXTENSIONS_DIR"] = str(scratch / "extensions")
    # ninja is installed beside python, which is not on PATH unless the environment was activated.
    os.environ["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), sysconfig.get_path("scripts")])
    if device.kind == "cuda":
        _show_only(device.index, "CUDA_VISIBLE_DEVICES")
        digits = device.arch.removeprefix("sm_")
        version = f"{digits[:-1]}.{digits[-1]}"
        specific = f"{version}a" in os.environ.get("TORCH_CUDA_ARCH_LIST", "")
        os.environ["TORCH_CUDA_ARCH_LIST"] = f"{version}a" if specific else version
    elif device.kind == "rocm":
        _show_only(device.index, "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
        os.environ["PYTORCH_ROCM_ARCH"] = device.arch


def _show_only(index: int, variable: str, alias: str = "") -> None:
    visible = os.environ.get(variable) or os.environ.get(alias)
    os.environ.pop(alias, None)
    os.environ[variable] = visible.split(",")[index].strip() if visible else str(index)
