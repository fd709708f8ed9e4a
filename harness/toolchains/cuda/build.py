"""Builds an extension with nvcc as the judge's torch would, to see whether it compiles and what it takes."""

import json
import re
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from torch.utils.cpp_extension import COMMON_NVCC_FLAGS, include_paths

from harness.disk_cache import making
from harness.files import write_atomically
from harness.records import canonical_json, digest
from harness.toolchains.architectures import with_all_nvidia_flags, with_one_nvidia_flag
from harness.toolchains.cuda.nvcc import Nvcc
from harness.toolchains.cuda.resources import Resources, read_resources
from harness.toolchains.errors import BuildFailed, NotEmulated, Rejected
from harness.toolchains.extension import Extension, below
from harness.toolchains.libraries import CUTLASS_REMEDY
from harness.toolchains.torch_api.sources import (
    Language,
    lighter_build,
    misspelt_header,
    with_fewer_headers,
    with_stand_in,
)

Headers = Literal["stand-in", "fewer", "all"]  # of torch, the quickest first
SOURCE_NAME = "kernels.cu"
_SHOWN_LINES = 30
_ERROR = re.compile(r"^.*(?:\berror\b|\bfatal\b|undefined reference).*", re.MULTILINE)
_MISSING_HEADER = re.compile(r'error: (\S+): No such file|cannot open source file "([^"]+)"')
_OF_THE_VERSION = re.compile(
    r"^(?:nvcc|ptxas|cicc) +(?:fatal|error) *: (?:Unknown|Unsupported|Value|'\w+' died)|"
    r"^/\S+?[(:]\d+\)?:(?!.*static assert)|unsupported GNU version|internal error|Internal Compiler Error"
)
# A newer toolkit may have the name or the instruction.
_NEWER = re.compile(
    r'identifier "(?:__|cu|CU|nv|NV)\w+" is undefined|'
    r'namespace "(?:cub|cuda|thrust|nvcuda|cooperative_groups)[\w:]*" has no member|'
    r"requires (?:PTX ISA )?\.version|Not a name of any known instruction|Unknown modifier"
)
_ON_ANY_GPU = re.compile(r'error: (?:expected |.*identifier "(?!_|cuda|hip))')
# Only a C++ function can be the file's own. The libraries that define the others are not linked here.
_UNDEFINED = re.compile(r"undefined reference to `(?![^'(]*\b(?:at|c10|torch|pybind11|caffe2)::)([^']*\(.*)'")


@dataclass(frozen=True)
class Compiled:
    folder: Path

    @property
    def isa(self) -> Path:
        return self.folder / "kernels.ptx"

    @property
    def cubin(self) -> Path:
        return self.folder / "kernels.cubin"

    @property
    def kernels(self) -> list[Resources]:
        report = json.loads((self.folder / "report.json").read_bytes())
        return read_resources(report["log"], report["arch"])


class Builder:
    def __init__(self, nvcc: Nvcc, cache: Path, arch: str, is_the_judges_version: bool = True) -> None:
        self._nvcc, self._cache, self._arch = nvcc, cache / "cuda", arch
        self._is_the_judges_version = is_the_judges_version

    def compile(self, extension: Extension, arch_list: str = "") -> Compiled:
        """Only what fails with the quicker headers is judged with all of torch's."""
        try:
            for headers in ("stand-in", "fewer"):
                with lighter_build(BuildFailed):
                    return self.build(extension, arch_list, headers)
            return self.build(extension, arch_list, "all")
        except BuildFailed as failure:
            raise diagnose(str(failure), f"nvcc {self._nvcc.version}", self._is_the_judges_version) from None

    def build(self, extension: Extension, arch_list: str, headers: Headers) -> Compiled:
        flags = [*COMMON_NVCC_FLAGS, *with_one_nvidia_flag(extension.device_flags, arch_list, self._arch)]
        as_named = with_all_nvidia_flags(extension.device_flags, arch_list)
        host_flags = extension.host_preprocessor_flags
        common = ["-w", "-Xcompiler=-fPIC", f"-isystem={sysconfig.get_path('include')}"]
        if headers != "stand-in":
            # A torch without CUDA has the headers, but not the one that its build would have written.
            common += [
                *(f"-isystem={path}" for path in include_paths()),
                "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE",
            ]
        with TemporaryDirectory() as name:
            bench, commands = Path(name), []
            sources: tuple[tuple[str, str, Language, list[str]], ...] = (
                (SOURCE_NAME, extension.device_source, "cuda", flags),
                ("main.cpp", extension.host_source, "c++", host_flags),
            )
            for file, source, language, own in sources:
                text = _prepared(source, language, extension.has_torch_headers, headers)
                (bench / file).write_text(text, encoding="utf-8")
                standard = [] if any(re.match(r"--?std", flag) for flag in own) else ["-std=c++20"]
                commands.append([*common, *standard, *own, file])
            expanded = [self._expanded(bench, command) for command in commands]
            key = digest(canonical_json([self._nvcc.version, self._arch, commands, expanded, as_named]))
            compiled = Compiled(self._cache / key)
            with making(report := compiled.folder / "report.json", compiled.isa) as is_missing:
                if is_missing:
                    if as_named and {*as_named} != {*flags} - {*COMMON_NVCC_FLAGS}:
                        others = [word for word in commands[0] if word not in flags]
                        self._run(
                            bench, *COMMON_NVCC_FLAGS, *as_named, *others, "-fatbin", "-o", "all.fatbin"
                        )
                    log = self._make(bench, commands, compiled)
                    write_atomically(report, json.dumps({"arch": self._arch, "log": log}).encode())
        return compiled

    def _expanded(self, bench: Path, command: Sequence[str]) -> str:
        """With this in its key, a build is made again when a header changes."""
        self._run(bench, *command, "-E", "-o", "expanded")
        return (bench / "expanded").read_text(errors="replace")

    def _make(self, bench: Path, commands: Sequence[Sequence[str]], compiled: Compiled) -> str:
        log = self._run(bench, *commands[0], "-c", "--keep", "-Xptxas=-v", "-o", "device.o")
        self._run(bench, *commands[1], "-c", "-o", "main.o")
        link = ("-shared", "-cudart=none", "-Xlinker=--no-undefined", "device.o", "main.o", "-o", "linked.so")
        if undefined := _UNDEFINED.search(self._nvcc.run(*link, folder=bench).stdout):
            raise Rejected(f"{undefined[1]} is declared, but nothing defines it with those parameters")
        for product in (compiled.isa, compiled.cubin):
            made = next(bench.glob(f"kernels*{product.suffix}"), None)
            write_atomically(product, made.read_bytes() if made else b"")
        return log

    def _run(self, bench: Path, *words: str) -> str:
        done = self._nvcc.run(*words, folder=bench)
        if done.returncode:
            first = _ERROR.search(done.stdout)
            lines = done.stdout[first.start() if first else 0 :].replace(f"{bench}/", "").splitlines()
            raise BuildFailed("\n".join(line for line in lines[:_SHOWN_LINES] if line.strip()))
        return done.stdout


def diagnose(log: str, compiler: str, is_the_judges_version: bool) -> Rejected | NotEmulated:
    first = error[0] if (error := _ERROR.search(log)) else log.partition("\n")[0]
    if (header := _MISSING_HEADER.search(first)) and not misspelt_header(first, "cuda"):
        name = header[1] or header[2]
        remedy = f"; {CUTLASS_REMEDY}" if name.startswith(("cutlass/", "cute/")) else ""
        return NotEmulated(f"the header {name} is not on this machine{remedy}")
    if re.search(r"Unsupported gpu architecture '\w+_(?:[3-6]\d|7[02])'", first):
        return Rejected(f"{first}\nThe judge has CUDA 13, which builds for nothing older than sm_75.")
    if _OF_THE_VERSION.search(first) or (not is_the_judges_version and _NEWER.search(first)):
        return NotEmulated(f"{compiler} fails where the judge's compiler may not\n{first}")
    return Rejected(log, on_any_gpu=bool(_ON_ANY_GPU.search(first)))


def _prepared(source: str, language: Language, has_torch_headers: bool, headers: Headers) -> str:
    if not source.strip():
        return ""
    implicit = ("cuda.h", "cuda_runtime.h") if language == "cuda" and has_torch_headers else ()
    if headers == "stand-in":
        return below(with_stand_in(source, language, always=has_torch_headers), *implicit)
    torch = "torch/types.h" if language == "cuda" else "torch/extension.h"
    whole = below(source, *[torch] * has_torch_headers, *implicit)
    return whole if headers == "all" else with_fewer_headers(whole)
