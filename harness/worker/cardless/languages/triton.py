"""Triton without the card: each launch compiles, and a failure counts if the judge would meet it too."""

import importlib
import symtable
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from harness.toolchains.errors import NotEmulated
from harness.toolchains.triton_guesses import guessed_arguments
from harness.toolchains.triton_launches import (
    Resources,
    compile_instead_of_launching,
    describe_failure,
    diagnose,
    undefined_name,
)
from harness.worker.cardless.absent_libraries import Absent, why_absent
from harness.worker.cardless.languages import base
from harness.worker.effects.own_code import OwnModule


class Compiler(base.Compiler):
    def install(self) -> None:
        self._triton = importlib.import_module("triton")
        self._launched: list[Any] = []
        self._is_guessing = False
        compile_instead_of_launching(self.device.arch, self._launch, self._report)

    def _launch(self, kernel: Any, arguments: list[Any], build: Callable[[], Any]) -> Any:
        if self._is_guessing:
            return build()
        self.findings.skip(f"Triton's {kernel.__name__}")
        if self.findings.only_watches or not self.findings.is_in_the_file:  # the reference's own
            return None
        self._launched.append(kernel)
        for value in (*arguments, *self._used_by(kernel)):
            if isinstance(value, Absent):
                self.findings.not_compiled.append(
                    f"{kernel.__name__} uses {value!r}, which {why_absent(repr(value))}"
                )
                return None
        try:
            with self.building():
                compiled = build()
            self.findings.built.add(kernel.__name__)
            return compiled
        except Exception as error:
            with self.findings.unrecorded():  # the file goes on, so that its other kernels are compiled
                found = diagnose(error, kernel.__name__, self.device.environment.get("judge's triton", ""))
            if isinstance(found, NotEmulated):
                self.findings.not_compiled.append(str(found))
                return None
            self.findings.refuse(error, str(found))
            raise  # as it is, since an autotuner catches some kinds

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

    def compile_unreached(self, module: OwnModule) -> None:
        """The file's kernels that were never launched, with guessed arguments."""
        source, namespace = module.source, module.namespace
        own = [  # and no dict, since hashing a kernel fails on what is absent
            (kernel, outer)
            for outer in namespace.values()
            if isinstance(kernel := self._unwrapped(outer), self._triton.JITFunction)
            and kernel.fn.__globals__ is namespace
        ]
        used = [value for kernel, _ in own for value in self._used_by(kernel)]
        reached = set(map(id, (*self._launched, *used)))
        self._is_guessing, bound = True, _bound_names(symtable.symtable(source, "submission.py", "exec"))
        self.findings.unlaunched |= {
            kernel.__name__: self._compiles(kernel, {**namespace, **_first_configuration(outer)}, bound)
            for kernel, outer in own
            if id(kernel) not in reached and "program_id" in kernel.src  # the others are unused helpers
        }

    def _compiles(self, kernel: Any, settings: Mapping[str, object], bound: set[str]) -> bool:
        if any(isinstance(value, Absent) for value in self._used_by(kernel)):
            return False
        for arguments in guessed_arguments(kernel, settings):
            try:
                kernel[(1,)](**arguments)
                return True
            except Exception as error:
                # No choice of arguments mends a name that nothing in the file defines.
                if (name := undefined_name(error)) and name not in bound:
                    self.findings.rejections.append(describe_failure(error))
                    break
        return False

    def _report(self, kernel: Resources, isa: Path) -> None:
        if not self._is_guessing:  # such figures would mislead
            self.findings.compiled(kernel, isa)


def _bound_names(table: symtable.SymbolTable) -> set[str]:
    names = {name.get_name() for name in table.get_symbols() if name.is_assigned() or name.is_imported()}
    return names.union(*map(_bound_names, table.get_children()))


def _first_configuration(kernel: Any) -> Mapping[str, object]:
    return kernel.configs[0].kwargs if getattr(kernel, "configs", None) else {}
