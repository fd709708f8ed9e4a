"""Two quicker ways to build a C++ source that includes torch: with a stand-in, or with fewer headers."""

import contextlib
import functools
import importlib.util
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

Language = Literal["c++", "cuda", "hip"]
INCLUDE = Path(__file__).with_name("include")

_TORCH_HEADER = r"((?:torch|ATen|c10|pybind11)/[^>\"'\n:]*)"
_TORCH_INCLUDE = re.compile(rf'^[ \t]*#[ \t]*include[ \t]*[<"]{_TORCH_HEADER}[>"]', re.MULTILINE)
_MISSING = re.compile(
    rf"""(?:error: '?|cannot open source file "){_TORCH_HEADER}(?:: No such|' file not|")"""
)
# Parts of the stand-in that torch has only with one of these headers.
_ONLY_WITH = {
    "STAND_IN_STREAMS": r"/(?:cuda|hip)/",
    "STAND_IN_GUARDS": r"/(?:cuda|hip)/.*Guard",
    "STAND_IN_TORCH": r"torch/(?!library\.h)",
}
_TORCH_NAME = re.compile(
    r"\b(?:(?:torch|at|c10|py|pybind11)\s*::|(?:TORCH|AT|C10|PYBIND11)_|namespace (?:at|torch))"
)
# Sources rely on what torch's headers bring along. Including all of it would double the time of a build.
_STANDARD = {
    "stdint.h": r"",
    "stdio.h": r"printf|stderr",
    "assert.h": r"\bassert\b",
    "algorithm": r"std::(?:min|max|clamp|sort|fill|copy|reverse|find)",
    "array": r"std::array",
    "climits": r"\b(?:U?INT|U?L?LONG|CHAR)_(?:MAX|MIN|BIT)\b",
    "cfloat": r"\b(?:FLT|DBL)_",
    "cstdint": r"std::u?int",
    "cstring": r"std::(?:mem|str[cl])",
    "functional": r"std::(?:function|hash)",
    "iostream": r"\b(?:cout|cerr)\b",
    "limits": r"numeric_limits",
    "map": r"std::map",
    "memory": r"(?:unique|shared)_ptr",
    "mutex": r"std::(?:mutex|call_once)",
    "sstream": r"stringstream",
    "stdexcept": r"std::(?:\w+_error|invalid_argument|out_of_range)",
    "type_traits": r"std::(?:is_|conditional|enable_if)",
    "unordered_map": r"unordered_map",
}
_HALF, _BFLOAT16 = (
    r"\b_*half\d?\b|2half|half2|\bHalf\b(?!>\s*\()|_AND_HALF",
    r"bfloat16|\bBFloat16\b(?!>\s*\()",
)
_OF_THE_GPU: dict[Language, dict[str, str]] = {
    "c++": {},
    "cuda": {"cuda_fp16.h": _HALF, "cuda_bf16.h": _BFLOAT16},
    "hip": {"hip/hip_fp16.h": _HALF, "hip/hip_bf16.h": _BFLOAT16},
}
_ALL_OF_TORCH = re.compile(
    r'^[ \t]*#[ \t]*include[ \t]*[<"](?:torch/(?:extension|types|torch|all)|ATen/ATen)\.h[>"]', re.MULTILINE
)
_PARTS_OF_TORCH = {
    "torch/csrc/Exceptions.h": r"PYBIND11_|\bpy(?:bind11)?::",
    "torch/library.h": r"TORCH_LIBRARY",
    "ATen/TensorIndexing.h": r"indexing",
    "ATen/DeviceGuard.h": r"device_of|DeviceGuard",
    "ATen/Context.h": r"globalContext",
}
# No change to the headers mends these, and they are what a bad value of a knob causes.
_OF_A_VALUE = re.compile(
    r"static.assert(?!.*stand-in)|ptxas|size of an array|array size|zero-(?:size|length)|"
    r"division by zero|#error|memory \(\d+\) exceeds limit"
)


def with_stand_in(source: str, language: Language, always: bool = False) -> str:
    """Its lines keep their numbers. Unless it is wanted `always`, it goes where torch's first header was.

    A header that torch does not have stays, for the compiler to refuse.
    """
    if not (first := _TORCH_INCLUDE.search(source)) and not always:
        return source
    rest = _TORCH_INCLUDE.sub(lambda found: "" if _exists(found[1], language) else found[0], source)
    named = "\n".join([*_TORCH_INCLUDE.findall(source), "torch/types.h" * always])
    needed = _STANDARD | _OF_THE_GPU[language]
    headers = [f"<{header}>" for header, sign in needed.items() if re.search(sign, rest)]
    headers += [f'"{INCLUDE / "stand_in.h"}"'] if _TORCH_NAME.search(rest) else []
    place = first.start() if first and not always else 0
    includes, line = "".join(f"#include {header}\n" for header in headers), rest.count("\n", 0, place) + 1
    parts = "".join(f"#define {part}\n" for part, sign in _ONLY_WITH.items() if re.search(sign, named))
    return f"{rest[:place]}{parts}{includes}#line {line}\n{rest[place:]}"


def with_fewer_headers(source: str) -> str:
    """Torch's own tensor and the operators that it names, in place of all of torch. No line moves."""
    if not (first := _ALL_OF_TORCH.search(source)):
        return source
    called = set(re.findall(r"(?<![.\w])(\w+?)(?:_out|_)?\s*\(", source))
    operators = (f"ATen/ops/{name}.h" for name in sorted(called))
    needed = _STANDARD | _PARTS_OF_TORCH
    headers = [
        INCLUDE / "tensor_only.h",
        *(header for header in operators if (_torchs_headers() / header).is_file()),
        *(header for header, sign in needed.items() if re.search(sign, source)),
    ]
    above, rest = source[: first.start()], _ALL_OF_TORCH.sub("", source[first.start() :])
    line = above.rpartition("#line 1\n")[2].count("\n") + 1
    return above + "".join(f"#include <{header}>\n" for header in headers) + f"#line {line}\n{rest}"


@functools.cache
def _torchs_headers() -> Path:
    spec = importlib.util.find_spec("torch")
    assert spec and spec.origin
    return Path(spec.origin).with_name("include")


def _exists(header: str, language: Language) -> bool:
    include = _torchs_headers()
    # Only a ROCm build of torch has the translations of its CUDA headers.
    names = {
        header,
        header.replace("/hip/", "/cuda/").replace("HIP", "CUDA") if language == "hip" else header,
    }
    folders = (include, include / "torch/csrc/api/include")
    return any((folder / name).is_file() for folder in folders for name in names)


def misspelt_header(log: str, language: Language) -> bool:
    """Whether a build's first error is for a header that is named as torch's, but that torch lacks."""
    missing = _MISSING.search(log.partition("\n")[0])
    return missing is not None and not _exists(missing[1], language)


@contextlib.contextmanager
def lighter_build(*failures: type[Exception]) -> Iterator[None]:
    """Suppresses its failure, so that a fuller build follows, unless that would surely fail the same way."""
    try:
        yield
    except failures as error:
        if _OF_A_VALUE.search(str(error).partition("\n")[0]) or misspelt_header(str(error), "c++"):
            raise


def names_torch_in_cpp(submission: str) -> bool:
    """Whether the stand-in may have a part in building this Python file."""
    return bool(re.search(r"\b(?:torch|at)::", submission))
