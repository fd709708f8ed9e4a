"""Runs the commands of a ninja file, keeping each object and library under a hash of what made it.

A pybind binding that no knob touches is thus compiled once. An entry counts only if it matches its manifest,
and a build works on copies of its own. So a cache that is deleted, full or damaged costs only time.
"""

import contextlib
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from torch.utils.cpp_extension import TORCH_LIB_PATH

from harness.disk_cache import mark_used, prune_builds
from harness.errors import UserError
from harness.files import lock_cache_entry, write_atomically
from harness.records import canonical_json, digest
from harness.toolchains.torch_api.sources import lighter_build

_COMPILER_SETTINGS = re.compile(r"CPATH|\w*INCLUDE_PATH|LIBRARY_PATH|NVCC_\w+|HIPCC_\w+|HIP_CLANG_PATH")
_ERROR_LINE = re.compile(r"\berror\b|\bfatal\b|undefined reference|cannot find", re.IGNORECASE)
_ERROR_LINES = 30
# A quarter of a small build goes on page faults.
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=67108864"}
_TORCH_LIBRARY = re.compile(r" -l(?:c10|torch)\w*")
_TORCH_SYMBOL = re.compile(rb"3c10|2at\d|torch")
_INCLUDES_TORCH = re.compile(rb"#\s*include\s*<(?:torch|ATen)/")
_INCLUDES_A_LIBRARY = re.compile(rb'#\s*include\s*[<"]\w+/')  # such as CUB, which needs the headers below
# nvcc reads these headers five times for every source, which takes a quarter of a small build. Each guard
# comes with the sign of a source that may need what it guards. The machine code is the same without them.
_SELDOM_USED = {
    "_GLIBCXX_BITS_SPECFUN_H": rb"\bstd\b",  # Bessel functions and the like, with <algorithm> and <limits>
    "__TEXTURE_INDIRECT_FUNCTIONS_H__": rb"\btex",
    "__SURFACE_INDIRECT_FUNCTIONS_H__": rb"\bsurf",
}


class CompileError(RuntimeError):
    """A RuntimeError, as torch's own is, since files catch that to fall back."""


class CompilerCache:
    def __init__(self, folder: Path, toolchain: Mapping[str, str]) -> None:
        self._folder, self._toolchain = folder, dict(toolchain)
        self.torch_header_s = 0.0  # of the last build: its slowest source that includes torch
        self.files_read: set[str] = set()  # by all builds, cached or not, outside their own folders

    def build(self, directory: Path, quickly: bool = False) -> None:
        """`quickly` leaves out the slow headers and libraries that nothing uses."""
        listing = subprocess.run(["ninja", "-t", "compdb"], cwd=directory, capture_output=True, check=True)
        steps = [step for step in json.loads(listing.stdout) if step["command"]]
        compiles = [step for step in steps if not step["file"].endswith(".o")]
        self.torch_header_s = 0.0
        with ThreadPoolExecutor(len(compiles)) as threads:
            list(threads.map(lambda step: self._compile(directory, step, quickly), compiles))
        objects = [directory / step["output"] for step in compiles]
        for step in steps:
            if step not in compiles:
                if quickly and not any(_TORCH_SYMBOL.search(path.read_bytes()) for path in objects):
                    step["command"] = _TORCH_LIBRARY.sub("", step["command"])
                self._make(directory, step, objects)
        prune_builds(self._folder.parent)  # one search can outgrow the bound

    def _compile(self, directory: Path, step: Mapping[str, str], quickly: bool) -> None:
        text = (source := directory / step["file"]).read_bytes()
        if quickly and source.suffix == ".cu" and not _INCLUDES_A_LIBRARY.search(text):
            guards = "".join(f" -D{name}" for name, sign in _SELDOM_USED.items() if not re.search(sign, text))
            with lighter_build(CompileError):
                return self._make(directory, {**step, "command": step["command"] + guards}, [source])
        return self._make(directory, step, [source])

    def _make(self, directory: Path, step: Mapping[str, str], inputs: list[Path]) -> None:
        # Torch leaves its own folder unquoted, which breaks when the path holds a space.
        command = step["command"].replace(f" -L{TORCH_LIB_PATH} ", f" -L{shlex.quote(TORCH_LIB_PATH)} ")
        if " -DWITH_HIP " in command:
            # Torch does not ask hipcc which headers it read, so an edit to one would go unnoticed.
            command += f" -MD -MF {shlex.quote(step['output'])}.d"
        output = directory / step["output"]
        entry = self._folder / (self._key(command.replace(str(directory), "."), inputs) + output.suffix)
        with lock_cache_entry(entry):
            mark_used(entry)
            output.unlink(missing_ok=True)
            if (read := _restore(entry, output)) is None:
                started = time.monotonic()
                read = self._run(command, directory, output)
                if output.suffix == ".o" and _INCLUDES_TORCH.search(inputs[0].read_bytes()):
                    self.torch_header_s = max(self.torch_header_s, time.monotonic() - started)
                _store(entry, output.read_bytes(), read)
        self.files_read.update(read)

    def _key(self, command: str, inputs: list[Path]) -> str:
        settings = {name: value for name, value in os.environ.items() if _COMPILER_SETTINGS.fullmatch(name)}
        contents = [hashlib.sha256(path.read_bytes()).hexdigest() for path in inputs]
        compiler = shutil.which(shlex.split(command)[0]) or ""
        return digest(canonical_json([command, contents, self._toolchain, settings, _stamps([compiler])]))

    def _run(self, command: str, directory: Path, output: Path) -> list[str]:
        """Returns the files outside the build that the command read."""
        # With `nice`, so that no build holds up the worker that has the device.
        done = subprocess.run(
            ["nice", "sh", "-c", command],
            cwd=directory,
            env={**_HUGE_PAGES, **os.environ},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        read = shlex.split(command)[1:]
        if (depfile := Path(f"{output}.d")).exists():
            words = re.findall(r"(?:\\ |[^\s\\])+", depfile.read_text(errors="replace"))
            read += [word.replace("\\ ", " ") for word in words]
        paths = (os.path.join(directory, word) for word in read)
        read = [path for path in paths if os.path.isfile(path) and not path.startswith(f"{directory}/")]
        if done.returncode:
            self.files_read.update(read)
            log = done.stdout.decode(errors="replace").replace(f"{directory}/", "")
            raise CompileError(_from_first_error(log) or f"the compiler ended with status {done.returncode}")
        return read


def _stamps(paths: Iterable[str]) -> dict[str, list[int] | None]:
    stamps: dict[str, list[int] | None] = {}
    for path in paths:
        try:
            status = os.stat(path)
            stamps[path] = [status.st_size, status.st_mtime_ns]
        except OSError:
            stamps[path] = None
    return stamps


def _store(entry: Path, content: bytes, read: list[str]) -> None:
    manifest = {"sha256": hashlib.sha256(content).hexdigest(), "read": _stamps(read)}
    with contextlib.suppress(UserError):
        write_atomically(entry, content)
        write_atomically(entry.with_suffix(".json"), json.dumps(manifest).encode())


def _restore(entry: Path, output: Path) -> list[str] | None:
    """Copies a sound and current entry. Returns the files that it was made from."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        manifest, content = json.loads(entry.with_suffix(".json").read_bytes()), entry.read_bytes()
        if manifest == {"sha256": hashlib.sha256(content).hexdigest(), "read": _stamps(manifest["read"])}:
            output.write_bytes(content)
            return list(manifest["read"])
    return None


def _from_first_error(log: str) -> str:
    lines = [line for line in log.splitlines() if line.strip()]
    first = next((index for index, line in enumerate(lines) if _ERROR_LINE.search(line)), 0)
    return "\n".join(lines[first : first + _ERROR_LINES])
