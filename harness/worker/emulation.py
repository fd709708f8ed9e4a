"""The worker's side of the gfx950 emulator: it takes the place of `load_inline`, and of the GPU."""

import contextlib
import os
import re
import shlex
import weakref
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import Tensor, UntypedStorage

from harness.records import Status
from harness.toolchains.gfx950.build import Builder
from harness.toolchains.gfx950.emulator import Emulator, describe_schedule
from harness.toolchains.gfx950.errors import Fault, NotEmulated, Rejected
from harness.toolchains.gfx950.resources import Resources
from harness.toolchains.gfx950.toolchain import find_clang
from harness.toolchains.gfx950.triton_launches import compile_instead_of_launching
from harness.worker.backend import CpuBackend
from harness.worker.compiler_cache import CompileError
from harness.worker.messages import Setup
from harness.worker.pretend_gpu import GpuLibraries, pretending
from harness.worker.snapshot import WrongAnswer
from harness.worker.tensors import tensors
from harness.worker.verify import Kernel

_TORCH_HEADER = re.compile(
    r'^[ \t]*#[ \t]*include[ \t]*[<"]((?:torch|ATen|c10|pybind11)/[^>"]*)', re.MULTILINE
)
_NO_CARD = re.compile(r"without CUDA|not compiled with CUDA|NVIDIA driver|No \w+ GPUs|amdhip64|hiprtc|hipcc")
_ERRORS_OF_STAND_INS = (TypeError, AttributeError, ImportError)


class Emulation(CpuBackend):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup.problem.timing)
        self._builder = Builder(find_clang(), setup.cache)
        self._emulator = Emulator(self._builder.runtime())
        self._exposed: set[int] = set()
        self._in_use: list[UntypedStorage] = []
        self._input_names: dict[int, str] = {}
        self.extra: dict[str, Any] = {"kernels": []}
        self._libraries = GpuLibraries(lambda: compile_instead_of_launching(self._skipped))
        self._skipped_kernels: set[str] = set()
        self._calls = 0

    def load_inline(self, given: dict[str, Any], library: Path) -> str:
        """Builds what `load_inline` was given. Torch would hipify it, which the renaming stands in for."""
        device, host = (_hipified(given.get(key)) for key in ("cuda_sources", "cpp_sources"))
        if not device.strip():
            raise NotEmulated("a `load_inline` without `cuda_sources`")
        if header := _TORCH_HEADER.search(f"{device}\n{host}"):
            raise NotEmulated(f"torch's headers ({header[1]}); launch through ctypes instead")
        flags = [
            *_preprocessor_flags(_words(given.get("extra_cflags"))),
            *_words(given.get("extra_cuda_cflags")),
        ]
        flags += [f"-I{os.path.abspath(path)}" for path in given.get("extra_include_paths") or ()]
        try:
            compiled = self._builder.compile(device, flags)
            for kernel in compiled.kernels:
                self._note(kernel, compiled.isa)
            if given.get("functions") or given.get("is_python_module", True):
                raise NotEmulated(
                    "a Python binding, which needs torch's headers; launch through ctypes instead"
                )
            library.symlink_to(self._builder.emulated(compiled, host))
        except Rejected as error:
            raise CompileError(str(error)) from None
        return str(library)

    @contextlib.contextmanager
    def importing(self, namespace: dict[str, Any]) -> Iterator[None]:
        namespace["__builtins__"] = self._libraries.builtins()
        with self._as_on_the_card(schedule=0):
            yield
        self._libraries.file_is_loaded = True

    def watched(self, kernel: Kernel) -> Kernel:
        """Each call has another order of waves and workgroups."""

        def call(data: Any) -> Any:
            self._input_names = {
                tensor.untyped_storage().data_ptr(): f"data{path}" for path, tensor in tensors(data).items()
            }
            self._calls += 1
            with self._as_on_the_card(schedule=self._calls - 1):
                output = kernel(data)
            if self._skipped_kernels:
                raise NotEmulated("Triton")
            return output

        return call

    def verdict(self, error: BaseException) -> tuple[Status, str] | None:
        """For the errors that mean something else here than on a card."""
        if self._skipped_kernels and not isinstance(error, CompileError | Rejected):
            # Whatever came after a skipped launch worked on memory that nothing had written.
            self.extra["not_emulated"] = True
            names = ", ".join(sorted(self._skipped_kernels))
            return "runtime_error", f"cannot emulate Triton: {names} compiled for gfx950, but did not run"
        if isinstance(error, Rejected):
            return "compile_error", str(error)
        if isinstance(error, Fault):
            return "runtime_error", str(error)
        if isinstance(error, WrongAnswer) and self._calls > 1:
            order = describe_schedule(self._calls - 1)
            return "wrong", f"{error}\nIn this call the waves and workgroups ran {order}."
        if isinstance(error, NotEmulated):
            lacking = str(error)
        elif isinstance(error, ModuleNotFoundError):
            lacking = f"the Python module {error.name}, which is not installed here"
        elif isinstance(error, NotImplementedError) or _wants_the_card(error):
            lacking = f"something that needs the card or ROCm itself ({type(error).__name__}: {error})"
        elif self._libraries.imported and isinstance(error, _ERRORS_OF_STAND_INS):
            lacking = f"{min(self._libraries.imported)} ({type(error).__name__}: {error})"
        else:
            return None
        self.extra["not_emulated"] = True
        return "runtime_error", f"cannot emulate {lacking}"

    def _note(self, kernel: Resources, isa: Path) -> None:
        entry = {**asdict(kernel), "spills": kernel.spills, "isa": str(isa)}
        if entry not in self.extra["kernels"]:
            self.extra["kernels"].append(entry)

    def _skipped(self, kernel: Resources, isa: Path) -> None:
        self._note(kernel, isa)
        self._skipped_kernels.add(kernel.kernel)

    @contextlib.contextmanager
    def _as_on_the_card(self, schedule: int) -> Iterator[None]:
        try:
            with self._emulator.running(schedule), pretending(self._expose):
                yield
        finally:
            self._in_use.clear()

    def _expose(self, tensor: Tensor) -> None:
        """Lets kernels touch the tensor's storage for as long as it lives."""
        storage = tensor.untyped_storage()
        # On a card, the address of a temporary stays good for a launch that is queued at once.
        self._in_use.append(storage)
        if (address := storage.data_ptr()) and address not in self._exposed:
            self._exposed.add(address)
            form = f"{str(tensor.dtype).removeprefix('torch.')} {tuple(tensor.shape)}"
            name = f"{self._input_names.get(address, 'a tensor')} of {form}"
            self._emulator.allow(name, address, storage.nbytes())
            weakref.finalize(storage, self._withdraw, address)

    def _withdraw(self, address: int) -> None:
        self._exposed.discard(address)
        self._emulator.forbid(address)


def _wants_the_card(error: BaseException) -> bool:
    return not isinstance(error, WrongAnswer | CompileError) and bool(_NO_CARD.search(str(error)))


def _words(flags: list[str] | None) -> list[str]:
    return shlex.split(" ".join(flags or ()))


def _preprocessor_flags(host_flags: list[str]) -> Iterator[str]:
    """On ROCm torch gives hipcc the host's flags too. The others can need libraries that are not here."""
    words = iter(host_flags)
    for word in words:
        if word.startswith(("-D", "-U", "-I")):
            yield word if len(word) > 2 else word + next(words, "")


def _hipified(sources: str | list[str] | None) -> str:
    text = sources if isinstance(sources, str) else "\n".join(sources or ())
    text = re.sub(r"<cuda(?:_runtime)?\.h>", "<hip/hip_runtime.h>", text)
    return re.sub(r"\bcuda(?=[A-Z])", "hip", text)
