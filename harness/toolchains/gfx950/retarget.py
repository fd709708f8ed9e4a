"""Turns the front end's IR for gfx950 into IR that clang will optimise for the CPU.

Starting from the device's IR means that the emulated code has the card's overloads, macros and layouts.
The amdgcn intrinsics become plain functions. They stay `convergent`, so the optimiser treats them as it
does for the card, and instrument.py binds them to the runtime afterwards.
"""

import re
from dataclasses import dataclass

from harness.toolchains.gfx950.ir_text import NAME, leading_type, without_attributes

STATIC_LDS, DYNAMIC_LDS = 'section "static_lds"', 'section "dynamic_lds"'
_LINKAGE = r"(?:(?:private|internal|external|weak\w*|linkonce\w*|dso_local|hidden|protected) )*"
_KERNEL = re.compile(rf"^define .*amdgpu_kernel void @({NAME})\(.* (#\d+) .*!dbg (!\d+)", re.MULTILINE)
_LDS = re.compile(rf"^(@{NAME}) = (external )?.*?addrspace\(3\) (?:\w+ )?global (.*)", re.MULTILINE)
_REWRITES = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in (
        (r"^(?:target |\$|@llvm\.|@__hip_cuid).*\n", ""),
        (r",? comdat(?:\([^)]*\))?(?=[, \n])", ""),
        (r' syncscope\("[^"]*"\)', ""),
        (r", !(?:nontemporal|noalias\.addrspace|mmra) !\d+", ""),
        (r"inttoptr (i32 \S+) to ptr addrspace\(3\)(?=,|$)", r"call ptr @amdgcn.lds.address(\1)"),
        # A buffer resource is 128 bits wide. Every other address space becomes the CPU's one.
        (r"ptr addrspace\(8\)(?: (?:noundef|readonly|writeonly|captures\(\w+\)))*", "<4 x i32>"),
        (r",? addrspace\(\d+\)", ""),
        (r"\baddrspacecast\b", "bitcast"),
        (r"\bbyref\(", "byval("),
        (r"@llvm\.amdgcn\.", "@amdgcn."),
        (rf"^(@{NAME} = )(?!external){_LINKAGE}", r"\1internal "),
        # With everything inlined, a kernel's control flow says where its lanes meet. `sanitize_thread`
        # adds no code: it stops loads from being speculated, which would look like faults.
        (rf"^define {_LINKAGE}(?!.*amdgpu_kernel)(.*) (#\d+)", r"define internal \1 alwaysinline \2"),
        (rf"^define {_LINKAGE}amdgpu_kernel ", "define "),
        (r"^(define .*) (#\d+)", r"\1 sanitize_thread \2"),
        # Merging the tails of two branches would lose their lines, and could make an early return look
        # like a way round a barrier.
        (r"^(?=  br label )", "  call void @llvm.sideeffect() nomerge\n"),
        (r"\Z", "declare void @llvm.sideeffect()\ndeclare ptr @amdgcn.lds.address(i32)\n"),
    )
]
_DEVICE_ATTRIBUTE = re.compile(r' (?:"[^"]*"(?:="[^"]*")?|noinline|optnone)')


@dataclass(frozen=True)
class KernelEntry:
    """A kernel."""

    symbol: str
    name: str
    most_threads: int


def find_entries(device_ir: str) -> list[KernelEntry]:
    def line(start: str, pattern: str) -> str:
        found = re.search(rf"^{start} = .*?{pattern}", device_ir, re.MULTILINE)
        return found[1] if found else ""

    return [
        KernelEntry(
            symbol,
            line(subprogram, r'name: "([^"]*)"') or symbol,
            int(line(f"attributes {attributes}", r'"amdgpu-flat-work-group-size"="\d+,(\d+)"') or 1024),
        )
        for symbol, attributes, subprogram in _KERNEL.findall(device_ir)
    ]


def retarget(device_ir: str) -> str:
    # As declarations, the optimiser can assume nothing of what LDS variables hold.
    text = _LDS.sub(
        lambda lds: (
            f"{lds[1]} = external global {leading_type(lds[3])}, {DYNAMIC_LDS if lds[2] else STATIC_LDS}"
        ),
        device_ir,
    )
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return "\n".join(map(_for_the_cpu, text.split("\n")))


def _for_the_cpu(line: str) -> str:
    if line.startswith("attributes "):
        return _DEVICE_ATTRIBUTE.sub("", line).replace("{ }", "{ nounwind }")
    if line.startswith("declare ") and "@amdgcn." in line:
        return without_attributes(line.replace(" immarg", ""))
    return line
