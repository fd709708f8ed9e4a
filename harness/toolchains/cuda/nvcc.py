"""Finding nvcc, from a toolkit or from NVIDIA's wheels."""

import functools
import importlib.util
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness.errors import UserError

_INSTALL = "install a CUDA toolkit, or NVIDIA's wheels with `pip install 'cuda-toolkit[nvcc,cccl]==13.3.*'`"


@dataclass(frozen=True)
class Nvcc:
    path: str
    version: str  # such as 13.0

    def run(self, *words: str | Path, folder: Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self.path, *words],
            cwd=folder,
            env={**os.environ, "LC_ALL": "C"},  # the errors are read
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )

    def header_folders(self) -> list[str]:
        """It may be a script that starts a toolkit elsewhere."""
        return re.findall(r'INCLUDES="-I([^"]+)"', self.run("--dryrun", "-E", "any.cu", folder=Path()).stdout)


def find_nvcc() -> Nvcc:
    wheels = importlib.util.find_spec("nvidia")
    homes = [os.environ.get("CUDA_HOME"), None, "/usr/local/cuda"]
    homes += [f"{wheel}/cu13" for wheel in wheels.submodule_search_locations or ()] if wheels else []
    for home in homes:
        if (path := shutil.which("nvcc", path=home and f"{home}/bin")) and (nvcc := _usable(path)):
            if not shutil.which("g++"):
                raise UserError("compiling CUDA needs g++ beside nvcc; install it with `apt-get install g++`")
            return nvcc
    raise UserError(f"compiling CUDA needs nvcc; {_INSTALL}")


@functools.cache
def _usable(path: str) -> Nvcc | None:
    try:
        answer = subprocess.run([path, "--version"], capture_output=True, text=True, timeout=60).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    return (
        Nvcc(os.path.abspath(path), found[1]) if (found := re.search(r"release (\d+\.\d+)", answer)) else None
    )
