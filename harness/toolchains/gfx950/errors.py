"""The three ways in which a check without the card can end badly."""


class Rejected(Exception):
    """The source does not compile for gfx950."""


class Fault(Exception):
    """A kernel did what it must not, such as reading out of bounds."""


class NotEmulated(BaseException):
    """The file needs something that is not here, which says nothing against the file.

    It is no `Exception`, or a file that catches those would fall back and have its fallback checked.
    """
