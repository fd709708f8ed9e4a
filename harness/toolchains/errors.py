"""The ways in which a check without the card can end badly.

A compiler's text is read once, beside the code that calls it, and becomes `Rejected` or `NotEmulated`.
"""

from types import SimpleNamespace
from typing import ClassVar, NoReturn


class BuildFailed(Exception):
    """Its text is the compiler's, which has not been read yet."""


class Rejected(Exception):
    """The source does not compile for the judge's GPU."""

    def __init__(self, said: str, on_any_gpu: bool = False) -> None:
        super().__init__(said)
        self.on_any_gpu = on_any_gpu  # so it is wrong even if it was meant for another


class Fault(Exception):
    """A kernel did what it must not, such as reading out of bounds."""


class NotEmulated(BaseException):
    """The gap that every stand-in raises: the file needs something that is not here, and is left unchecked.

    It is no `Exception`, or a file that catches those would fall back and have its fallback checked.
    """

    raised: ClassVar[list[str]] = []  # in this process, since a bare `except` catches even this

    def __init__(self, lacking: str) -> None:
        super().__init__(lacking)
        self.raised.append(lacking)


class _NotStoodIn(NotEmulated, AttributeError):
    """It counts only if it ends the job, since `hasattr` may ask, and libraries often do."""

    __init__ = AttributeError.__init__


class StandIn(SimpleNamespace):
    """Some of the attributes of something that only the judge's machine has."""

    def __getattr__(self, name: str) -> NoReturn:
        raise _NotStoodIn(f"it needs `{name}` of something that only the judge's machine or its card has")
