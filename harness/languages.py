"""The kernel languages and kernel libraries, by their Python package. A new one is one more entry."""

from collections.abc import Mapping
from typing import NamedTuple


class Language(NamedTuple):
    needs: str | None  # the kind of device that importing it implies: gpu, cuda or rocm
    # By module, where it starts up, compiles and uses its disk cache. The run clock stops meanwhile.
    compilers: Mapping[str, tuple[str, ...]] = {}
    # A pattern for a file that is worth checking without the card before an upload.
    sign: str | None = None
    # Whether it is imported without the card. If not, whatever a file takes from it is a gap.
    works_without_card: bool = False


LANGUAGES = {
    "triton": Language(
        "gpu",
        {
            "triton.runtime.jit": ("JITFunction.create_binder", "JITFunction._do_compile"),  # Gluon's too
            "triton.runtime.build": ("_build",),
        },
        sign=r"triton\.jit|gluon\.jit",
        works_without_card=True,
    ),
    "tilelang": Language(
        None,
        {
            "tilelang.jit": ("compile", "par_compile", "JITImpl.compile", "JITImpl.get_tir"),
            "tilelang.jit.kernel": ("JITKernel.__init__",),
            "tvm.runtime.executable": ("Executable.export_library",),  # its host code
            "tilelang.language.eager.builder": ("prim_func",),
        },
    ),
    "aiter": Language("rocm", {"aiter.jit.core": ("build_module",)}, sign=r"^\s*(?:from|import) aiter"),
    "flydsl": Language("rocm"),
    "cutlass": Language("cuda"),
    "helion": Language("gpu"),
}
