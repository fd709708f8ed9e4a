"""From the lines of a source as it was compiled, back to the files that the user edits."""

import re
from collections.abc import Sequence
from pathlib import Path

from harness.files import read_text
from harness.variants.flatten import flatten
from harness.variants.sources import Sources
from harness.variants.variant import Variant

_PLACE = re.compile(r"(?:kernels\.hip|kernels\.cu|main\.cpp)(?::\d+|\(\d+\))")
# A place, and the text of its line: as the emulator quotes it, as clang and g++ do, and as nvcc does.
_QUOTED = re.compile(rf"({_PLACE.pattern})(?:(?::\d+: .*\n +\d+ \|)|(?:: (?:error|warning).*\n)|:) +(.*)")


def with_places(message: str, parts: Sequence[Variant]) -> str:
    """A place stays as it is unless the text that is quoted for it stands on exactly one line."""
    quoted = {place: text.strip() for place, text in _QUOTED.findall(message)}
    if not quoted:
        return message
    paths: dict[Path, None] = {}
    for part in parts:
        flatten(part.path, sources := Sources())
        paths |= dict.fromkeys(map(Path, sources.hashes))
    places: dict[str, list[str]] = {}
    for path in paths:
        for number, line in enumerate(read_text(path).split("\n"), 1):
            places.setdefault(line.strip(), []).append(f"{path.name}:{number}")

    def place(found: re.Match[str]) -> str:
        known = places.get(quoted.get(found[0]) or "\n", [])
        return known[0] if len(known) == 1 else found[0]

    return _PLACE.sub(place, message)
