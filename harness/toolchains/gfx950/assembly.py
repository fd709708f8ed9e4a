"""Reading inline assembly as calls of the runtime's builtins.

To add an instruction, define `BUILTIN(its_mnemonic)` in runtime/instructions.h: it gets the sources in order.
One that is a builtin in another spelling goes in `_SPELLINGS`.
"""

import re
import struct
from collections.abc import Container, Iterator
from dataclasses import dataclass

# These steer timing or caches, and here every instruction is complete before the next begins.
_WITHOUT_EFFECT = re.compile(r"s_(?:waitcnt\w*|setprio|nop|sleep)|v_nop|buffer_(?:inv|wbl2)")
# A mnemonic, its builtin, and that one's arguments. A digit is an operand, of which 0 is the destination
# as it was. A word is a modifier, and `byte(a,b)` is the number that two bits of modifiers spell.
_SPELLINGS = (
    (r"s_barrier", "s_barrier", ""),
    (
        r"v_(mfma_scale_\w+)",
        r"\1",
        "1 2 3 cbsz blgp byte(op_sel0,op_sel_hi0) 4 byte(op_sel1,op_sel_hi1) 5",
    ),
    (r"v_mfma_f32_(16x16x16|32x32x8)_bf16", r"mfma_f32_\1bf16_1k", "1 2 3 cbsz abid blgp"),
    (r"v_mfma_f32_(16x16x16|32x32x8)_f16", r"mfma_f32_\1f16", "1 2 3 cbsz abid blgp"),
    (r"v_(mfma_f32_\w+)", r"\1", "1 2 3 cbsz abid blgp"),
    (r"v_(cvt_scalef32_pk_fp4_f32)", r"\1", "0 1 2 3 byte(op_sel2,op_sel3)"),
    (r"v_(cvt_scalef32_pk_fp4_b?f16)", r"\1", "0 1 2 byte(op_sel2,op_sel3)"),
    (r"v_(cvt_scalef32_pk_\w+_fp4)", r"\1", "1 2 byte(op_sel0,op_sel1)"),
    (r"v_readfirstlane_b32", "readfirstlane", "1"),
    (r"ds_(b?permute)_b32", r"ds_\1", "1 2"),
    (r"v_perm_b32", "perm", "1 2 3"),
    (r"v_bfe_u32", "ubfe", "1 2 3"),
    (r"[sv]_mov_b32|v_accvgpr_(?:read|write|mov)_b32", "v_mov_b32", "1"),
)
_MODIFIER = re.compile(r"\s(\w+):(?:\[([01, ]*)\]|(\d+))")
_REGISTER = re.compile(r"(-?)(?:\||abs\()?\$\{?(\d+)\}?([|)]?)")
_SIGN = 1 << 31


class UnknownAssembly(Exception):
    """Its text says which part is not emulated."""


@dataclass(frozen=True)
class Source:
    """An operand of the statement, whose first 32 bits become `bits & keep ^ flip`; or else a constant."""

    operand: int | None
    keep: int = 2**32 - 1
    flip: int = 0


@dataclass(frozen=True)
class Instruction:
    builtin: str
    destination: int | None
    sources: tuple[Source, ...]


def read_assembly(text: str, builtins: Container[str]) -> Iterator[Instruction]:
    """`text` is as LLVM has it, where `%0` has become `$0`, and `|` has become `$|`."""
    for line in re.split(r"\\0A|\n", text.replace("\\09", " ").replace("$|", "|")):
        if words := re.split(";|//", line)[0].split(None, 1):
            mnemonic = re.sub(r"_e(?:32|64)$", "", words[0])
            if not _WITHOUT_EFFECT.fullmatch(mnemonic):
                yield _instruction(mnemonic, words[1] if words[1:] else "", builtins)


def _instruction(mnemonic: str, rest: str, builtins: Container[str]) -> Instruction:
    modifiers: dict[str, int] = {}
    for name, bits, number in _MODIFIER.findall(rest):
        listed = {f"{name}{index}": int(bit) for index, bit in enumerate(re.findall("[01]", bits))}
        modifiers |= {name: int(number)} if number else listed
    written = [word.strip() for word in _MODIFIER.sub("", rest).split(",") if word.strip()]
    builtin, recipe = next(
        (
            (found.expand(name), recipe)
            for form, name, recipe in _SPELLINGS
            if (found := re.fullmatch(form, mnemonic))
        ),
        (mnemonic, " ".join(map(str, range(1, len(written))))),
    )
    if builtin not in builtins:
        raise UnknownAssembly(f"the instruction {mnemonic}")
    operands = [_source(operand, mnemonic) for operand in written]
    if unread := [name for name, value in modifiers.items() if value and name not in recipe]:
        raise UnknownAssembly(f"the modifier {unread[0].rstrip('0123')} of {mnemonic}")
    sources = []
    for word in recipe.split():
        if word.isdigit():
            sources.append(operands[int(word)])
        else:
            names = re.findall(r"\w+", word.removeprefix("byte"))
            sources.append(_constant(sum(modifiers.get(name, 0) << bit for bit, name in enumerate(names))))
    return Instruction(builtin, operands[0].operand if operands else None, tuple(sources))


def _source(written: str, mnemonic: str) -> Source:
    takes_floats = mnemonic.endswith("_f32")
    if (found := _REGISTER.fullmatch(written)) and (takes_floats or not (found[1] or found[3])):
        return Source(int(found[2]), _SIGN - 1 if found[3] else 2**32 - 1, _SIGN if found[1] else 0)
    if re.fullmatch(r"-?(?:0x[\da-fA-F]+|0|[1-9]\d*)", written):
        return _constant(int(written, 0))
    if re.fullmatch(r"-?\d+\.\d*", written) and (takes_floats or mnemonic.endswith("_b32")):
        return _constant(struct.unpack("I", struct.pack("f", float(written)))[0])
    raise UnknownAssembly(f"the operand `{written.replace('$', '%')}` of {mnemonic}")


def _constant(value: int) -> Source:
    return Source(None, 0, value % 2**32)
