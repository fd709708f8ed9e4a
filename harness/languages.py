"""The kernel languages and kernel libraries, by their Python package. A new one is one more entry."""

from collections.abc import Mapping
from typing import NamedTuple


class Language(NamedTuple):
    name: str
    needs: str | None  # the kind of device that importing it implies: gpu, cuda or rocm
    sign: str  # a pattern for a file that has kernels in it, and so is checked before an upload
    # By module, where it starts up, compiles and uses its disk cache. The run clock stops meanwhile.
    compilers: Mapping[str, tuple[str, ...]] = {}
    # Its file in worker/cardless/languages. Without one, whatever a file takes from it is a gap there.
    without_card: str = ""
    serves: tuple[str, ...] = ()  # the packages that work through it
    extra: str = ""  # of ours, which installs it
    distribution: str = ""
    judges_version: str = ""  # if the judge pins one

    @property
    def remedy(self) -> str:
        return f"pip install 'kernel-harness[{self.extra}]'"


LANGUAGES = {
    "triton": Language(
        "Triton",
        "gpu",
        r"triton\.jit|gluon\.jit|from triton\b.*\bjit\b",
        {
            "triton.runtime.jit": ("JITFunction.create_binder", "JITFunction._do_compile"),  # Gluon's too
            "triton.runtime.build": ("_build",),
            "triton.experimental.gluon": (),  # every first launch imports it
        },
        without_card="triton",
        serves=("aiter", "helion"),
    ),
    "cuda.bindings": Language(
        "NVRTC",
        "cuda",
        r"_compile_kernel\b|nvrtc",
        {"torch.cuda._utils": ("_nvrtc_compile",), "cuda.bindings.nvrtc": ("nvrtcCompileProgram",)},
        without_card="nvrtc",
        serves=("cutlass",),
        extra="nvrtc",
        distribution="nvidia-cuda-nvrtc",
        judges_version="13.0",
    ),
    "cutlass": Language(
        "CuTe DSL",
        "cuda",
        r"(?:from|import) cutlass|cutlass\.cute",
        {
            "cutlass.base_dsl.compiler": ("CompileCallable._compile",),
            "cutlass.base_dsl.dsl": ("BaseDSL.compile_and_cache",),  # for a function that is just called
        },
        without_card="cute",
        extra="cute",
        distribution="nvidia-cutlass-dsl",
        judges_version="4.5.2",
    ),
    "helion": Language(
        "Helion",
        "gpu",
        r"(?:from|import) helion|helion\.(?:kernel|jit)",
        {"helion.runtime.kernel": ("BoundKernel.__init__", "BoundKernel.compile_config")},
        without_card="helion",
        extra="helion",
        distribution="helion",
    ),
    "cuda.tile": Language(
        "cuTile",
        "cuda",
        r"cuda\.tile|from cuda import tile",
        {"cuda.tile._compile": ("compile_tile",)},
        without_card="cutile",
        extra="cutile",
        distribution="cuda-tile",
        judges_version="1.4.0",
    ),
    "tilelang": Language(
        "TileLang",
        None,
        r"(?:from|import) tilelang",
        {
            "tilelang.jit": ("compile", "par_compile", "JITImpl.compile", "JITImpl.get_tir"),
            "tilelang.jit.kernel": ("JITKernel.__init__",),
            "tvm.runtime.executable": ("Executable.export_library",),  # its host code
            "tilelang.language.eager.builder": ("prim_func",),
        },
    ),
    "aiter": Language("aiter", "rocm", r"^\s*(?:from|import) aiter", {"aiter.jit.core": ("build_module",)}),
    "flydsl": Language("FlyDSL", "rocm", r"(?:from|import) flydsl"),
    "numba": Language("Numba", None, r"cuda\.jit"),
}

# By function, the options that are knobs, with their values. The first is the library's default.
OPTIONS: dict[str, dict[str, tuple[str | int | tuple[int, ...], ...]]] = {
    "helion.Config": {
        "indexing": ("pointer", "block_ptr", "tensor_descriptor"),
        "pid_type": ("flat", "xyz", "persistent_blocked", "persistent_interleaved"),
        "l2_grouping": (1, 4, 16, 64),  # Helion takes the singular for its first loop
        "loop_order": ((0, 1), (1, 0)),
        "num_warps": (4, 1, 2, 8, 16),
    },
    "cuda.tile.kernel": {"num_ctas": (1, 2, 4), "occupancy": (1, 2, 4)},
    "torch.compile": {"mode": ("default", "max-autotune-no-cudagraphs", "reduce-overhead", "max-autotune")},
}
