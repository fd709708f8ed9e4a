"""What a variant needs in order to run: its `Requires` line, or what its text gives away."""

import importlib.util
import re
import sys
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.errors import UserError
from harness.languages import LANGUAGES
from harness.records import Device
from harness.source.text import PythonText, imports, skeleton
from harness.variants.header import Field, Header

_DEVICE = re.compile(r"cpu|gpu|cuda|rocm|sm_[0-9]{2,3}a?|gfx\w+")
_CARD = re.compile(r"mi\d{3}\w*|[abh][12]00|[lt]4|nvidia|amd|sm_?\d+\w*")
GPU_MODULES = {package: language.needs for package, language in LANGUAGES.items() if language.needs}
_ROCM_SIGNS = ("__builtin_amdgcn", "hip/hip_", "--offload-arch", "hiprtc")
_CUDA_SIGNS = ("mma.sync", "wgmma", "cp.async", "-gencode")
_TORCH_ON_GPU = (".cuda()", '.to("cuda', 'device="cuda', 'device("cuda')
# Each pattern starts with plain text, which `re` finds many times faster than a word boundary.
_SM = re.compile(r"sm_(?<!\wsm_)[0-9]{2,3}a?\b")
_GFX = re.compile(r"gfx(?<!\wgfx)[0-9]{2,}[0-9a-f]\b")
_CUDA_SOURCES = re.compile(r'cuda_sources=(?!None|\[\]|""[,)])')
_INSTALL = {
    "c++": "a C++ compiler; install g++ or point CXX at one",
    "nvcc": "nvcc; install the CUDA toolkit or point CUDA_HOME at it",
    "hipcc": "hipcc; install ROCm or point ROCM_HOME at it",
}
_COMMON_LIBRARIES = frozenset({"torch", "triton", "numpy", "task"})  # their calls give back fresh objects
# They trace or compile the code that is given to them, and their calls set nothing.
KERNEL_LANGUAGES = frozenset({"cutlass", "flydsl", "helion", "tilelang"})


@dataclass(frozen=True)
class Requirements:
    devices: tuple[str, ...]  # alternatives; none means any
    modules: tuple[str, ...]
    compiles: bool  # it calls load_inline
    compiles_for_gpu: bool
    siblings: tuple[str, ...] = ()  # the modules that are files beside the variant

    def fits(self, kind: str, arch: str) -> bool:
        named = [word for word in self.devices if _kind_of(word) in (kind, "gpu" if kind != "cpu" else "")]
        architectures = [word for word in named if word.startswith(("sm_", "gfx"))]
        if architectures:
            return any(_runs_on(word, arch) for word in architectures)
        return bool(named) or not self.devices

    @property
    def is_plain_torch(self) -> bool:
        """Whatever it asks of a GPU goes through torch's own functions, which the CPU has too."""
        may_have_kernels = self.compiles_for_gpu or any(module != "numpy" for module in self.modules)
        return self.devices in (("gpu",), ("cuda",)) and not may_have_kernels

    def missing(self, device: Device) -> str | None:
        """What the device's machine lacks and could install, with the remedy."""
        for module in self.modules:
            if _is_installed(module, device):
                continue
            if module in self.siblings:
                return (
                    f"imports {module}.py, which the judge will not have; name it _{module}.py to inline it"
                )
            return f"needs the Python module {module}; install it"
        tools = ["c++"] if self.compiles else []
        if self.compiles_for_gpu and device.kind != "cpu":
            tools.append("nvcc" if device.kind == "cuda" else "hipcc")
        return next((f"needs {_INSTALL[tool]}" for tool in tools if tool not in device.environment), None)


def find_requirements(
    header: Header,
    module: PythonText,
    code: str,
    provided: Collection[str],
    exists: Callable[[Path], bool],
    entry: str,
) -> Requirements:
    """`code` is the module without comments; `provided` names the problem's own modules."""
    words = [word for field in header.all("requires") for word in _words(field, module.path)]
    if not words:
        words = [name for name in _imports(module, entry) if name not in provided]
        words += _inferred_devices(code, words)
    words = list(dict.fromkeys(words))
    modules = [word for word in words if not _DEVICE.fullmatch(word)]
    devices = [word for word in words if _DEVICE.fullmatch(word)] or _inferred_devices("", modules)
    siblings = tuple(
        name for name in modules if name not in GPU_MODULES and exists(module.path.with_name(f"{name}.py"))
    )
    modules = [name for name in modules if name not in provided]
    compiles = "load_inline" in skeleton(module)
    return Requirements(tuple(devices), tuple(modules), compiles, compiles and _has_gpu_code(code), siblings)


def is_third_party(package: str) -> bool:
    return package not in _COMMON_LIBRARIES and package not in sys.stdlib_module_names


def is_opaque_library(package: str) -> bool:
    """Whether a call into it may change anything."""
    return is_third_party(package) and package not in KERNEL_LANGUAGES


def _is_installed(module: str, device: Device) -> bool:
    if device.modules is not None:
        return module in device.modules
    return module in sys.modules or importlib.util.find_spec(module) is not None


def _words(field: Field, path: Path) -> Iterator[str]:
    for word in re.findall(r"[^\s,;]+", field.value.partition("#")[0]):
        if _DEVICE.fullmatch(word.lower()):
            yield word.lower()
        elif _CARD.fullmatch(word.lower()) or not re.fullmatch(r"[A-Za-z_][\w.]*", word):
            remedy = (
                "list modules and any of cpu, gpu, cuda, rocm, or an architecture such as sm_90 or gfx950"
            )
            raise UserError(f"`{word:.80}` is not a device or a module; {remedy}", path, field.line)
        elif word not in ("and", "or"):
            yield word.partition(".")[0]


def _imports(module: PythonText, entry: str) -> list[str]:
    """Third-party modules that the file or its entry point imports outside any `try` or `if`."""
    packages = (
        name for name, under in imports(module) if all(line.startswith(f"def {entry}(") for line in under)
    )
    # The `cuda` package would be read as the device of that name, which it implies anyway.
    return [name for name in packages if name not in sys.stdlib_module_names and name != "torch"]


def _inferred_devices(code: str, modules: list[str]) -> list[str]:
    implied = {GPU_MODULES[name] for name in modules if name in GPU_MODULES}
    capabilities = sorted(set(_SM.findall(code)))
    rocm = "rocm" in implied or any(sign in code for sign in _ROCM_SIGNS)
    cuda = "cuda" in implied or capabilities or any(sign in code for sign in _CUDA_SIGNS)
    if rocm and not cuda:
        return sorted(set(_GFX.findall(code))) or ["rocm"]
    if cuda and not rocm:
        return capabilities or ["cuda"]
    if implied or rocm or _has_gpu_code(code):
        return ["gpu"]
    return ["gpu"] if any(sign in code for sign in _TORCH_ON_GPU) and "is_available" not in code else []


def _has_gpu_code(code: str) -> bool:
    return "__global__" in code or bool(_CUDA_SOURCES.search(code))


def _kind_of(word: str) -> str:
    return "cuda" if word.startswith("sm_") else "rocm" if word.startswith("gfx") else word


def _runs_on(word: str, arch: str) -> bool:
    """`sm_80` runs on anything newer too. `sm_90a` and `gfx950` run on that architecture alone."""
    if word.startswith("sm_") and not word.endswith("a"):
        return int(arch.removeprefix("sm_")) >= int(word.removeprefix("sm_"))
    return arch == (word.removesuffix("a") if word.startswith("sm_") else word)
