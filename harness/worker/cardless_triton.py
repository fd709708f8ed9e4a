"""Triton without the card: each launch compiles, and a failure counts if the judge would meet it too."""

import importlib
import re
import symtable
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from harness.records import Device
from harness.toolchains.triton_guesses import guessed_arguments
from harness.toolchains.triton_launches import Resources, compile_instead_of_launching
from harness.worker.absent_libraries import Absent, why_absent
from harness.worker.findings import Findings

# Each release adds and drops names, options and patterns that its passes accept.
_OF_THE_VERSION = re.compile(
    r"AttributeError|has no attribute|unexpected keyword|unrecognised|PassManager|not supported|"
    r"Unsupported|ptxas|OutOfResources"
)


class CardlessTriton:
    def __init__(
        self, device: Device, findings: Findings, building: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self._device, self._findings, self._building = device, findings, building
        self._triton = importlib.import_module("triton")
        self._launched: list[Any] = []
        self.is_compiling = False  # the reference's own launches need not be
        self._is_guessing = False
        self.failures: list[Exception] = []
        compile_instead_of_launching(device.arch, self._launch, self._report)

    def _launch(self, kernel: Any, arguments: list[Any], build: Callable[[], Any]) -> Any:
        if self._is_guessing:
            return build()
        self._findings.skip(f"Triton's {kernel.__name__}")
        if not self.is_compiling:
            return None
        self._launched.append(kernel)
        if absent := [one for one in (*arguments, *self._used_by(kernel)) if isinstance(one, Absent)]:
            reason = f"{kernel.__name__} uses {absent[0]!r}, which {why_absent(repr(absent[0]))}"
            self._findings.not_compiled.append(reason)
            return None
        try:
            with self._building():
                return build()
        except Exception as error:
            ours, judges = self._triton.__version__, self._device.environment.get("judge's triton", "")
            is_same = ours.split(".")[:2] == judges.split(".")[:2]
            if "SimpleNamespace" in str(error):  # it asked our driver for something of the card's
                raise
            if not is_same and _OF_THE_VERSION.search(f"{type(error).__name__} {error} {error.__cause__}"):
                whose = f"the judge's {judges}" if judges else "the judge's"
                last = str(error).strip().rpartition("\n")[2]
                reason = f"Triton {ours} fails on {kernel.__name__}, where {whose} may not: {last}"
                self._findings.not_compiled.append(reason)
                return None
            self.failures.append(error)
            raise

    def _used_by(self, kernel: Any, seen: frozenset[int] = frozenset()) -> Iterator[Any]:
        """The globals that it names, and those of the kernels among them."""
        for name in kernel.fn.__code__.co_names:
            yield (value := self._unwrapped(kernel.fn.__globals__.get(name)))
            if isinstance(value, self._triton.JITFunction) and id(value) not in seen:
                yield from self._used_by(value, seen | {id(value), id(kernel)})

    def _unwrapped(self, value: Any) -> Any:
        while isinstance(value, self._triton.KernelInterface) and not isinstance(
            value, self._triton.JITFunction
        ):
            value = value.fn  # an autotuner's, or a heuristic's
        return value

    def caught_failures(self, ending: BaseException | None) -> Iterator[str]:
        for failure in self.failures:
            if failure is not ending:
                last = describe_failure(failure).rpartition("\n")[2]
                yield f"it goes on without a Triton kernel or configuration that fails: {last}"

    def compile_unlaunched(self, source: str, namespace: Mapping[str, Any]) -> dict[str, bool]:
        """The file's kernels that were never launched, and whether each compiles with guessed arguments."""
        own = [  # and no dict, since hashing a kernel fails on what is absent
            (kernel, outer)
            for outer in namespace.values()
            if isinstance(kernel := self._unwrapped(outer), self._triton.JITFunction)
            and kernel.fn.__globals__ is namespace
        ]
        reached = {id(one) for one in self._launched} | {
            id(one) for kernel, _ in own for one in self._used_by(kernel)
        }
        self._is_guessing, bound = True, _bound_names(symtable.symtable(source, "submission.py", "exec"))
        return {
            kernel.__name__: self._compiles(kernel, {**namespace, **_first_configuration(outer)}, bound)
            for kernel, outer in own
            if id(kernel) not in reached and "program_id" in kernel.src  # the others are unused helpers
        }

    def _compiles(self, kernel: Any, settings: Mapping[str, object], bound: set[str]) -> bool:
        if any(isinstance(one, Absent) for one in self._used_by(kernel)):
            return False
        for arguments in guessed_arguments(kernel, settings):
            try:
                kernel[(1,)](**arguments)
                return True
            except Exception as error:
                # No choice of arguments mends a name that nothing in the file defines.
                said = describe_failure(error)
                missing = re.search(r"NameError\('(\w+) is not defined", said)
                if missing and missing[1] not in bound:
                    self._findings.rejections.append(said)
                    break
        return False

    def _report(self, kernel: Resources, isa: Path) -> None:
        if not self._is_guessing:  # such figures would mislead
            self._findings.compiled(kernel, isa)


def _bound_names(table: symtable.SymbolTable) -> set[str]:
    names = {one.get_name() for one in table.get_symbols() if one.is_assigned() or one.is_imported()}
    return names.union(*map(_bound_names, table.get_children()))


def _first_configuration(kernel: Any) -> Mapping[str, object]:
    return kernel.configs[0].kwargs if getattr(kernel, "configs", None) else {}


def describe_failure(error: BaseException | None) -> str:
    """An error in a helper causes one at each call of it, and only the innermost says what is wrong."""
    while error and type(error.__cause__) is type(error):
        error = error.__cause__
    return f"{type(error).__name__}: {error}".strip()
