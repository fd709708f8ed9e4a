"""Finding a clang that knows gfx950, and running it."""

import functools
import os
import platform
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from harness.errors import UserError

TESTED_VERSION = 22
_NAMES = (f"clang++-{TESTED_VERSION}", "clang++", *(f"clang++-{TESTED_VERSION + n}" for n in (1, 2, 3)))
_INSTALL = (
    f"install clang and lld {TESTED_VERSION} (`apt-get install clang-{TESTED_VERSION} lld-{TESTED_VERSION}`; "
    "apt.llvm.org has them for older systems), or point HARNESS_CLANG at that clang++"
)


@dataclass(frozen=True)
class Clang:
    path: str
    version: str

    def run(self, *words: str | Path, folder: Path) -> subprocess.CompletedProcess[str]:
        command = [self.path, "-fno-color-diagnostics", "-fno-crash-diagnostics", *words]
        return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", errors="replace")


def find_clang() -> Clang:
    if sys.platform != "linux" or platform.machine() != "x86_64":
        raise UserError("emulating gfx950 needs Linux on x86-64")
    if chosen := os.environ.get("HARNESS_CLANG"):
        if not (path := shutil.which(chosen)) or not (clang := _usable(path)):
            cause = f"HARNESS_CLANG is {chosen!r}, which is no clang {TESTED_VERSION} or later with lld"
            raise UserError(f"{cause}; {_INSTALL}")
        return clang
    for path in filter(None, map(shutil.which, _NAMES)):
        if clang := _usable(path):
            return clang
    raise UserError(f"compiling for gfx950 needs clang; {_INSTALL}")


@functools.cache
def _usable(path: str) -> Clang | None:
    def ask(question: str) -> str:
        return subprocess.run([path, question], capture_output=True, text=True, timeout=60).stdout.strip()

    try:
        found = re.search(r".*clang version (\d+).*", ask("--version"))
        if found and int(found[1]) >= TESTED_VERSION and shutil.which(ask("-print-prog-name=ld.lld")):
            return Clang(os.path.abspath(path), found[0])
    except (OSError, subprocess.SubprocessError):
        pass
    return None
