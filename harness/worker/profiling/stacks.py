"""Each compiled kernel's stack, which holds its spilled registers. A trace does not show it."""

import gc
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import torch
from torch.utils.cpp_extension import CUDA_HOME

_USAGE = re.compile(r"Function (\w+):\s+REG:(\d+) STACK:(\d+)")


def stack_bytes(folder: Path) -> dict[tuple[str, int | None], int]:
    """Of one thread, by the kernel's name in a trace and its registers. `folder` holds the builds."""
    found: dict[tuple[str, int | None], int] = {}
    if dump := shutil.which("cuobjdump", path=f"{CUDA_HOME}/bin{os.pathsep}{os.environ.get('PATH', '')}"):
        for library in folder.glob("*/*.so"):
            usage = subprocess.run([dump, "-res-usage", library], capture_output=True, errors="replace")
            for symbol, registers, size in _USAGE.findall(usage.stdout):
                name = torch._C._demangle(symbol) if symbol.startswith("_Z") else symbol
                found[name, int(registers)] = int(size)
    if compiled := getattr(sys.modules.get("triton.compiler.compiler"), "CompiledKernel", None):
        for kernel in gc.get_objects():
            if type(kernel) is compiled and "n_spills" in vars(kernel):  # it is set as the kernel is loaded
                # A trace on ROCm gives no registers.
                found[kernel.name, kernel.n_regs] = found[kernel.name, None] = 4 * kernel.n_spills
    return found
