"""NVRTC needs no card, so it is the real one. The driver that would load its output only pretends."""

import contextlib
import functools
import importlib
import os
import re
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import torch.cuda._utils
from torch.utils.cpp_extension import include_paths

from harness.errors import UserError
from harness.toolchains.cuda.build import diagnose
from harness.toolchains.cuda.nvcc import find_nvcc
from harness.toolchains.errors import NotEmulated, Rejected
from harness.toolchains.extension import Extension
from harness.toolchains.libraries import with_our_cutlass
from harness.worker.building.jit import nvrtc_log
from harness.worker.cardless.absent_libraries import Absent, Skipped
from harness.worker.cardless.languages import base
from harness.worker.cardless.pretend_gpu import CARDS
from harness.worker.effects.own_code import is_own_frame

_CALL = re.compile(r"cu(?:da)?(?!GetError)[A-Z]")
_STANDARD_HEADER = re.compile(r'cannot open source file "(?:\w+|std\w+\.h|math\.h|float\.h|limits\.h)"')


class Compiler(base.Compiler):
    def install(self) -> None:
        self._sources: dict[int, str] = {}
        self._nvrtc: Any = None
        vars(torch.cuda._utils).update(_nvrtc_compile=self._compile_for_torch, _cuda_load_module=self._load)
        for name in ("driver", "runtime"):
            self._stand_in_for(importlib.import_module(f"cuda.bindings.{name}"))
        nvrtc = importlib.import_module("cuda.bindings.nvrtc")
        try:
            self._version = "{1}.{2}".format(*nvrtc.nvrtcVersion())
        except RuntimeError as error:
            raise ImportError("NVRTC's library is not installed") from error
        self._nvrtc = nvrtc
        base.replace(nvrtc, "nvrtcCreateProgram", self._create)
        base.replace(nvrtc, "nvrtcCompileProgram", self._compile)

    def _stand_in_for(self, module: ModuleType) -> None:
        """Each call succeeds, and gives as many values as its documentation names."""
        card, success = CARDS[self.device.arch], (vars(module).get("CUresult") or module.cudaError_t)(0)
        facts = {"major": card.major, "minor": card.minor, "multiprocessorcount": card.multi_processor_count}

        def answer(function: Any, *args: Any, **_: Any) -> tuple[Any, ...]:
            asked = getattr(args[0], "name", "").lower().replace("_", "") if args else ""
            if known := [value for name, value in facts.items() if asked.endswith(name)]:
                return success, *known
            if self.findings.is_in_the_file and is_own_frame(sys._getframe(1)):
                self.findings.skip(function.__name__ if "Launch" in function.__name__ else "the CUDA driver")
            values = re.findall(r"^\s*\w+ : ", function.__doc__.partition("Returns\n")[2], re.MULTILINE)
            return success, *(Absent(f"cuda's {function.__name__}", self.findings) for _ in values)

        for name, function in list(vars(module).items()):
            if _CALL.match(name) and callable(function) and not isinstance(function, type):
                setattr(module, name, functools.partial(answer, function))

    def _create(self, create: Callable[..., Any], source: bytes, *args: Any, **options: Any) -> Any:
        status, program = create(source, *args, **options)
        self._sources[int(program)] = source.decode(errors="replace")
        return status, program

    def _compile(self, build: Callable[..., Any], program: Any, count: int, options: Sequence[bytes]) -> Any:
        nvrtc, source = self._nvrtc, self._sources[int(program)]
        words = [with_our_cutlass(os.fsdecode(option)) for option in (options or ())[:count]]
        self.builds.attempted.append(Extension("", source, ""))
        with self.findings.unrecorded():
            answer = build(program, len(words), list(map(os.fsencode, words)))
        if answer[0]:
            self._refuse(nvrtc_log(program) or answer[0].name, source, words)
            return answer
        self.findings.built.add(source)
        if cubin := bytes(nvrtc.nvrtcGetCUBINSize(program)[1] or 0):  # there is none if it was asked for PTX
            nvrtc.nvrtcGetCUBIN(program, cubin)
            self.report(cubin)
        return answer

    def _refuse(self, log: str, source: str, options: Sequence[str]) -> None:
        folders = re.findall(r"(?:^-I|--include-path=)\s*(.+)", "\n".join(options), re.MULTILINE)
        # NVRTC has no standard library, at the judge either.
        is_certain = (_STANDARD_HEADER.search(log) or not folders) and all(map(os.path.isdir, folders))
        is_the_judges = self._version == self.language.judges_version
        found = (
            Rejected(log)
            if is_certain and "cannot open" in log
            else diagnose(log, f"NVRTC {self._version}", is_the_judges)
        )
        if isinstance(found, NotEmulated):
            self.findings.not_compiled.append(str(found))
            raise found
        self.findings.refuse(found, str(found), source)

    def _compile_for_torch(
        self,
        kernel_source: str,
        kernel_name: str,
        compute_capability: str | None = None,
        cuda_include_dirs: Sequence[str] | None = None,
        nvcc_options: Sequence[str] | None = None,
        auto_pch: bool = False,
    ) -> tuple[bytes, str]:
        """Torch's own needs a build for CUDA."""
        if self.findings.only_watches:
            return b"", "kernel"
        if not (nvrtc := self._nvrtc):
            self.findings.not_compiled.append(f"NVRTC is not installed; {self.language.remedy}")
            self.builds.compile_if_it_can_be(Extension(kernel_name, kernel_source, ""))
            return b"", "kernel"
        arch = f"sm_{compute_capability}" if compute_capability else self.device.arch
        folders = [*include_paths(), *(cuda_include_dirs or ())]
        with contextlib.suppress(UserError):  # a source may need no header
            folders += find_nvcc().header_folders()
        options = [
            f"--gpu-architecture={arch}",
            *(f"-I{folder}" for folder in folders),
            *(nvcc_options or ()),
        ]
        options += torch.cuda._utils._get_gpu_rtc_compatible_flags()
        _, program = nvrtc.nvrtcCreateProgram(kernel_source.encode(), f"{kernel_name}.cu".encode(), 0, [], [])
        nvrtc.nvrtcAddNameExpression(program, kernel_name.encode())
        if nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])[0]:
            raise RuntimeError("Kernel compilation failed")
        return b"", "kernel"

    def _load(self, binary: bytes, kernel_names: Sequence[str] | None = None) -> Any:
        kernel = Skipped("its NVRTC kernel", self.findings)
        return dict.fromkeys(kernel_names, kernel) if kernel_names else kernel
