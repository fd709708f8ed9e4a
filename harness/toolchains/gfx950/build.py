"""Builds one HIP source twice: for gfx950, to see what the card would get, and for the emulator."""

import functools
import json
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.disk_cache import making
from harness.errors import UserError
from harness.files import write_atomically
from harness.records import canonical_json, digest
from harness.toolchains.errors import BuildFailed, NotEmulated
from harness.toolchains.gfx950.diagnosis import diagnose
from harness.toolchains.gfx950.instrument import RUNTIME
from harness.toolchains.gfx950.module import complete_module
from harness.toolchains.gfx950.resources import Resources, read_resources
from harness.toolchains.gfx950.retarget import find_entries, retarget
from harness.toolchains.gfx950.source_lines import SOURCE_NAME
from harness.toolchains.gfx950.toolchain import Clang

_PACKAGE = Path(__file__).parent
_HIP = (
    *("-x", "hip", "--no-offload-new-driver", "-fuse-cuid=none"),
    *("-nogpuinc", "-nogpulib", f"-I{_PACKAGE / 'include'}", "-include", "hip/hip_runtime.h"),
    *("-std=c++17", "-O3", "-D__HIP_PLATFORM_AMD__=1", "-DUSE_ROCM=1", "-w"),  # as torch and hipcc have it
)
_DEVICE = (*_HIP, "--cuda-device-only")
_LIBRARY = ("-shared", "-fPIC", "-fuse-ld=lld")
_NO_PASSES = ("-O1", "-Xclang", "-disable-llvm-passes")
_AS_IR = (*_NO_PASSES, "-DHIP_EMULATED", "-gline-tables-only", "-emit-llvm")
_OTHER_PRODUCTS = re.compile(r"--?save-temps.*|-fgpu-rdc")
_UNKNOWN_OPTION = re.compile(r"Unknown command line argument '([^']+)'")
# Headers that ROCm is known to have. Any other name may be misspelt.
_MISSING_HEADER = re.compile(
    r"fatal error: '(hip/hip_(?:runtime_api|common|ext|fp[468]|vector_types|math_constants|complex|version|"
    r"cooperative_groups)\.h|(hipblas|hipblaslt|hipsolver|rocblas|rocsolver)/\2(?:-types)?\.h|"
    r"(rocwmma|rocprim|hipcub)/\3\.hpp|hipblaslt/hipblaslt-ext\.hpp)' file not found"
)
_ASSEMBLY, _IR, _RESOURCES, _EMULATED = "kernels.s", "device.ll", "resources.json", "kernels.so"


@dataclass(frozen=True)
class Compiled:
    """A source as the card would get it."""

    source: str
    flags: tuple[str, ...]
    folder: Path

    @property
    def isa(self) -> Path:
        return self.folder / _ASSEMBLY

    @property
    def kernels(self) -> list[Resources]:
        return [Resources(**saved) for saved in json.loads((self.folder / _RESOURCES).read_bytes())]


class Builder:
    """Keeps what it builds under a hash of the preprocessed source and the flags."""

    def __init__(self, clang: Clang, cache: Path, arch: str = "gfx950") -> None:
        self._clang, self._arch = clang, arch
        self._cache = build_folder(clang, cache)

    def compile(self, source: str, flags: Sequence[str] = ()) -> Compiled:
        """`flags` name no architecture. A header that only ROCm has is left out, in case it is unused."""
        flags = (
            f"--offload-arch={self._arch}",
            *(flag for flag in flags if not _OTHER_PRODUCTS.fullmatch(flag)),
        )
        lacking: list[str] = []
        while True:
            try:
                return self._compile_cached(source, tuple(flags))
            except BuildFailed as failure:
                header, option = (sign.search(str(failure)) for sign in (_MISSING_HEADER, _UNKNOWN_OPTION))
                if header and f"<{header[1]}>" in source:
                    lacking.append(header[1])
                    source = source.replace(f"<{header[1]}>", "<stddef.h>")
                elif option and option[1] in flags[1:] and flags[flags.index(option[1]) - 1] == "-mllvm":
                    place = flags.index(option[1])  # one that only ROCm's back end has
                    flags = (*flags[: place - 1], *flags[place + 1 :])
                else:
                    raise diagnose(str(failure), lacking) from None

    def _compile_cached(self, source: str, flags: tuple[str, ...]) -> Compiled:
        with _workbench(source) as bench:
            self._compile(bench, *_DEVICE, *flags, "-E", SOURCE_NAME, "-o", "expanded")
            key = digest(canonical_json([source, (bench / "expanded").read_text(errors="replace"), flags]))
            compiled = Compiled(source, flags, self._cache / key)
            with making(compiled.folder / _RESOURCES, compiled.isa, compiled.folder / _IR) as is_missing:
                if is_missing:
                    self._compile_for_card(bench, compiled)
        return compiled

    def _compile_for_card(self, bench: Path, compiled: Compiled) -> None:
        device = (*_DEVICE, *compiled.flags, SOURCE_NAME, "-S")
        with _meanwhile(lambda: self._compile(bench, *device, *_AS_IR, "-o", _IR)):
            remarks = self._compile(bench, *device, "-Rpass-analysis=kernel-resource-usage", "-o", _ASSEMBLY)
            # Only the linker notices a function that was declared and never defined.
            self._compile(bench, "--target=amdgcn-amd-amdhsa", f"-mcpu={self._arch}", "-nogpulib", _ASSEMBLY)
        names = {entry.symbol: entry.name for entry in find_entries((bench / _IR).read_text())}
        for name in (_ASSEMBLY, _IR):
            write_atomically(compiled.folder / name, (bench / name).read_bytes())
        resources = [asdict(usage) for usage in read_resources(remarks, names)]
        write_atomically(compiled.folder / _RESOURCES, json.dumps(resources).encode())

    def emulated(self, compiled: Compiled, host_source: str = "") -> Path:
        """A library with the source's own host functions, whose launches run in the emulator."""
        library = compiled.folder / f"{digest(host_source)}-{_EMULATED}"
        with making(library) as is_missing, _workbench(compiled.source) as bench:
            if is_missing:
                try:
                    self._link(bench, compiled, host_source)
                except BuildFailed as failure:
                    raise diagnose(str(failure)) from None
                write_atomically(library, (bench / _EMULATED).read_bytes())
        return library

    def _link(self, bench: Path, compiled: Compiled, host_source: str) -> None:
        host = (*_HIP, *compiled.flags, "--cuda-host-only", "-O0", "-fPIC", "-c")
        (bench / "main.cpp").write_text(host_source, encoding="utf-8")

        def translate_and_bind() -> None:
            # The judge has g++ for this source, which only warns of narrowing.
            self._compile(bench, *host, "-Wno-c++11-narrowing", "-fuse-cuid=hash", "main.cpp", "-o", "main.o")
            self._translate(bench, compiled)

        with _meanwhile(translate_and_bind):
            self._compile(bench, *host, SOURCE_NAME, "-o", "host.o")
        renamed = (f"-Wl,--wrap={name}" for name in _hip_functions())
        linked = ("device.o", "host.o", "main.o", str(self.runtime()), "-Wl,-z,defs", *renamed)
        self._compile(bench, *_LIBRARY, *linked, "-o", _EMULATED)

    def runtime(self) -> Path:
        library = self._cache / "runtime.so"
        with making(library) as is_missing, _workbench("") as bench:
            if is_missing:
                exports = ("-Xlinker", f"--version-script={RUNTIME / 'symbols.map'}")
                renamed = (f"-D{name}=__wrap_{name}" for name in _hip_functions())
                words = ("-std=c++20", "-O2", *_LIBRARY, *exports, *renamed, str(RUNTIME / "runtime.cpp"))
                if (done := self._clang.run(*words, "-o", library.name, folder=bench)).returncode:
                    cause = f"{self._clang.path} cannot build the emulator; it needs a C++20 library"
                    raise UserError(f"{cause}, so install g++ 12 or later\n{done.stderr.strip()[:500]}")
                write_atomically(library, (bench / library.name).read_bytes())
        return library

    def _translate(self, bench: Path, compiled: Compiled) -> None:
        device_ir = (compiled.folder / _IR).read_text()
        (bench / "plain.ll").write_text(retarget(device_ir))
        self._run_our_step(bench, "-O1", "-fPIC", "-S", "-emit-llvm", "plain.ll", "-o", "optimised.ll")
        static_lds = {kernel.symbol: kernel.lds_bytes for kernel in compiled.kernels}
        optimised = (bench / "optimised.ll").read_text()
        module = complete_module(optimised, compiled.source, find_entries(device_ir), static_lds)
        (bench / "emulated.ll").write_text(module)
        self._run_our_step(bench, *_NO_PASSES, "-fPIC", "-c", "emulated.ll", "-o", "device.o")

    def _compile(self, bench: Path, *words: str | Path) -> str:
        done = self._clang.run(*words, folder=bench)
        if done.returncode:
            raise BuildFailed(done.stderr)
        return done.stderr

    def _run_our_step(self, bench: Path, *words: str | Path) -> None:
        """The source has compiled by now, so a failure is the emulator's."""
        if (done := self._clang.run("-w", *words, folder=bench)).returncode:
            raise NotEmulated(
                f"cannot emulate code that does not build for the CPU\n{done.stderr.strip()[:1000]}"
            )


def build_folder(clang: Clang, cache: Path) -> Path:
    """Another compiler, or another version of the emulator, starts afresh."""
    return cache / "gfx950" / digest(clang.version + _own_text())


@functools.cache
def _hip_functions() -> list[str]:
    """Those that the runtime defines. They are linked under other names, since the process may have HIP's
    own already: from a ROCm build of torch, or from TileLang's stubs."""
    text = (RUNTIME / "hip_api.h").read_text(encoding="utf-8")
    return re.findall(r"^(?:\w[\w *]* |NOT_EMULATED\()((?:__)?hip\w+)[()]", text, re.MULTILINE)


@functools.cache
def _own_text() -> str:
    paths = sorted(
        path for path in _PACKAGE.parent.rglob("*") if path.suffix in (".py", ".h", ".cpp", ".map")
    )
    return "".join(path.read_text(encoding="utf-8") for path in paths)


@contextmanager
def _workbench(source: str) -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        Path(folder, SOURCE_NAME).write_text(source, encoding="utf-8")
        yield Path(folder)


@contextmanager
def _meanwhile(work: Callable[[], object]) -> Iterator[None]:
    """If both fail, the error is that of the block."""
    with ThreadPoolExecutor(1) as thread:
        pending = thread.submit(work)
        yield
        pending.result()
