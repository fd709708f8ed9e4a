"""The three ways in which a check without the card can end badly."""

from typing import ClassVar


class Rejected(Exception):
    """The source does not compile for the judge's GPU."""


class Fault(Exception):
    """A kernel did what it must not, such as reading out of bounds."""


class NotEmulated(BaseException):
    """The file needs something that is not here, which says nothing against the file.

    It is no `Exception`, or a file that catches those would fall back and have its fallback checked.
    """

    raised: ClassVar[list[str]] = []  # in this process, since a bare `except` catches even this

    def __init__(self, lacking: str) -> None:
        super().__init__(lacking)
        self.raised.append(lacking)
