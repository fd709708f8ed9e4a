"""How a job without the card ended. A file is blamed only for what would fail at the judge too."""

import re
from collections.abc import Sequence

from harness.errors import UserError
from harness.toolchains.errors import Fault, NotEmulated
from harness.worker.absent_libraries import why_absent
from harness.worker.findings import EXTENSION, Findings
from harness.worker.snapshot import WrongAnswer

# The judge's Python may be newer than this one, and another check has its grammar.
_OF_THIS_MACHINE = (OSError, NotImplementedError, MemoryError, SyntaxError)
_OF_A_STAND_IN = (TypeError, AttributeError, ImportError)
_NO_CARD = re.compile(r"CUDA|NVIDIA driver|No \w+ GPUs|\b[Mm]eta\b|SimpleNamespace|'Card'|Mock|Absent")
_SHOWN = 3


class Skipped(BaseException):
    """Ends a job whose answer cannot be checked, once a call has compiled all that it reaches."""


def why_unchecked(error: BaseException, findings: Findings, absent_libraries: Sequence[str]) -> str | None:
    """Why the error says nothing against the file, if it does not."""
    if isinstance(error, Fault):  # the emulator stops at the first skipped work, so this came before
        return None if not findings.unanswered and not findings.skipped_earlier else _gaps(findings, error)
    if findings.lacks and EXTENSION not in findings.lacks[0]:
        return findings.lacks[0]
    if findings.has_gaps:
        return _gaps(findings, error)
    if isinstance(error, WrongAnswer | UserError | NotEmulated | Skipped):
        return None
    if isinstance(error, ModuleNotFoundError):
        return f"the Python module {error.name} is not installed here"
    if isinstance(error, AttributeError | ImportError) and re.search(r"'(?:torch|triton)[\w.]*'", str(error)):
        return f"a name is misspelt, or is only in the judge's version of a library ({_named(error)})"
    if isinstance(error, _OF_THIS_MACHINE) or _NO_CARD.search(str(error)):
        return f"it needs something of the judge's machine or its card ({_named(error)})"
    if absent_libraries and isinstance(error, _OF_A_STAND_IN):
        return f"{absent_libraries[0]} {why_absent(absent_libraries[0])} ({_named(error)})"
    return None


def _gaps(findings: Findings, error: BaseException) -> str:
    names = list(dict.fromkeys(findings.not_run or findings.unanswered))
    listed = ", ".join(names[:_SHOWN]) + (f" and {len(names) - _SHOWN} more" if names[_SHOWN:] else "")
    reason = f"{listed} cannot {'run without the card' if findings.not_run else 'be had on this machine'}"
    # Nothing can stand for an extension that is not loaded, so its first use is bound to fail.
    is_expected = isinstance(error, Skipped | WrongAnswer) or names[-1] == EXTENSION
    return reason if is_expected else f"{reason}, and the file then stopped ({_named(error)})"


def _named(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
