"""Completes an optimised module: its kernels, its LDS, and the tables by which the runtime finds them."""

import re
from collections.abc import Iterator, Mapping, Sequence

from harness.toolchains.gfx950.instrument import Instrumenter, declarations
from harness.toolchains.gfx950.ir_text import NAME, Constants, leading_type, size_of, split
from harness.toolchains.gfx950.retarget import DYNAMIC_LDS, STATIC_LDS, KernelEntry
from harness.toolchains.gfx950.source_lines import SourceLines

_FUNCTION = re.compile(rf"^define ([^@\n]*)@({NAME})\(([^\n]*)\n(.*?)^}}", re.MULTILINE | re.DOTALL)
_VARIABLE = re.compile(rf"^@({NAME}) = .*?\b(?:global|constant) (.*)", re.MULTILINE)
_LDS_BYTES = 160 << 10
_GLOBAL, _STATIC, _DYNAMIC = range(3)  # `Space` in runtime/module.h


def complete_module(
    ir: str, source: str, entries: Sequence[KernelEntry], static_lds: Mapping[str, int]
) -> str:
    constants, source_lines = Constants(), SourceLines(ir, source)
    by_symbol = {entry.symbol: entry for entry in entries}
    kernels: list[str] = []
    # A whole LDS of empty space follows each variable, so no overrun can land in a neighbour.
    additions = [f"@gfx950.dynamic = internal global [{2 * _LDS_BYTES} x i8] zeroinitializer, align 1024"]
    variables = [
        f"{{ ptr {constants.string('dynamic LDS')}, ptr @gfx950.dynamic, i64 {_LDS_BYTES}, i64 {_DYNAMIC} }}"
    ]

    def define_variable(found: re.Match[str]) -> str:
        name, type_ = found[1], leading_type(found[2])
        if DYNAMIC_LDS in found[2]:
            return f"@{name} = internal alias i8, ptr @gfx950.dynamic"
        space = _STATIC if STATIC_LDS in found[2] else _GLOBAL
        label = constants.string(f"`{_plain_name(name)}`")
        variables.append(f"{{ ptr {label}, ptr @{name}, i64 {size_of(f'[1 x {type_}]')}, i64 {space} }}")
        if space == _GLOBAL:
            return re.sub(r" (?:local_)?unnamed_addr", "", found[0], count=1)
        return f"@{name} = internal global {{ {type_}, [{_LDS_BYTES} x i8] }} zeroinitializer, align 1024"

    def define_function(found: re.Match[str]) -> str:
        symbol, signature, body = found.group(2, 3, 4)
        if not (entry := by_symbol.get(symbol)):
            return f"define {found[1]}@{symbol}({signature}\n  unreachable\n}}"  # calls of it are refused
        run = f"@gfx950.run{len(kernels)}"
        additions.extend(_unpacker(run, symbol, split(signature)))
        limits = f"i64 {entry.most_threads}, i64 {static_lds[symbol]}"
        kernels.append(f"{{ ptr {constants.string(symbol)}, ptr {run}, {limits} }}")
        body = Instrumenter(source_lines, constants).rewrite(body)
        return f"define internal void @{symbol}({signature}\n{body}}}"

    ir = _FUNCTION.sub(define_function, _VARIABLE.sub(define_variable, ir))
    tables = (f"ptr {constants.table('{ ptr, ptr, i64, i64 }', rows)}" for rows in (kernels, variables))
    # The host's code registers this symbol, believing it to be the device's machine code.
    additions.append(f"@__hip_fatbin = hidden constant {{ ptr, ptr }} {{ {', '.join(tables)} }}")
    return "\n".join([ir, *additions, *constants.lines(), *declarations(), ""])


def _unpacker(name: str, kernel: str, parameters: list[str]) -> Iterator[str]:
    """A function that calls the kernel, given the pointers to its arguments that a launch has."""
    yield f"define internal void {name}(ptr %arguments) {{"
    passed = []
    for index, parameter in enumerate(parameters):
        yield f"  %slot{index} = getelementptr ptr, ptr %arguments, i64 {index}"
        yield f"  %pointer{index} = load ptr, ptr %slot{index}"
        if " byval(" in parameter:
            passed.append(f"{parameter.rpartition(' ')[0]} %pointer{index}")
        else:
            type_ = leading_type(parameter)
            yield f"  %value{index} = load {type_}, ptr %pointer{index}, align 1"
            passed.append(f"{type_} %value{index}")
    yield f"  call void @{kernel}({', '.join(passed)})\n  ret void\n}}"


def _plain_name(symbol: str) -> str:
    """A mangled variable ends with its name's length and its name."""
    for length in re.finditer(r"\d+", symbol if symbol.startswith("_Z") else ""):
        name, rest = symbol[length.end() :][: int(length[0])], symbol[length.end() + int(length[0]) :]
        if name.isidentifier() and len(name) == int(length[0]) and re.fullmatch(r"E?(?:_+\d+_?)?", rest):
            return name
    return symbol
