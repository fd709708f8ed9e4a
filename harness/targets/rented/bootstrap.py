"""The first code that runs on the other machine, which has torch and nothing of ours.

The driver sends this text, with a call of `start` below it. It installs the package in a folder of its own,
changes nothing of that machine's Python, and becomes the agent.
"""

import base64
import importlib.util
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

PREFIX = "@kernel-harness "  # of each message, since login scripts print too
_NEEDED = ("filelock", "ninja", "numpy", "psutil", "setuptools", "tree_sitter", "tree_sitter_cuda")
PATIENCE_S = 600  # for installing


def start(version: str) -> None:
    signal.alarm(PATIENCE_S)  # in case the driver is gone, and the pipe does not tell
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kernel-harness"
    try:
        home.mkdir(parents=True, exist_ok=True)
        folders = [_package(home / version), *_libraries(home)]
    except (OSError, subprocess.CalledProcessError) as error:
        cause = (getattr(error, "stderr", None) or str(error)).strip().rpartition("\n")[2]
        _say(error={"cause": f"cannot install kernel-harness in {home}: {cause}"})
        return
    signal.alarm(0)
    for variable, added in (("PYTHONPATH", folders), ("PATH", [folder / "bin" for folder in folders[1:]])):
        os.environ[variable] = os.pathsep.join(filter(None, [*map(str, added), os.environ.get(variable)]))
    os.execv(
        sys.executable, [sys.executable, "-P", "-m", "harness.targets.rented.agent", str(home / "cache")]
    )


def _package(folder: Path) -> Path:
    if not folder.exists():
        _say(wants="package")
        archive = zipfile.ZipFile(io.BytesIO(base64.b64decode(sys.stdin.readline())))
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            archive.extractall(f"{scratch}/new")
            _publish(Path(scratch, "new"), folder)
    return folder


def _libraries(home: Path) -> list[Path]:
    """A folder with those that this Python lacks, if it lacks any."""
    if not (lacking := [name for name in _NEEDED if not importlib.util.find_spec(name)]):
        return []
    folder = home / "-".join([str(sys.implementation.cache_tag), *lacking])
    if not folder.exists():
        _say(note=f"installing {', '.join(lacking)} in {folder}")
        with tempfile.TemporaryDirectory(dir=home) as scratch:
            install = [*_installer(), "--target", f"{scratch}/new", *lacking]
            subprocess.run(install, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True)
            _publish(Path(scratch, "new"), folder)
    return [folder]


def _installer() -> list[str]:
    """An environment that uv made has no pip, and uv's own folder is not on the PATH of a bare command."""
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip", "install"]
    folders = [*os.get_exec_path(), *map(os.path.expanduser, ("~/.local/bin", "~/.cargo/bin"))]
    if uv := shutil.which("uv", path=os.pathsep.join(folders)):
        return [uv, "pip", "install", "--python", sys.executable]
    raise OSError(f"it has neither pip nor uv; give {sys.executable} either, or {', '.join(_NEEDED)}")


def _publish(made: Path, folder: Path) -> None:
    """In one step, so that a cut connection leaves no half of it. Another driver may have been quicker."""
    try:
        made.rename(folder)
    except OSError:
        if not folder.exists():
            raise


def _say(**message: object) -> None:
    print(f"{PREFIX}{json.dumps(message)}", flush=True)
