"""Importing GPU libraries that cannot work without the card, so that the rest of a file can be checked.

Whatever is taken from one is an `Absent`, unless the problem's equivalents.py has plain torch for it.
With a checkout of aiter, its Python is the real one, and only what it would build by hipcc is absent.
"""

import contextlib
import functools
import importlib
import shutil
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import FrameType, FunctionType, ModuleType
from typing import Any, NoReturn

from harness.languages import LANGUAGES
from harness.records import Device
from harness.toolchains.errors import NotEmulated
from harness.toolchains.libraries import SETTING, find_aiter
from harness.worker.cardless.equivalents import Equivalents
from harness.worker.cardless.findings import EXTENSION, Findings
from harness.worker.cardless.pretend_gpu import CARDS
from harness.worker.effects.hooks import run_within
from harness.worker.effects.own_code import is_own_frame
from harness.worker.verify.tensors import tensors

# These launch kernels of their own, which nothing here can run; `csrc` is a part of aiter. pip would change
# the user's own machine.
_ABSENT = (*(package.partition(".")[0] for package in LANGUAGES), "csrc", "hip", "cupy", "pip")


class _AnyAttribute(type):
    """aiter takes the types of its enumerations from values."""

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return cls(name, Findings())


class Absent(metaclass=_AnyAttribute):
    def __init__(self, name: str, findings: Findings) -> None:
        self._name, self._findings = name, findings

    def __getattr__(self, attribute: str) -> "Absent":
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        return Absent(f"{self._name}.{attribute}", self._findings)

    def __call__(self, *args: object, **kwargs: object) -> "Absent":
        if len(args) == 1 and isinstance(function := args[0], FunctionType):  # as a decorator
            is_the_librarys = function.__module__.partition(".")[0] in _ABSENT
            return (
                Absent(f"{function.__module__}.{function.__name__}", self._findings)
                if is_the_librarys
                else self
            )
        if tensors((args, kwargs)):
            self._findings.skip(self._name)
        elif not sys._getframe(1).f_globals["__name__"].startswith(_ABSENT):
            self._findings.unanswered.append(self._name)
        return self

    def __getitem__(self, _: object) -> "Absent":
        return self

    def __setitem__(self, *_: object) -> None:
        """A table of the library's own, which nothing here reads."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Absent) and other._name == self._name

    def __hash__(self) -> int:
        return hash(self._name)

    def __repr__(self) -> str:
        return self._name

    def _refuse(self, *_: object) -> NoReturn:
        raise NotEmulated(f"it uses the value of {self._name}, which {why_absent(self._name)}")

    __bool__ = __iter__ = __len__ = __index__ = __float__ = __contains__ = _refuse

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> NoReturn:
        given = (*args, *(kwargs or {}).values())
        next((value for value in given if isinstance(value, cls)), cls("a GPU library", Findings()))._refuse()


class Skipped(Absent):
    """Something that was compiled. To call it, or any part of it, is to launch it."""

    def __getattr__(self, attribute: str) -> "Absent":
        return super().__getattr__(attribute) if attribute.startswith("__") else self

    def __call__(self, *args: object, **kwargs: object) -> "Absent":
        self._findings.skip(self._name)
        return self

    def __bool__(self) -> bool:  # type: ignore[override]
        return True


def why_absent(name: str) -> str:
    if name.startswith("aiter") and not find_aiter():
        return f"needs the card, or a checkout of aiter in {SETTING}"
    return "needs the card" if name.startswith((*_ABSENT, EXTENSION)) else "is not installed here"


class AbsentLibraries:
    """An import hook. It serves the problem's own files too."""

    def __init__(self, device: Device, equivalents: Equivalents, scratch: Path, findings: Findings) -> None:
        arch, self._judges = device.arch, device.environment.get("judge's packages", "").split()
        self._equivalents, self._scratch, self._findings = equivalents, scratch, findings
        self._absent = set(_ABSENT)
        self.present: list[str] = []  # the languages that have been made to work here
        self._answers: dict[str, Any] = {
            "aiter.jit.utils.torch_guard.torch_compile_guard": lambda *_, **__: lambda function: function,
            "aiter.jit.utils.chip_info.get_gfx": lambda: arch,
            "aiter.jit.utils.chip_info.get_cu_num": lambda: CARDS[arch].multi_processor_count,
        }
        self.imported: list[str] = []

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        package, importer = name.partition(".")[0], _importer()
        if name in self._judges and is_own_frame(importer) and not PathFinder.find_spec(name):
            self._absent.add(name)  # the file may only import it
        # Torch tries some of these libraries, and would believe that it had them. One that it has is whole.
        trusted = "torch", *(real.partition(".")[0] for real in self.present), *{package} - {*self.imported}
        is_tried = importer.f_globals.get("__name__", "").partition(".")[0] in trusted
        is_present = any(f"{name}.".startswith(f"{real}.") for real in self.present)
        if package not in self._absent or is_tried or is_present:
            return None
        self.imported.append(name)
        if package != "aiter" or name.startswith("aiter.jit") or not self._aiter:
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        spec = PathFinder.find_spec(name, path or [str(self._aiter)])
        return spec and run_within(spec, self._replacing)

    @contextlib.contextmanager
    def _replacing(self, module: ModuleType) -> Iterator[None]:
        yield
        vars(module).update(self._replacements(module))

    def create_module(self, spec: ModuleSpec) -> None:
        """The usual kind will do."""

    def exec_module(self, module: ModuleType) -> None:
        def attribute(name: str) -> Any:
            dotted = f"{module.__name__}.{name}"
            if any(known.startswith(f"{dotted}.") for known in (*self._answers, *self._equivalents.names)):
                return importlib.import_module(dotted)
            return getattr(Absent(module.__name__, self._findings), name)

        vars(module).update(self._replacements(module), __getattr__=attribute)

    def _replacements(self, module: ModuleType) -> dict[str, Any]:
        found = {}
        for dotted in (*self._answers, *self._equivalents.names):
            owner, _, name = dotted.rpartition(".")
            if owner == module.__name__:
                original = vars(module).get(name, Absent(dotted, self._findings))
                found[name] = self._answers.get(dotted) or self._equivalents.replacement(dotted, original)
        return found

    @functools.cached_property
    def _aiter(self) -> Path | None:
        """A copy, since files write their settings into aiter's own folders."""
        if not (checkout := find_aiter()):
            return None
        built = shutil.ignore_patterns("jit", "*.so", "*.co")
        return shutil.copytree(checkout / "aiter", self._scratch / "checkout" / "aiter", ignore=built).parent


def _importer() -> FrameType:
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("importlib"):
        frame = frame.f_back
    return frame
