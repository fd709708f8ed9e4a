"""Whose fault a failed compile is. A header or a function that only ROCm has is no fault of the file."""

import re

from harness.toolchains.gfx950.errors import NotEmulated, Rejected

_SHOWN_LINES = 30
_ERROR = re.compile(r"^(?:(\S.*?):\d+:\d+: |[\w.+-]+: )?(?:fatal )?error: (.*)", re.MULTILINE)
_UNKNOWN_NAME = re.compile(
    r"(?:undeclared identifier|unknown type name|no template named|no matching function for call to|"
    r"no member named|undefined (?:hidden |protected )?symbol:) '?(\w+)"
)
_ROCM_NAME = re.compile(
    r"__(?!builtin_)\w+|hip[A-Z_]\w*|HIP_\w+|(?:unsafe|safe)?[aA]tomic[A-Z]\w*|at|c10|torch|TORCH_\w+|half2?|"
    r"(?:make_)?(?:u?(?:char|short|int|long|longlong)|float|double)[1-4]|"
    r"printf|assert|clock64|wall_clock64|u?ll(?:min|max)|u(?:min|max)|rsqrt|r?cbrtf|norm\w+f|(?:sin|cos)pif?"
)
# Seen in the error or its notes, these show that ROCm's headers would have offered more than ours.
_STAND_IN_FELL_SHORT = re.compile(
    r"HIP_vector_type|^/.*: note: (?:candidate|'\w+' declared here)|unknown argument|Unknown command line",
    re.MULTILINE,
)


def diagnose(log: str) -> Rejected | NotEmulated:
    """The first error decides, since the later ones often follow from it."""
    errors = list(_ERROR.finditer(log))
    if not errors:
        return NotEmulated(f"clang failed without naming an error: {log.strip()[-500:]}")
    first = errors[0]
    with_notes = log[first.start() : errors[1].start() if len(errors) > 1 else None]
    if header := re.match(r"'(.+)' file not found", first[2]):
        return NotEmulated(f"the header {header[1]}")
    if (name := _UNKNOWN_NAME.search(first[2])) and _ROCM_NAME.fullmatch(name[1]):
        return NotEmulated(f"{name[1]}, which the stand-in for ROCm's headers lacks\n{first[0]}")
    is_in_header = (first[1] or "").startswith("/") and "static assertion" not in first[2]
    if is_in_header or _STAND_IN_FELL_SHORT.search(with_notes):
        return NotEmulated(f"something that may need ROCm's own headers or compiler\n{first[0]}")
    return Rejected("\n".join(log[first.start() :].strip().splitlines()[:_SHOWN_LINES]))
