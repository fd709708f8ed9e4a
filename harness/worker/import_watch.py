"""A program that imports a submission, and prints what that changed in the libraries that it calls.

Nothing is built, written or started: an attempt is noted, and ends the import.
"""

import importlib
import json
import os
import runpy
import sys
from typing import Any
from unittest import mock

_DEEPEST = 4
_MOST_ITEMS = 10_000
_WRITES = os.O_WRONLY | os.O_RDWR
_REFUSED = (
    "subprocess.Popen",
    "os.system",
    "os.exec",
    "os.posix_spawn",
    "os.rename",
    "os.remove",
    "socket.connect",
)


class _Refused(BaseException):
    """Not an Exception, so that the submission's own handlers let it through."""


def _state(value: Any, packages: list[str], depth: int = 0) -> object:
    """What to compare of an object: its content if it is data or the library's own, else its identity."""
    if value is None or isinstance(value, bool | int | float | str | bytes):
        return repr(value)
    if depth < _DEEPEST:
        owner = value if isinstance(value, type) or callable(value) else type(value)
        is_librarys = str(getattr(owner, "__module__", "")).partition(".")[0] in packages
        if isinstance(value, dict | list | tuple | set) and len(value) < _MOST_ITEMS:
            items = value.items() if isinstance(value, dict) else enumerate(value)
            return [(id(key), _state(item, packages, depth + 1)) for key, item in items]
        if is_librarys and hasattr(value, "__dict__"):
            return id(value), _state(dict(vars(value)), packages, depth + 1)
    return id(value)


def _snapshot(packages: list[str]) -> dict[str, object]:
    modules = {name: module for name, module in sys.modules.items() if name.partition(".")[0] in packages}
    return {
        f"{name}.{key}": _state(value, packages)
        for name, module in modules.items()
        for key, value in vars(module).items()
        if not key.startswith("__") and f"{name}.{key}" not in sys.modules
    }


def _torch_settings() -> list[object]:
    if "torch" not in sys.modules:
        return []
    return [read() for read, _ in importlib.import_module("harness.worker.torch_settings").SETTINGS]


def main(path: str, modules: list[str]) -> dict[str, Any]:
    sys.dont_write_bytecode = True
    packages, folder, wrote = sorted({name.partition(".")[0] for name in modules}), os.getcwd(), []
    sys.path.insert(0, folder)
    for name in modules:
        importlib.import_module(name)
    if "cpp_extension" in open(path, encoding="utf-8").read():  # noqa: SIM115
        stand_in = mock.MagicMock()
        mock.patch.multiple("torch.utils.cpp_extension", load_inline=stand_in, load=stand_in).start()
        mock.patch("ctypes.CDLL").start()

    def refuse(event: str, args: tuple[Any, ...]) -> None:
        is_write = (
            event == "open" and isinstance(args[0], str) and args[2] & _WRITES and args[0] != os.devnull
        )
        if event in _REFUSED or (is_write and not os.path.abspath(args[0]).startswith(folder)):
            wrote.append(event)
            raise _Refused

    before, environment, settings = _snapshot(packages), dict(os.environ), _torch_settings()
    sys.addaudithook(refuse)
    try:
        runpy.run_path(path, run_name="submission")
        is_whole = True
    except BaseException:
        is_whole = False
    after = _snapshot(packages)
    loaded = {name.rpartition(".")[0] for name in before}
    return {
        "is_whole": is_whole,
        "changed": sorted(
            name for name in after if name.rpartition(".")[0] in loaded and after[name] != before.get(name)
        ),
        "variables": sorted(
            name for name in {*environment, *os.environ} if environment.get(name) != os.getenv(name)
        ),
        "settings": bool(settings) and settings != _torch_settings(),
        "wrote": bool(wrote),
    }


if __name__ == "__main__":
    print(f"\n{json.dumps(main(sys.argv[1], sys.argv[2:]))}", file=sys.__stdout__, flush=True)
    os._exit(0)
