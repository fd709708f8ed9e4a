"""Letting Python 3.11 parse what the judge's later Python accepts: freer f-strings, and type parameters.

They are overwritten with older syntax of the same length, so the tree's positions hold for the real text.
"""

import ast
import bisect
import re

_OPENING = re.compile(r"""\#[^\n]*|(?P<prefix>\b[rRbBuUfF]{1,2})?(?P<quote>\"\"\"|'''|"|')""")
_TYPE_PARAMETERS = re.compile(r"^([ \t]*+(?:async )?(?:def|class) \w++)(\[.*?\])(?=[(:])", re.MULTILINE)
_TYPE_ALIAS = re.compile(r"^([ \t]*+)(type +(\w++)(?:\[.*?\])?)(?= *=)", re.MULTILINE)


def in_older_syntax(text: str) -> str:
    pieces, position = [], 0
    literals: list[range] = []  # in the new text
    while opening := _OPENING.search(text, position):
        inner: list[tuple[int, int]] = []
        start, end = opening.start(), _end_of(text, opening, inner)
        literal = text[start:end]
        if _is_formatted(opening) and not _parses(literal):
            for left, right in reversed(inner):
                literal = (
                    literal[: left - start] + "0" + _blank(text[left + 1 : right]) + literal[right - start :]
                )
            if not _parses(literal) and text[end - 1] == opening["quote"][0] and re.search(r"[\n#]", literal):
                literal = _blank_string(text[start:end])
        begins = (literals[-1].stop if literals else 0) + start - position
        literals.append(range(begins, begins + len(literal)))
        pieces += [text[position:start], literal]
        position = end
    text = "".join([*pieces, text[position:]])

    def in_code(found: re.Match[str], older: str) -> str:
        before = bisect.bisect(literals, found.start(), key=lambda literal: literal.start)
        return found[0] if before and found.start() in literals[before - 1] else older

    text = _TYPE_ALIAS.sub(lambda found: in_code(found, found[1] + found[3].ljust(len(found[2]))), text)
    return _TYPE_PARAMETERS.sub(lambda found: in_code(found, found[1] + _blank(found[2])), text)


def _end_of(text: str, opening: re.Match[str], inner: list[tuple[int, int]]) -> int:
    """Of a string or a comment. `inner` gets the strings within an f-string's braces."""
    quote, position = opening["quote"], opening.end()
    while quote and position < len(text):
        if text.startswith(quote, position):
            return position + len(quote)
        if _is_formatted(opening) and text[position] == "{" and not text.startswith("{{", position):
            position = _end_of_field(text, position + 1, inner)
        else:
            is_pair = text.startswith("{{", position) or (
                text[position] == "\\" and text[position + 1 :][:1] != "{"
            )
            position += 1 + is_pair
    return min(position, len(text))


def _end_of_field(text: str, position: int, inner: list[tuple[int, int]]) -> int:
    depth, in_format = 0, False
    while position < len(text):
        character = text[position]
        if not in_format and (opening := _OPENING.match(text, position)):
            end = _end_of(text, opening, [])
            inner += [(position, end)] if opening["quote"] else []
            position = end
        elif in_format and character == "{":
            position = _end_of_field(text, position + 1, inner)
        elif character == "}" and not depth:
            return position + 1
        else:
            depth += 0 if in_format else (character in "([{") - (character in ")]}")
            in_format |= character == ":" and not depth
            position += 1
    return position


def _is_formatted(opening: re.Match[str]) -> bool:
    return "f" in (opening["prefix"] or "").lower()


def _parses(literal: str) -> bool:
    try:
        ast.parse(literal)
    except SyntaxError:
        return False
    return True


def _blank_string(literal: str) -> str:
    """A plain string that takes the same room on each line."""
    blank = _blank(literal)
    if len(blank) >= 6 and "\n" not in blank[:3] + blank[-3:]:
        return f'"""{blank[3:-3]}"""'
    return '"' + blank[1:-1].replace(" \n", "\\\n") + '"'


def _blank(text: str) -> str:
    """As many bytes, since the tree counts its columns in them."""
    return "".join("\n" if character == "\n" else " " * len(character.encode()) for character in text)
