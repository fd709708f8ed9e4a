"""The literals in a variant's code, each named by where it stands. Hand-made copies differ only in these."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from harness.records import digest

# In normalised source. A string counts only as a whole value, since kernels and dict keys are strings too.
_LITERAL = r"""(?<![\w.])(?:-?\d[\w.]*+|True\b|False\b|None\b|true\b|false\b)
    | (?<=[=:(,\[])"[\w.,:=/ +-]{0,80}+"(?=[,)}\]\n])"""
_LITERALS = re.compile(
    rf"""(?P<key>"[\w.,=/ +-]{{1,80}}+":|\([\d,]{{1,80}}+\):|\["\w{{1,80}}+"\]=(?!=))|{_LITERAL}""",
    re.VERBOSE,
)
_TOKENS = re.compile(
    rf"""{_LITERALS.pattern}
    | (?P<word>[A-Za-z_]\w*+)(?P<assigns>=(?!=))? | (?P<mark>[()\[\]{{}},;\n])""",
    re.VERBOSE,
)
_MOST_LEVELS = 3


class Constant(NamedTuple):
    place: tuple[str, ...]  # such as the keys that lead to it in a table; the last is its own name
    text: str
    start: int

    @property
    def name(self) -> str:
        return ".".join(self.place) or "a literal"


def pattern_of(code: str) -> str:
    """A hash that texts share if they differ only in constants."""
    return digest(_LITERALS.sub(lambda found: found["key"] or "?", code))


def constants_of(code: str) -> Iterator[Constant]:
    """A literal takes the name that it is assigned to, or else the last word before it."""
    outer: list[tuple[str, str]] = []
    assigned = word = ""
    for token in _TOKENS.finditer(code):
        if token["key"]:
            assigned = token["key"].strip('":[]=')
        elif token["word"]:
            word = token["word"]
            assigned = word if token["assigns"] else "" if word == "define" else assigned
        elif not (mark := token["mark"]):
            keys = [name for name, bracket in outer if name and bracket == "{"]
            own = assigned or next((name for name, bracket in outer[-1:] if bracket != "{"), "") or word
            yield Constant(tuple(filter(None, (*keys, own)))[-_MOST_LEVELS:], token[0], token.start())
        elif mark in "([{":
            outer.append((assigned or (word if mark != "{" else ""), mark))
            assigned = ""
        elif mark in ")]}":
            assigned = outer.pop()[0] if outer else ""
        else:
            assigned = word = ""
