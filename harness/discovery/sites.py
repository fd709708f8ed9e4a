"""A place in a file where a knob could stand."""

from dataclasses import dataclass, field
from pathlib import Path

from harness.discovery.roles import Role
from harness.variants.literals import Language, Setting

Shapes = frozenset[str]


@dataclass(eq=False)
class Site:
    name: str
    role: Role | None  # None for a literal that is no knob itself, but may have to agree with one
    default: Setting
    path: Path
    language: Language
    start: int  # of the literal in the file's text, or for an added argument of the line that is marked
    shapes: Shapes  # those that can reach it
    scope: str = ""  # the function that it stands in
    braces: int = 0  # where the innermost block of C, or the Python function, around it starts
    sees: frozenset[str] = frozenset()  # in C, the names that the code which uses it can reach
    values: list[Setting] = field(default_factory=list)  # if they do not follow from its role
    is_added: bool = False  # an argument that the call leaves out
    is_conditional: bool = False  # an autotuner under an `if`, which may be for another card
    is_wired_in: bool = False  # a launch's size, which its kernel never reads
    is_for_a_library: bool = False  # in Python, and so no C literal has to agree with it
    only_counts: bool = False  # the passes of a loop
    less: int = 0  # than the knob that it agrees with, as the 255 in `(n + 255) / 256`
    twins: str = ""  # a template's argument agrees only with those in the same text
    followers: list[tuple["Site", int]] = field(default_factory=list)  # each with its multiple of this one
