"""The comment block at the top of a variant: `# Key: value` lines and `#!POPCORN` directives."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from harness.source.text import PYTHON_TOKEN

_FIELD = re.compile(r"#\s*+(?P<key>[A-Za-z][\w-]*+(?: [\w-]++){0,2})\s*+:(?!//)\s*+(?P<value>.*)")
_DIRECTIVE = re.compile(r"#!POPCORN\s++(?P<key>\S++)\s++(?P<value>.*)")
_NOT_PROSE = re.compile(r"#!|#\W*+$|#\s*+(?:-\*-|(?:(?:en)?coding|vim|ruff|mypy|fmt|type|pylint|flake8):)")
_GAP = re.compile(r"""\s*+(?:[rRuU](?=["']))?""")
_ENDS_UNFINISHED = re.compile(r"(?:[-+*/%<>=&|,(\[\\]|\b(?:and|or|not|in|if|else))$")
_STARTS_UNFINISHED = re.compile(r"(?:and|or)\b|[<>)\]]|[=!]=")
KNOWN_KEYS = ("technique", "hypothesis", "base", "requires", "constraint")
_ONE_LINE_KEYS = ("base", "requires", "constraint")


class Field(NamedTuple):
    key: str
    value: str
    line: int
    last_line: int


@dataclass(frozen=True)
class Header:
    fields: tuple[Field, ...]
    directives: dict[str, str]

    def all(self, key: str) -> list[Field]:
        return [field for field in self.fields if field.key.lower() == key and field.value]

    def get(self, key: str) -> str:
        return " ".join(field.value for field in self.all(key))

    @property
    def other(self) -> dict[str, str]:
        """The fields that mean nothing to the harness. They are kept and shown."""
        values: dict[str, list[str]] = {}
        for field in self.fields:
            if field.key.lower() not in KNOWN_KEYS:
                values.setdefault(field.key, []).append(field.value)
        return {key: " ".join(parts) for key, parts in values.items()}


@dataclass
class _Draft:
    """A field that the next line may continue."""

    key: str
    indent: int
    line: int
    parts: list[str]

    def continues_with(self, prose: str) -> bool:
        if self.key.lower() not in _ONE_LINE_KEYS:
            return True
        if self.key.lower() == "base":
            return False
        # Dropping the second half of a wrapped condition would let bad configurations through.
        last = self.parts[-1].partition("#")[0].rstrip()
        return bool(_ENDS_UNFINISHED.search(last[-8:]) or _STARTS_UNFINISHED.match(prose))

    def finish(self) -> Field:
        parts = self.parts
        if self.key.lower() in _ONE_LINE_KEYS:  # a remark on one line must not hide the next
            parts = [*(part.partition(" #")[0].rstrip(" \\") for part in parts[:-1]), parts[-1]]
        return Field(self.key, " ".join(parts).strip(), self.line, self.line + len(parts) - 1)


def parse_header(text: str) -> Header:
    """Reads up to the first statement. Blank lines and a docstring do not end the header."""
    drafts: list[_Draft] = []
    directives: dict[str, str] = {}
    for number, line in _leading_comments(text):
        if directive := _DIRECTIVE.fullmatch(line):
            directives[directive["key"].lower()] = directive["value"]
        if _NOT_PROSE.match(line):
            continue
        prose = line.lstrip("#").lstrip()
        field, indent = _FIELD.fullmatch(f"#{prose}"), len(line[: -len(prose)].expandtabs())
        above = drafts[-1] if drafts and drafts[-1].line + len(drafts[-1].parts) == number else None
        if above and not above.continues_with(prose):
            above = None
        if field and (not above or _starts_field(field["key"], indent > above.indent)):
            drafts.append(_Draft(field["key"], indent, number, [field["value"]]))
        elif above:
            above.parts.append(prose)
    return Header(tuple(draft.finish() for draft in drafts), directives)


def _leading_tokens(text: str) -> Iterator[re.Match[str]]:
    """The comments and strings before the first statement."""
    position = 0
    while (gap := _GAP.match(text, position)) and (token := PYTHON_TOKEN.match(text, gap.end())):
        yield token
        position = token.end()


def _leading_comments(text: str) -> Iterator[tuple[int, str]]:
    number, counted = 1, 0
    for token in _leading_tokens(text):
        number, counted = number + text.count("\n", counted, token.start()), token.start()
        if token["comment"]:
            yield number, token["comment"].rstrip().replace("\u00a0", " ")


def preamble_of(text: str) -> str:
    return text[: max((token.end() for token in _leading_tokens(text)), default=0)]


def docstring_of(text: str) -> str:
    return next((token["body"].strip() for token in _leading_tokens(text) if not token["comment"]), "")


def _starts_field(key: str, indented: bool) -> bool:
    """Wrapped prose may hold a colon too, but it is indented or starts in lower case."""
    names_variant = key.endswith(" Variant")  # after the name of some tool, in any case
    return key.lower() in KNOWN_KEYS or ((key[0].isupper() or names_variant) and not indented)
