"""From the lines of a source as it was compiled, back to the files that the user edits."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path

from harness.errors import UserError
from harness.files import read_text
from harness.variants.variant import Variant, source_files

Lines = dict[str, list[tuple[Path, int]]]  # where each line's text stands

_PLACE = re.compile(r"(?:kernels\.hip|kernels\.cu|hip\.hip|cuda\.cu|main\.cpp)(?::\d+|\(\d+\))")
# A place, and the text of its line: as the emulator quotes it, as clang and g++ do, and as nvcc does.
_QUOTED = re.compile(rf"({_PLACE.pattern})(?:(?::\d+: .*\n +\d+ \|)|(?:: (?:error|warning).*\n)|:) +(.*)")
_POINTED_AT = re.compile(r"^(?: *(\d+) \|)?(.*\S.*)\n[ \t|~]*\^[~^ ]*$", re.MULTILINE)
_FRAME = re.compile(r"line (\d+) of the rendered file, in \S+ (.*)")


def with_places(message: str, parts: Sequence[Variant]) -> str:
    """A place stays as it is unless the text that is quoted for it stands on exactly one line."""
    quoted = {place: text.strip() for place, text in _QUOTED.findall(message)}
    if not quoted:
        return message
    places = {
        text: [f"{path.name}:{number}" for path, number in found]
        for text, found in source_lines(parts).items()
    }

    def place(found: re.Match[str]) -> str:
        known = places.get(quoted.get(found[0]) or "\n", [])
        return known[0] if len(known) == 1 else found[0]

    return _PLACE.sub(place, message)


def culprit(message: str, places: Lines) -> tuple[Path, int] | None:
    """The line that a compiler's first caret points at, or else that of a traceback's last frame."""
    for number, text in [*_POINTED_AT.findall(message)[:1], *reversed(_FRAME.findall(message))]:
        found = places.get(text.strip(), [])
        # Of several like lines, only one with the same number can be told apart.
        if len(found := found if len(found) == 1 else [one for one in found if str(one[1]) == number]) == 1:
            return found[0]
    return None


def source_lines(parts: Sequence[Variant]) -> Lines:
    places: Lines = {}
    with contextlib.suppress(UserError):  # the user may have moved or edited a file since it was read
        for path in source_files(parts):
            for number, line in enumerate(read_text(path).split("\n"), 1):
                places.setdefault(line.strip(), []).append((path, number))
    return places
