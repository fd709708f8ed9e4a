"""Binds a kernel's optimised IR to the runtime: accesses are checked, and intrinsics are emulated.

What the runtime lacks becomes a call that says so, which matters only if a lane gets there.
runtime/module.h declares the records that are written here.
"""

import enum
import functools
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from harness.toolchains.gfx950.assembly import Instruction, UnknownAssembly, read_assembly
from harness.toolchains.gfx950.control_flow import LoopEnd, lockstep_order
from harness.toolchains.gfx950.ir_text import (
    NAME,
    Constants,
    leading_type,
    size_of,
    split,
    without_attributes,
)
from harness.toolchains.gfx950.source_lines import SourceLines

RUNTIME = Path(__file__).with_name("runtime")
_SLOT_BYTES, _RESULT_OFFSET, _MOST_ARGUMENTS = 64, 16, 12
_REGISTER, _MOST_OPERANDS = "<16 x i32>", 32  # of inline assembly
_INSTRUCTION = re.compile(rf"  (?:(%{NAME}) = )?(?:tail |notail |musttail )?(\w+) ?(.*)")
_CALLEE = re.compile(rf"([@%]{NAME})\(")
_OVERLOAD = re.compile(r"\.(?:v\d+)?(?:i|f|bf|p)\d+$")
_ORDERINGS = re.compile(r"(?: (?:unordered|monotonic|acquire|release|acq_rel|seq_cst))+$")


class Access(enum.IntEnum):
    READ = 0
    WRITE = 1
    ATOMIC_READ = 2
    ATOMIC_WRITE = 3
    ATOMIC_UPDATE = 4


def declarations() -> list[str]:
    return [
        "declare void @gfx950_access(ptr, i64, i32, ptr)",
        *(f"declare void @gfx950_{name}(ptr)" for name in ("meet", "refuse", "trap")),
        *(f"declare void @gfx950_builtin_{name}(ptr)" for name in _builtins()),
    ]


@functools.cache
def _builtins() -> list[str]:
    text = "".join(path.read_text(encoding="utf-8") for path in sorted(RUNTIME.glob("*.h")))
    return re.findall(r"^(?:WAVE_)?BUILTIN\((\w+)\)", text, re.MULTILINE)


def _builtin_for(intrinsic: str) -> str | None:
    """A name can end like an overload's suffix, as `cvt.scalef32.pk.fp4.f32` does, so the longest wins."""
    while (name := intrinsic.replace(".", "_")) not in _builtins():
        intrinsic, had_suffix = _OVERLOAD.subn("", intrinsic)
        if not had_suffix:
            return None
    return name


class Instrumenter:
    """Rewrites the body of one kernel."""

    def __init__(self, source_lines: SourceLines, constants: Constants) -> None:
        self._source_lines, self._constants = source_lines, constants
        self._rank, self._names = 0, itertools.count()
        self._private: set[str] = set()  # pointers known to be into the lane's own stack

    def rewrite(self, body: str) -> str:
        entry, *rest = re.split(rf"^({NAME}):.*\n", body, flags=re.MULTILINE)
        # The first block may have no label.
        texts = ({"": entry} if entry else {}) | dict(zip(rest[::2], rest[1::2], strict=True))
        successors = {label: re.findall(rf"label %({NAME})", text) for label, text in texts.items()}
        with_barrier = {label for label, text in texts.items() if "@amdgcn.s.barrier(" in text}
        blocks: dict[str, list[str]] = {}
        with_site: set[str] = set()
        for step in lockstep_order(successors, with_barrier):
            if not isinstance(step, LoopEnd):
                rank_before = self._rank
                blocks[step] = [new for line in texts[step].splitlines() for new in self._rewritten(line)]
                with_site |= {step} if self._rank > rank_before else set()
            elif step.blocks & with_site:
                header = blocks[step.header]
                header.insert(sum(" = phi " in line for line in header), self._notice("meet", ""))
        blocks[next(iter(texts))][:0] = _call_record()
        return "".join("\n".join([label and f"{label}:", *blocks[label], ""]) for label in texts)

    def _rewritten(self, line: str) -> Iterator[str]:
        if not (parts := _INSTRUCTION.match(line)):
            yield line
            return
        result, opcode, operands = parts.groups()
        if opcode in ("load", "store", "atomicrmw", "cmpxchg"):
            yield from self._access(line, opcode, operands)
        elif opcode == "call":
            yield from self._call(line, result, operands)
        else:
            if opcode == "alloca" or (opcode == "getelementptr" and split(operands)[1] in self._private):
                self._private.add(f"ptr {result}")
            elif opcode == "fence":
                yield self._notice("meet", line)
            elif opcode == "unreachable":
                yield self._notice("trap", line, "undefined behaviour, such as a missing `return`")
            yield line

    def _access(self, line: str, opcode: str, operands: str) -> Iterator[str]:
        is_atomic = operands.startswith(("atomic ", "volatile "))
        first, second, *_ = split(re.sub(r"^(?:(?:atomic|weak|volatile) )*", "", operands))
        if opcode == "load":
            pointer, value, access = second, first, Access.ATOMIC_READ if is_atomic else Access.READ
        elif opcode == "store":
            pointer, value, access = second, first, Access.ATOMIC_WRITE if is_atomic else Access.WRITE
        else:
            pointer, value, access = first[first.index("ptr ") :], second, Access.ATOMIC_UPDATE
        yield from self._check(line, _ORDERINGS.sub("", pointer), size_of(leading_type(value)), access)
        # The card loads 16 bytes from any address, where x86 has instructions that would trap.
        is_plain = opcode in ("load", "store") and not operands.startswith("atomic ")
        yield re.sub(r", align \d+", ", align 1", line) if is_plain else line

    def _check(self, line: str, pointer: str, size: str, access: Access) -> Iterator[str]:
        if pointer not in self._private:
            yield f"  call void @gfx950_access({pointer}, i64 {size}, i32 {access:d}, ptr {self._site(line)})"

    def _call(self, line: str, result: str | None, operands: str) -> Iterator[str]:
        type_ = leading_type(operands)
        if assembly := re.search(r' asm (?:\w+ )*"([^"]*)", "([^"]*)"\((.*)', operands):
            yield from self._assembly(line, result, type_, *assembly.groups())
            return
        callee = _CALLEE.search(operands)
        assert callee, line
        name, arguments = callee[1], split(without_attributes(operands[callee.end() :]))
        if name.startswith(("@llvm.memcpy", "@llvm.memmove", "@llvm.memset")):
            size = arguments[2].partition(" ")[2]
            if "memset" not in name:
                yield from self._check(line, arguments[1], size, Access.READ)
            yield from self._check(line, arguments[0], size, Access.WRITE)
            yield re.sub(r" align \d+", "", line)
        elif name in ("@llvm.trap", "@llvm.debugtrap"):
            yield self._notice("trap", line, "the kernel trapped")
        elif name.startswith("@llvm."):
            yield line
        elif not name.startswith("@amdgcn."):
            yield from self._refusal(line, result, type_, "a call that cannot be inlined")
        elif builtin := _builtin_for(intrinsic := name.removeprefix("@amdgcn.")):
            yield from self._builtin(line, result, type_, builtin, arguments)
        else:
            yield from self._refusal(line, result, type_, f"the builtin behind llvm.amdgcn.{intrinsic}")

    def _assembly(
        self, line: str, result: str | None, type_: str, text: str, constraints: str, arguments: str
    ) -> Iterator[str]:
        """Each operand of the statement is a register in memory, on which its instructions work."""
        operands = [
            constraint
            for constraint in constraints.split(",")
            if constraint and not constraint.startswith("~")
        ]
        outputs = split(type_[1:]) if type_.startswith("{") else [type_] if result else []
        try:
            if len(operands) > _MOST_OPERANDS or any("*" in operand for operand in operands):
                raise UnknownAssembly(f"more than {_MOST_OPERANDS} operands, or one in memory")
            instructions = list(read_assembly(text, _builtins()))
        except UnknownAssembly as unknown:
            yield from self._refusal(line, result, type_, f"inline assembly with {unknown}")
            return
        # An input that is tied to an output shares its register.
        registers = [
            f"%gfx950.operand{operand if operand.isdigit() else n}" for n, operand in enumerate(operands)
        ]
        values = split(without_attributes(arguments))
        for register, value in zip(registers[len(outputs) :], values, strict=True):
            yield f"  store i32 0, ptr {register}"
            yield f"  store {value}, ptr {register}, align 1"
        for instruction in instructions:
            yield from self._instruction(line, instruction, registers)
        if type_.startswith("{"):
            gathered = "poison"
            for index, part in enumerate(outputs):
                value, whole = self._new_name(), self._new_name()
                yield f"  {value} = load {part}, ptr {registers[index]}, align 1"
                yield f"  {whole} = insertvalue {type_} {gathered}, {part} {value}, {index}"
                gathered = whole
            yield f"  {result} = freeze {type_} {gathered}"
        elif result:
            yield f"  {result} = load {type_}, ptr {registers[0]}, align 1"

    def _instruction(self, line: str, instruction: Instruction, registers: list[str]) -> Iterator[str]:
        arguments = []
        for source in instruction.sources:
            if source.operand is None:
                arguments.append(f"{_REGISTER} splat (i32 {source.flip})")
                continue
            value = self._new_name()
            yield f"  {value} = load {_REGISTER}, ptr {registers[source.operand]}, align 1"
            for operation, mask, idle in (("and", source.keep, 2**32 - 1), ("xor", source.flip, 0)):
                if mask != idle:
                    value, before = self._new_name(), value
                    yield f"  {value} = {operation} {_REGISTER} {before}, splat (i32 {mask})"
            arguments.append(f"{_REGISTER} {value}")
        written = None if instruction.destination is None else self._new_name()
        yield from self._builtin(
            line, written, _REGISTER if written else "void", instruction.builtin, arguments
        )
        if instruction.destination is not None:
            yield f"  store {_REGISTER} {written}, ptr {registers[instruction.destination]}, align 1"

    def _new_name(self) -> str:
        return f"%gfx950.value{next(self._names)}"

    def _builtin(
        self, line: str, result: str | None, type_: str, name: str, arguments: list[str]
    ) -> Iterator[str]:
        sized = type_ if type_ != "void" else leading_type(arguments[0]) if arguments else "i8"
        yield f"  store ptr {self._site(line, f'__builtin_amdgcn_{name}')}, ptr %gfx950.call"
        yield f"  store i64 {size_of(sized)}, ptr %gfx950.bytes"
        for slot, argument in enumerate(arguments, 1):
            yield f"  store {argument}, ptr %gfx950.slot{slot}, align 1"
        yield f"  call void @gfx950_builtin_{name}(ptr %gfx950.call)"
        if result:
            yield f"  {result} = load {type_}, ptr %gfx950.slot0, align 1"

    def _refusal(self, line: str, result: str | None, type_: str, what: str) -> Iterator[str]:
        yield self._notice("refuse", line, what)
        if result:
            yield f"  {result} = freeze {type_} poison"

    def _notice(self, function: str, line: str, what: str = "") -> str:
        return f"  call void @gfx950_{function}(ptr {self._site(line, what)})"

    def _site(self, line: str, what: str = "") -> str:
        self._rank += 1
        is_syncthreads = self._source_lines.function(line) == "__syncthreads"
        texts = (f"ptr {self._constants.string(text)}" for text in (what, self._source_lines.describe(line)))
        fields = ", ".join((f"i32 {self._rank}", f"i32 {is_syncthreads:d}", *texts))
        return self._constants.add(f"{{ i32, i32, ptr, ptr }} {{ {fields} }}")


def _call_record() -> Iterator[str]:
    """Room for one `Call`, whose slot 0 is the result, and for assembly's operands. A kernel has one."""
    offsets = range(_RESULT_OFFSET, _RESULT_OFFSET + _SLOT_BYTES * (1 + _MOST_ARGUMENTS), _SLOT_BYTES)
    yield f"  %gfx950.call = alloca [{offsets.stop} x i8], align 16"
    yield "  %gfx950.bytes = getelementptr i8, ptr %gfx950.call, i64 8"
    for slot, offset in enumerate(offsets):
        yield f"  %gfx950.slot{slot} = getelementptr i8, ptr %gfx950.call, i64 {offset}"
    for operand in range(_MOST_OPERANDS):
        yield f"  %gfx950.operand{operand} = alloca {_REGISTER}, align 16"
