"""What `load_inline` would hand to the compilers."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Extension:
    name: str
    device_source: str
    host_source: str  # with the binding that `functions` asks for
    device_flags: tuple[str, ...] = ()
    host_flags: tuple[str, ...] = ()
    is_python_module: bool = True
    has_torch_headers: bool = False  # torch puts its own above each source
    is_built_by_cxx: bool = False  # the kernels were given as `cpp_sources`

    @property
    def host_preprocessor_flags(self) -> list[str]:
        """The other flags can name libraries or processors that are not here."""
        return list(_preprocessor_flags(self.host_flags))


def extension_of(given: Mapping[str, Any]) -> Extension:
    """`given` holds the arguments of `load_inline`, by name."""
    device, host = (_joined(given.get(key)) for key in ("cuda_sources", "cpp_sources"))
    if (functions := given.get("functions")) is not None:
        names = [functions] if isinstance(functions, str) else functions
        definitions = "".join(f'm.def("{name}", {name});\n' for name in names)
        host += f"\nPYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{\n{definitions}}}"
    if is_built_by_cxx := not device.strip() and "__global__" in host:
        device, host, given = host, "", {**given, "extra_cuda_cflags": given.get("extra_cflags")}
    common = [f"-DTORCH_EXTENSION_NAME={given['name']}"]
    common += [f"-I{os.path.abspath(path)}" for path in given.get("extra_include_paths") or ()]
    return Extension(
        name=given["name"],
        device_source=device,
        host_source=host,
        device_flags=(*common, *_words(given.get("extra_cuda_cflags"))),
        host_flags=(*common, *_words(given.get("extra_cflags"))),
        is_python_module=given.get("is_python_module", True),
        has_torch_headers=not given.get("no_implicit_headers"),
        is_built_by_cxx=is_built_by_cxx,
    )


def below(source: str, *headers: str) -> str:
    """The source with these included above it, and its own line numbers."""
    return "".join(f"#include <{header}>\n" for header in headers) + f"#line 1\n{source}"


def hipified(source: str) -> str:
    """Torch translates CUDA's names into HIP's, which this does for the usual ones."""
    source = re.sub(r"<cuda(?:_runtime(?:_api)?)?\.h>", "<hip/hip_runtime.h>", source)
    source = source.replace("<hip/amd_detail/amd_hip_", "<hip/hip_")
    source = re.sub(r"<cuda_(\w+\.h)>", r"<hip/hip_\1>", source)
    return re.sub(r"\bcuda(?=[A-Z])", "hip", source).replace("__nv_bfloat16", "__hip_bfloat16")


def _joined(sources: str | list[str] | None) -> str:
    return sources if isinstance(sources, str) else "\n".join(sources or ())


def _words(flags: list[str] | None) -> list[str]:
    return shlex.split(" ".join(flags or ()))


def _preprocessor_flags(flags: tuple[str, ...]) -> Iterator[str]:
    words = iter(flags)
    for word in words:
        if word.startswith(("-D", "-U", "-I", "-std=")):
            yield word if len(word) > 2 else word + next(words, "")
