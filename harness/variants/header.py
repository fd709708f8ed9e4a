"""The comment block at the top of a variant: `# Key: value` lines and `#!POPCORN` directives."""

import re
from dataclasses import dataclass
from typing import NamedTuple

_FIELD = re.compile(r"#\s*(?P<key>[A-Za-z][\w-]*(?: [\w-]+){0,2})\s*:(?!//)\s*(?P<value>.*)")
_DIRECTIVE = re.compile(r"#!POPCORN\s+(?P<key>\S+)\s+(?P<value>.*)")
_NOT_PROSE = re.compile(r"#!|#\W*$|#.*coding[:=]|#\s*(?:ruff|mypy|fmt|type|pylint|flake8):")
_DOCSTRING = re.compile(r"""[ru]?(\"\"\"|''')(?s:.*?)\1""", re.IGNORECASE)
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
        return {field.key: field.value for field in self.fields if field.key.lower() not in KNOWN_KEYS}


def parse_header(text: str) -> Header:
    """Reads up to the first statement. Blank lines and a docstring do not end the header."""
    fields: list[Field] = []
    directives: dict[str, str] = {}
    may_continue, number, position = False, 0, 0
    while position < len(text):
        end = text.find("\n", position) % (len(text) + 1)
        line, number = text[position:end].strip(), number + 1
        if docstring := _DOCSTRING.match(text, position):
            end, number, line = docstring.end(), number + docstring[0].count("\n"), ""
        elif line and not line.startswith("#"):
            break
        position = end + (0 if docstring else 1)
        number -= bool(docstring)  # the rest of the docstring's last line comes next
        field = _FIELD.fullmatch(line)
        if directive := _DIRECTIVE.fullmatch(line):
            directives[directive["key"].lower()] = directive["value"]
        if not line or _NOT_PROSE.match(line):
            may_continue = False
        elif field and (not may_continue or _starts_field(line, field["key"])):
            fields.append(Field(field["key"], field["value"], number, number))
            may_continue = field["key"].lower() not in _ONE_LINE_KEYS
        elif may_continue:
            value = f"{fields[-1].value} {line.lstrip('#').strip()}".strip()
            fields[-1] = fields[-1]._replace(value=value, last_line=number)
    return Header(tuple(fields), directives)


def _starts_field(line: str, key: str) -> bool:
    """Wrapped prose may hold a colon too, but it is indented or starts in lower case."""
    return key.lower() in KNOWN_KEYS or (key[0].isupper() and not line.startswith("#  "))
