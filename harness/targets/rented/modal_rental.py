"""Renting a GPU from Modal, as one sandbox at a time, within a limit on their time together.

Three things end a sandbox whose driver was killed: its app is ephemeral, it is idle once the agent has
given up, and it has a timeout.
"""

import contextlib
import importlib
import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from harness.errors import UserError
from harness.kernelbot.gpus import spell_gpu
from harness.targets.rented.modal_image import GPUS, judges_image
from harness.targets.rented.protocol import FIRST_WORDS, Pipe
from harness.targets.target import TargetLost

CORES = 8  # unless --jobs says otherwise
_MIB_A_CORE = 4096
_IDLE_S = 30
_SHORTEST_S, _LONGEST_S = 60, 24 * 3600
_PIECE = 2**20  # what one write may hold


@contextlib.contextmanager
def rental(
    gpu: str, cores: int, seconds: float, confirm: Callable[[str], bool], note: Callable[[str], None]
) -> Iterator[Callable[[], Pipe]]:
    """Gives a function that starts a sandbox."""
    if (gpu := spell_gpu(gpu)) not in GPUS:
        raise UserError(f"Modal has no {gpu} of the judge's; choose from: {', '.join(GPUS)}")
    if not _SHORTEST_S <= seconds <= _LONGEST_S:
        raise UserError("--max-time must be from 1m to 24h")
    try:
        modal = importlib.import_module("modal")
    except ModuleNotFoundError:
        raise UserError(
            "--target modal needs Modal's SDK; run `pip install modal`, and `modal setup`"
        ) from None
    size = f"one {gpu}, {cores} cores and {cores * _MIB_A_CORE // 1024} GiB"
    note(f"Plan: rent {size} from your Modal account, for at most {seconds / 60:g} minutes (--max-time).")
    if not confirm("Modal will charge you for the time used. Go on?"):
        raise UserError("nothing was rented")
    note("starting a container; the first time, Modal takes some minutes to build its image")
    first_start: list[float] = []

    def start() -> Pipe:
        left_s = seconds - (time.monotonic() - first_start[0] if first_start else 0)
        if left_s < _SHORTEST_S / 2:
            raise TargetLost(f"the {seconds / 60:g} minutes of --max-time are over")
        with _in_our_words(modal):
            resources = {"gpu": GPUS[gpu], "cpu": float(cores), "memory": cores * _MIB_A_CORE}
            lifetime = {"timeout": math.floor(left_s), "idle_timeout": _IDLE_S}
            sandbox = modal.Sandbox.create(app=app, image=judges_image(modal), **resources, **lifetime)
            first_start.append(time.monotonic())
            return _SandboxPipe(sandbox, modal.Error)

    with contextlib.ExitStack() as stack:
        with _in_our_words(modal):
            stack.enter_context((app := modal.App("kernel-harness")).run())
        try:
            yield start
        finally:
            stack.close()  # with no exception in hand, since Modal would swallow a Ctrl-C


@contextlib.contextmanager
def _in_our_words(modal: Any) -> Iterator[None]:
    try:
        yield
    except modal.exception.AuthError:
        raise UserError("Modal does not know you; log in with `modal setup`") from None
    except modal.Error as error:
        raise UserError(f"Modal failed: {error}") from None


class _SandboxPipe:
    def __init__(self, sandbox: Any, errors: type[Exception]) -> None:
        self._sandbox, self._errors, self._ending = sandbox, (errors, OSError), ""
        try:
            self._process = sandbox.exec("python", "-P", "-c", FIRST_WORDS, bufsize=1)
        except BaseException:
            self.close()
            raise

    def send(self, line: str) -> None:
        try:
            for start in range(0, len(line), _PIECE):
                self._process.stdin.write(line[start : start + _PIECE])
                self._process.stdin.drain()
        except self._errors as error:
            raise OSError(str(error)) from None

    def lines(self) -> Iterable[str]:
        try:
            yield from self._process.stdout
            self._ending = self._process.stderr.read().strip().rpartition("\n")[2]
        except self._errors as error:
            self._ending = str(error)

    def why_closed(self) -> str:
        return f"Modal's container ended as it started: {self._ending or 'it gave no reason'}"

    def close(self) -> None:
        with contextlib.suppress(*self._errors):
            self._sandbox.terminate()
