"""Whose fault a failed compile is. A header or a function that only ROCm has is no fault of the file."""

import re
from collections.abc import Sequence

from harness.toolchains.errors import NotEmulated, Rejected
from harness.toolchains.torch_api.sources import misspelt_header

_SHOWN_LINES = 30
_ERROR = re.compile(r"^(?:(\S.*?):\d+:\d+: |[\w.+-]+: )?(?:fatal )?error: (.*)", re.MULTILINE)
_UNKNOWN_NAME = re.compile(
    r"(?:undeclared identifier|unknown type name|no template named|no matching function for call to|"
    r"no member named|undefined (?:hidden |protected )?symbol:) '?(\w+)"
)
_ROCM_NAME = re.compile(
    r"__(?!builtin_)\w+|hip[A-Z_a-z]\w*|HIP_\w+|(?:unsafe|safe)?[aA]tomic[A-Z]\w*|half2?|"
    r"(?:make_)?(?:u?(?:char|short|int|long|longlong)|float|double)[1-4]|"
    r"at|c10|torch|py|pybind11|std|(?:TORCH|AT|C10|PYBIND11)_\w+|Py[A-Z_]\w+|"
    r"clock64|wall_clock64|u?ll(?:min|max)|u(?:min|max)|rsqrt|r?cbrtf|norm\w+f|(?:sin|cos)pif?"
)
# Seen in the error or its notes, these show that the real headers would have offered more than ours.
_STAND_IN_FELL_SHORT = re.compile(
    r"HIP_vector_type|hip_narrow|hip_bfloat16'|stand.in|namespace '(?:at|c10|torch|pybind11|std)|'std::|"
    r"^/.*: note: (?:candidate|previous|'\w+' declared here)|no member named '\w+' in the global",
    re.MULTILINE,
)
# The judge's clang is ROCm's, which is older and has options and back-end patches of its own.
_OF_THE_COMPILER = re.compile(
    r"unknown argument|unsupported option|Unknown command line|error in backend|no such file"
)
_ON_ANY_GPU = re.compile(r"expected |.*identifier '(?!_|cuda|hip)")


def diagnose(log: str, lacking: Sequence[str] = ()) -> Rejected | NotEmulated:
    """The first error decides, since the later ones often follow from it. `lacking` headers were left out."""
    errors = list(_ERROR.finditer(log))
    if not errors:
        return NotEmulated(f"clang failed without naming an error: {log.strip()[-500:]}")
    first = errors[0]
    with_notes = log[first.start() : errors[1].start() if len(errors) > 1 else None]
    if misspelt_header(first[0], "hip"):
        return Rejected(with_notes.strip())
    if header := re.match(r"'(.+)' file not found", first[2]):
        return NotEmulated(f"the header {header[1]} is not on this machine")
    is_syntax = bool(re.match(r"expected '[;)}\]]'|expected expression|extraneous", first[2]))
    if lacking and not is_syntax:
        return NotEmulated(f"the header {lacking[0]} is not on this machine\n{first[0]}")
    if (name := _UNKNOWN_NAME.search(first[2])) and _ROCM_NAME.fullmatch(name[1]):
        return NotEmulated(f"{name[1]} is not in our stand-in for the headers of ROCm and torch\n{first[0]}")
    if _OF_THE_COMPILER.search(first[2]):
        return NotEmulated(f"clang fails where ROCm's own compiler may not\n{first[0]}")
    is_in_header = (first[1] or "").startswith("/") and "static assertion" not in first[2]
    # A note on a misspelt name only shows where the right one is declared.
    is_sure = is_syntax or (first[2].startswith("use of undeclared") and "::" not in first[2])
    if is_in_header or (not is_sure and _STAND_IN_FELL_SHORT.search(with_notes)):
        return NotEmulated(f"it may need more of ROCm's or torch's headers than our stand-in has\n{first[0]}")
    said = "\n".join(log[first.start() :].strip().splitlines()[:_SHOWN_LINES])
    return Rejected(said, on_any_gpu=bool(_ON_ANY_GPU.match(first[2])))
