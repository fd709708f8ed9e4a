"""Letting a problem's plain torch answer the library calls that need the card."""

import ast
import contextlib
import functools
import runpy
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from harness.errors import UserError
from harness.toolchains.gfx950.emulator import Memory
from harness.worker.cardless.findings import Findings

_MEANS_OF_PATCHING = {"setattr", "modules", "_unsafe_update_src", "__file__", "__globals__"}


class Equivalents:
    """Of the problem's equivalents.py, whose three tables the manual describes."""

    def __init__(self, path: Path | None, findings: Findings) -> None:
        self._path, self._findings = path, findings

    @property
    def names(self) -> Collection[str]:
        return list(self._tables["EQUIVALENTS"])

    def replacement(self, name: str, original: Callable[..., Any]) -> Any:
        """`original` is the library's own, which skips its work."""
        equivalent, findings = self._tables["EQUIVALENTS"][name], self._findings
        # These launch Triton with the file's settings, which no equivalent vouches for.
        is_compiled_too = name in self._tables.get("COMPILED_TOO", ())

        def stand_in(*args: Any, **kwargs: Any) -> Any:
            if is_compiled_too:
                with findings.unrecorded():
                    original(*args, **kwargs)
            try:
                answer = equivalent(*args, **kwargs)
            except Exception:  # it covers only the usual calls
                answer = original(*args, **kwargs)
                findings.skip(name)
                return answer
            findings.stood_in.append(name)
            findings.with_unchecked_settings += [name] * is_compiled_too
            return answer

        return stand_in if callable(equivalent) else equivalent

    def run_machine_code(self, name: str, arguments: bytes, grid: tuple[int, ...], memory: Memory) -> bool:
        with contextlib.suppress(Exception):  # it covers only the usual calls
            equivalent = next(code for part, code in self._tables["MACHINE_CODE"].items() if part in name)
            equivalent(name, arguments, grid, memory)
            self._findings.stood_in.append(name)
            return True
        return False

    @functools.cached_property
    def _tables(self) -> dict[str, Any]:
        try:
            defined = runpy.run_path(str(self._path)) if self._path else {"EQUIVALENTS": {}}
            return defined | {"EQUIVALENTS": dict(defined["EQUIVALENTS"])}
        except Exception as error:
            cause = f"must define EQUIVALENTS, a dict by dotted name: {type(error).__name__}: {error}"
            raise UserError(cause, self._path) from None


@functools.cache
def may_patch(source: str) -> bool:
    """Whether a file may change what a library's functions do, which their equivalents would not follow."""
    nodes = list(ast.walk(ast.parse(source)))
    stored = (node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store))
    names = {getattr(node, "attr", None) or getattr(node, "id", None) for node in nodes}
    return any(ast.unparse(node.value) != "self" for node in stored) or bool(names & _MEANS_OF_PATCHING)
