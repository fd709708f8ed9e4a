"""What each kernel of a finished binary takes, for the compilers that keep ptxas's report to themselves."""

import io
import struct
from collections.abc import Callable, Iterator

from elftools.elf.elffile import ELFFile

from harness.toolchains.cuda.resources import Resources, occupancy

_SIZED, _STACK, _REGISTERS = 4, 0x12, 0x2F  # in .nv.info: a format of record, and two of its attributes


def read_cubin(cubin: bytes, arch: str, name: Callable[[str], str], added_bytes: int) -> Iterator[Resources]:
    """It does not tell spilled registers from the rest of the stack, so all of that counts as spilled."""
    sections = {section.name: section for section in ELFFile(io.BytesIO(cubin)).iter_sections()}
    records, figures = io.BytesIO(sections[".nv.info"].data() if ".nv.info" in sections else b""), {}
    while header := records.read(4):
        form, attribute, size = struct.unpack("<BBH", header)
        if len(body := records.read(size * (form == _SIZED))) == 8:
            index, value = struct.unpack("<II", body)
            figures[attribute, index] = value
    for index, symbol in enumerate(sections[".symtab"].iter_symbols()):  # type: ignore[attr-defined]
        if registers := figures.get((_REGISTERS, index)):
            static = sections.get(f".nv.shared.{symbol.name}")
            shared = added_bytes + (static["sh_size"] if static else 0)
            kernel, stack = name(symbol.name), figures.get((_STACK, index), 0)
            yield Resources(kernel, symbol.name, registers, shared, stack, stack, occupancy(arch, registers))
