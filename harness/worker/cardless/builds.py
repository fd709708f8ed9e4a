"""`load_inline` without the card: it compiles for the judge's GPU, and loads what the emulator can run."""

import contextlib
import functools
import os
import re
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from types import ModuleType
from typing import Any

from harness.errors import UserError
from harness.records import Device
from harness.toolchains.architectures import without_amd_flags
from harness.toolchains.cuda import build as cuda
from harness.toolchains.cuda.nvcc import find_nvcc
from harness.toolchains.errors import NotEmulated, Rejected
from harness.toolchains.extension import Extension, extension_of, hipified
from harness.toolchains.gfx950 import build as hip
from harness.toolchains.gfx950.emulator import Emulator
from harness.toolchains.gfx950.toolchain import find_clang
from harness.toolchains.torch_api import bridge
from harness.toolchains.torch_api.sources import with_stand_in
from harness.worker.building.compiler_cache import CompileError
from harness.worker.cardless.absent_libraries import Absent
from harness.worker.cardless.equivalents import Equivalents
from harness.worker.cardless.findings import EXTENSION, Findings
from harness.worker.cardless.unreached_sources import unreached_extensions
from harness.worker.effects.own_code import OwnModule, is_own_frame

_KERNEL = re.compile(r"__global__.*?(\w+)\s*\([^()]*\)\s*\{", re.DOTALL)
# Its AMD machines have clang++ for CXX.
_NO_CXX = "its kernel is in `cpp_sources`, which the judge gives to g++ unless the file sets CXX"


class CardlessBuilds:
    def __init__(self, device: Device, cache: Path, equivalents: Equivalents, findings: Findings) -> None:
        self._device, self.cache, self._findings = device, cache, findings
        self.is_amd = device.arch.startswith("gfx")
        self.emulator: Emulator | None = None
        with contextlib.suppress(UserError):  # a build says what is missing, and Triton needs none of it
            self.emulator = (
                Emulator(self._hip.runtime(), equivalents.run_machine_code) if self.is_amd else None
            )
        self.attempted: list[Extension] = []
        self._lines_run: set[tuple[str, int]] = set()  # by module, on the way to a build

    def load_inline(
        self,
        given: Mapping[str, Any],
        library: Path,
        around_operators: Callable[[], AbstractContextManager[object]],
    ) -> Any:
        extension, kernels_before = extension_of(given), len(self._findings.kernels)
        stack = traceback.walk_stack(sys._getframe())
        self._lines_run |= {
            (frame.f_globals["__name__"], line) for frame, line in stack if is_own_frame(frame)
        }
        if extension.is_built_by_cxx and not self.is_amd and "nvcc" not in os.environ.get("CXX", ""):
            self._findings.remarks.append(_NO_CXX)
        try:
            emulated = None if self._findings.only_watches else self.build(extension)
        except Rejected as rejection:
            raise CompileError(str(rejection)) from None
        except NotEmulated as lack:
            if len(self._findings.kernels) == kernels_before:
                self._findings.not_compiled.append(str(lack))
            emulated = None
        if emulated is None:
            self._findings.skip(EXTENSION)
            return Absent(EXTENSION, Findings())
        library.symlink_to(emulated)
        module: ModuleType | None = bridge.bind_library(str(library), extension.name, "CPU", around_operators)
        if extension.is_python_module and not module:
            raise ImportError(f"no PYBIND11_MODULE is named {extension.name}, and `functions` was not given")
        return module if extension.is_python_module else str(library)

    def compile_unreached(self, module: OwnModule) -> None:
        """Builds the sources that the run did not. Those may be meant for another GPU."""
        lines_run = {line for name, line in self._lines_run if name == module.name}
        for extension in unreached_extensions(module.source, module.namespace, lines_run):
            if not any(_holds(built, extension) for built in self.attempted):
                self.compile_if_it_can_be(extension)

    def compile_if_it_can_be(self, extension: Extension) -> None:
        """A failure counts only if no other GPU or compiler would take the source."""
        try:
            self.build(extension, to_run=False)
        except (Rejected, NotEmulated) as error:
            if extension.name and isinstance(error, Rejected) and error.on_any_gpu:
                self._findings.rejections.append(str(error))
            else:
                self._findings.remarks.append(
                    f"a source that this run did not reach is not compiled: {error}"
                )
                self._findings.unlaunched |= dict.fromkeys(_KERNEL.findall(extension.device_source))

    def build(self, extension: Extension, to_run: bool = True) -> Path | None:
        """Returns a library for the emulator, if there can be one."""
        self.attempted.append(extension)
        try:
            if self.is_amd:
                return self._build_hip(extension, to_run)
            nvcc = find_nvcc()
            is_the_judges = nvcc.version == self._device.environment.get("judge's toolkit")
            builder = cuda.Builder(nvcc, self.cache, self._device.arch, is_the_judges)
        except UserError as error:  # there is no compiler
            raise NotEmulated(error.cause) from None
        compiled = builder.compile(extension, os.environ.get("TORCH_CUDA_ARCH_LIST", ""))
        for kernel in compiled.kernels:
            self._findings.compiled(kernel, compiled.isa)
        return None

    @functools.cached_property
    def _hip(self) -> hip.Builder:
        return hip.Builder(find_clang(), self.cache, self._device.arch)

    def _build_hip(self, extension: Extension, to_run: bool) -> Path | None:
        # On ROCm torch gives hipcc the host's flags too.
        flags = [*extension.host_preprocessor_flags, *extension.device_flags]
        flags = without_amd_flags(flags, os.environ.get("PYTORCH_ROCM_ARCH", ""), self._device.arch)
        device, host = (
            with_stand_in(hipified(source), "hip", always=extension.has_torch_headers)
            for source in (extension.device_source, extension.host_source)
        )
        compiled = self._hip.compile(device, flags)
        for kernel in compiled.kernels:
            self._findings.compiled(kernel, compiled.isa)
        return self._hip.emulated(compiled, host) if to_run else None


def _holds(built: Extension, other: Extension) -> bool:
    """A text without a name may be only a piece of a source, or the pattern that one is made from."""
    texts = built.device_source + built.host_source
    names = _KERNEL.findall(other.device_source)
    return other.device_source in texts or (not other.name and all(name in texts for name in names))
