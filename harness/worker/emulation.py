"""The backend of a job without the card. It runs the file on the CPU.

Each kernel is compiled for the judge's GPU. HIP kernels run in the gfx950 emulator.
Any other launch is skipped, and the answer is then not checked.
"""

import contextlib
import importlib.util
import os
import re
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from torch import Tensor, UntypedStorage

from harness.records import Status
from harness.toolchains.errors import Fault
from harness.toolchains.gfx950.emulator import describe_schedule
from harness.toolchains.libraries import equivalents_file
from harness.worker.absent_libraries import AbsentLibraries
from harness.worker.backend import CpuBackend
from harness.worker.cardless_builds import CardlessBuilds
from harness.worker.cardless_triton import CardlessTriton, describe_failure
from harness.worker.cardless_verdict import Skipped, why_unchecked
from harness.worker.findings import Findings
from harness.worker.messages import Setup
from harness.worker.pretend_gpu import AsOnTheCard, pretending
from harness.worker.snapshot import WrongAnswer
from harness.worker.tensors import tensors
from harness.worker.verify import Kernel

_GPU_LIBRARY = re.compile(r"lib(?:amd|hip|roc|hsa|cu|nv)")


class Emulation(CpuBackend):
    def __init__(
        self, setup: Setup, scratch: Path, building: Callable[[], AbstractContextManager[None]]
    ) -> None:
        super().__init__(setup.problem.timing)
        self._device, self._building = setup.device, building
        self._problem_text = "".join(setup.problem.files.values())
        self.findings = Findings()
        self.place = "cpu"  # or `meta`, for inputs that are too large to make
        self._builds = CardlessBuilds(setup.device, setup.cache, self.findings)
        self.libraries = AbsentLibraries(
            setup.device.arch, equivalents_file(setup.problem), scratch, self.findings
        )
        self._triton: CardlessTriton | None = None
        self._exposed: set[int] = set()
        self._in_use: list[UntypedStorage] = []
        self._input_names: dict[int, str] = {}
        self._namespace: dict[str, Any] = {}
        self._calls, self._printed, self._source = 0, "", ""
        self.extra: dict[str, Any] = {}
        if emulator := self._builds.emulator:
            self.findings.on_skip = emulator.stop
        self._is_in_the_file = False

    def install(self, source: str) -> None:
        """Changes the process for good, so it is for a worker alone."""
        self._source = source
        for name in ("TORCH_CUDA_ARCH_LIST", "PYTORCH_ROCM_ARCH", "TRITON_INTERPRET"):
            os.environ.pop(name, None)  # the user's own, which the judge does not have
        if re.search("triton|aiter", source + self._problem_text) and importlib.util.find_spec("triton"):
            self._triton = CardlessTriton(self._device, self.findings, self._building)
        sys.meta_path.insert(0, self.libraries)
        sys.addaudithook(self._hear)

    def _hear(self, event: str, args: tuple[Any, ...]) -> None:
        """The programs and libraries that a file calls are the judge's. Some would change this machine."""
        if event in ("subprocess.Popen", "os.system") and self._is_in_the_file and self._is_the_files_call():
            command = args[0] if event == "os.system" else args[1]
            words = (
                os.fsdecode(command).split() if isinstance(command, str | bytes) else list(map(str, command))
            )
            self.findings.unanswered.append(f"the command `{' '.join(words[:4])}`")
            raise PermissionError("a check without the card runs no other program")
        if (
            event == "ctypes.dlopen"
            and self._is_in_the_file
            and _GPU_LIBRARY.match(os.path.basename(str(args[0])))
        ):
            self.findings.unanswered.append(f"the library {args[0]}")

    def _is_the_files_call(self) -> bool:
        frame = sys._getframe(2)
        while frame.f_back and frame.f_globals.get("__name__") in ("subprocess", "os"):
            frame = frame.f_back
        return frame.f_globals is self._namespace

    def load_inline(self, given: dict[str, Any], library: Path) -> Any:
        return self._builds.load_inline(given, library, lambda: AsOnTheCard(self._expose, self.place))

    def importing(self, namespace: dict[str, Any]) -> AbstractContextManager[None]:
        self._namespace = namespace
        return self._as_on_the_card(schedule=0)

    def watched(self, kernel: Kernel) -> Kernel:
        """Each call has another order of waves and workgroups."""

        def call(data: Any) -> Any:
            self._input_names = {
                tensor.untyped_storage().data_ptr(): f"data{path}" for path, tensor in tensors(data).items()
            }
            self._calls += 1
            self.findings.skipped_earlier = len(self.findings.not_run)
            with self._as_on_the_card(schedule=self._calls - 1):
                output = kernel(data)
            if (
                self.findings.not_run[self.findings.skipped_earlier :]
                or self.findings.lacks
                or self.findings.rejections
            ):
                raise Skipped
            return output

        return call

    def verdict(self, error: BaseException | None) -> tuple[Status, str] | None:
        """Where the job's end means something else here than on a card. It also fills in `extra`."""
        found = self.findings
        unchecked = error and why_unchecked(error, found, self.libraries.imported)
        is_tritons = self._triton is not None and any(error is one for one in self._triton.failures)
        with self._building():
            notes = [*found.not_compiled, *self._builds.build_unreached(self._source, self._namespace)]
        if self._triton:
            notes += self._triton.notes(self._namespace, error)
        self.extra = {
            "kernels": found.kernels,
            "not_compiled": list(dict.fromkeys(notes)),
            "stood_in": list(dict.fromkeys(found.stood_in)),
            "printed": self._printed,
        }
        if found.rejections:
            return "compile_error", found.rejections[0]
        if is_tritons:
            return "compile_error", describe_failure(error)
        if unchecked:
            self.extra["unchecked"] = (
                "compiled" if found.kernels and not found.not_compiled else "not_emulated"
            )
            return "runtime_error", found.not_compiled[0] if found.not_compiled else unchecked
        if isinstance(error, Fault):
            return "runtime_error", str(error)
        if isinstance(error, WrongAnswer) and self._calls > 1 and found.kernels:
            order = describe_schedule(self._calls - 1)
            return "wrong", f"{error}\nIn this call the waves and workgroups ran {order}."
        return None

    @contextlib.contextmanager
    def _as_on_the_card(self, schedule: int) -> Iterator[None]:
        if emulator := self._builds.emulator:
            emulator.begin(schedule)
            if self.place == "meta":
                emulator.stop()
        self._mark_as_in_the_file(True)
        try:
            with pretending(self._device.arch), AsOnTheCard(self._expose, self.place):
                yield
        finally:
            self._mark_as_in_the_file(False)
            self._in_use.clear()
            if emulator := self._builds.emulator:
                self._printed = self._printed or emulator.printed
                emulator.raise_trouble()

    def _mark_as_in_the_file(self, is_in: bool) -> None:
        self._is_in_the_file = is_in
        if self._triton:
            self._triton.is_compiling = is_in

    def _expose(self, tensor: Tensor) -> None:
        """Lets kernels touch the tensor's storage for as long as it lives."""
        storage = tensor.untyped_storage()
        # On a card, the address of a temporary stays good for a launch that is queued at once.
        self._in_use.append(storage)
        if (
            (address := storage.data_ptr())
            and address not in self._exposed
            and (emulator := self._builds.emulator)
        ):
            form = f"{str(tensor.dtype).removeprefix('torch.')} {tuple(tensor.shape)}"
            if emulator.allow(
                f"{self._input_names.get(address, 'a tensor')} of {form}", address, storage.nbytes()
            ):
                self._exposed.add(address)
                weakref.finalize(storage, self._exposed.discard, address)
                weakref.finalize(storage, emulator.forbid, address)
