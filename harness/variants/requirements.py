"""What a variant needs in order to run: its `Requires` line, or what its text gives away."""

import ast
import importlib.util
import re
import sys
from collections.abc import Collection
from dataclasses import dataclass

from harness.errors import UserError
from harness.records import Device
from harness.source_text import PythonText
from harness.variants.header import Header

_DEVICE = re.compile(r"cpu|gpu|cuda|rocm|sm_\d+a?|gfx\w+")
_GPU_MODULES = {"aiter": "rocm", "flydsl": "rocm", "cutlass": "cuda", "triton": "gpu", "helion": "gpu"}
_ROCM_SIGNS = re.compile(r"__builtin_amdgcn|hip/hip_|--offload-arch|hiprtc")
_CUDA_SIGNS = re.compile(r"mma\.sync|wgmma|cp\.async|-gencode|\bsm_\d\d")
_GPU_SIGNS = re.compile(r"__global__|cuda_sources\s*=(?!\s*None|\s*\[\])")
_TORCH_ON_GPU = re.compile(r"""\.cuda\(\)|device\s*=\s*["']cuda""")
_INSTALL = {
    "c++": "a C++ compiler; install g++ or point CXX at one",
    "nvcc": "nvcc; install the CUDA toolkit or point CUDA_HOME at it",
    "hipcc": "hipcc; install ROCm or point ROCM_HOME at it",
}


@dataclass(frozen=True)
class Requirements:
    devices: tuple[str, ...]  # alternatives; none means any
    modules: tuple[str, ...]
    compiles: bool  # it calls load_inline
    compiles_for_gpu: bool

    def fits(self, kind: str, arch: str) -> bool:
        named = [word for word in self.devices if _kind_of(word) in (kind, "gpu" if kind != "cpu" else "")]
        architectures = [word for word in named if word.startswith(("sm_", "gfx"))]
        if architectures:
            return any(_runs_on(word, arch) for word in architectures)
        return bool(named) or not self.devices

    def missing(self, device: Device) -> str | None:
        """What this machine lacks and could install, with the remedy."""
        for module in self.modules:
            if importlib.util.find_spec(module) is None:
                return f"needs the Python module {module}; install it"
        tools = ["c++"] if self.compiles else []
        if self.compiles_for_gpu and device.kind != "cpu":
            tools.append("nvcc" if device.kind == "cuda" else "hipcc")
        return next((f"needs {_INSTALL[tool]}" for tool in tools if tool not in device.environment), None)


def find_requirements(
    header: Header, module: PythonText, code: str, provided: Collection[str]
) -> Requirements:
    """`code` is the module without comments; `provided` names the problem's own modules."""
    words = []
    for field in header.all("requires"):
        for word in re.findall(r"[^\s,;]+", field.value.partition("#")[0]):
            if not re.fullmatch(r"[A-Za-z_][\w.]*", word):
                cause = f"`{word}` is not a device or a module; write for example `Requires: cuda, triton`"
                raise UserError(cause, module.path, field.line)
            words.append(word.lower() if _DEVICE.fullmatch(word.lower()) else word.partition(".")[0])
    if not words:
        words = [name for name in _imports(module) if name not in provided]
        words += _inferred_devices(code, words)
    modules = [word for word in words if not _DEVICE.fullmatch(word)]
    devices = [word for word in words if _DEVICE.fullmatch(word)] or _inferred_devices("", modules)
    compiles = "load_inline(" in code
    return Requirements(tuple(devices), tuple(modules), compiles, compiles and bool(_GPU_SIGNS.search(code)))


def _imports(module: PythonText) -> list[str]:
    """Third-party modules imported at the top level, where no `try` or `if` can excuse them."""
    names = []
    for node in module.tree.body:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
    packages = dict.fromkeys(name.partition(".")[0] for name in names)
    # The `cuda` package would be read as the device of that name, which it implies anyway.
    return [name for name in packages if name not in sys.stdlib_module_names and name != "torch"]


def _inferred_devices(code: str, modules: list[str]) -> list[str]:
    implied = {_GPU_MODULES[name] for name in modules if name in _GPU_MODULES}
    rocm, cuda = "rocm" in implied or _ROCM_SIGNS.search(code), "cuda" in implied or _CUDA_SIGNS.search(code)
    if rocm and not cuda:
        return sorted(set(re.findall(r"\bgfx\d\w+", code))) or ["rocm"]
    if cuda and not rocm:
        return sorted({f"sm_{number}" for number in re.findall(r"\bsm_(\d+a?)\b", code)}) or ["cuda"]
    on_gpu = _TORCH_ON_GPU.search(code) and "is_available" not in code
    return ["gpu"] if implied or rocm or on_gpu or _GPU_SIGNS.search(code) else []


def _kind_of(word: str) -> str:
    return "cuda" if word.startswith("sm_") else "rocm" if word.startswith("gfx") else word


def _runs_on(word: str, arch: str) -> bool:
    """`sm_80` runs on anything newer too. `sm_90a` and `gfx950` run on that architecture alone."""
    if word.startswith("sm_") and not word.endswith("a"):
        return int(arch.removeprefix("sm_")) >= int(word.removeprefix("sm_"))
    return arch == (word.removesuffix("a") if word.startswith("sm_") else word)
