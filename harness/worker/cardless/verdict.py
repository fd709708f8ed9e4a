"""How a job without the card ended. A file is blamed only for what would fail at the judge too."""

from collections.abc import Sequence

from harness.errors import UserError
from harness.toolchains.errors import Fault, NotEmulated
from harness.worker.cardless.absent_libraries import why_absent
from harness.worker.cardless.findings import EXTENSION, Findings
from harness.worker.cardless.pretend_gpu import lacks_a_name, wants_the_card
from harness.worker.verify.snapshot import WrongAnswer

# The judge's Python may be newer than this one, and another check has its grammar.
_OF_THIS_MACHINE = (OSError, NotImplementedError, MemoryError, SyntaxError)
_OF_AN_ABSENT_LIBRARY = (TypeError, AttributeError, ImportError)


def why_unchecked(error: BaseException, findings: Findings, absent_libraries: Sequence[str]) -> str | None:
    """Why the error says nothing against the file, if it does not."""
    named = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
    # The emulator stops at the first skipped work, so a fault came before that.
    if isinstance(error, Fault) and not findings.unanswered and not findings.skipped_earlier:
        return None
    if findings.lacks and EXTENSION not in findings.lacks[0]:
        return findings.lacks[0]
    if missed := findings.what_was_missed:
        # Nothing can stand for an extension that is not loaded, so its first use is bound to fail.
        is_expected = isinstance(error, NotEmulated | WrongAnswer) or findings.not_run[-1:] == [EXTENSION]
        return missed if is_expected else f"{missed}, and the file then stopped ({named})"
    if isinstance(error, NotEmulated):
        return str(error)
    if isinstance(error, WrongAnswer | UserError):
        return None
    if isinstance(error, ModuleNotFoundError):
        return f"the Python module {error.name} is not installed here"
    if lacks_a_name(error):
        return f"a name is misspelt, or is only in the judge's version of a library ({named})"
    if isinstance(error, _OF_THIS_MACHINE) or wants_the_card(error):
        return f"it needs something of the judge's machine or its card ({named})"
    if absent_libraries and isinstance(error, _OF_AN_ABSENT_LIBRARY):
        return f"{absent_libraries[0]} {why_absent(absent_libraries[0])} ({named})"
    return None
