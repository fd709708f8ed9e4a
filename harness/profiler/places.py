"""From a line of a source as it was compiled, back to the line that the user wrote.

On the way, files were inlined and knobs rewritten. A line such as `__syncthreads();` also stands in many
places, so its neighbours vote too.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher

from harness.profiler.records import Line

_NEIGHBOURS = 12
_ALIKE = 0.6
_ESCAPES = re.compile(r"[\s\\{}]")  # a Python string may double these


class Places:
    def __init__(self, files: Mapping[str, str]) -> None:
        """The text of each of the user's files, by the name to show."""
        self._files = {name: text.split("\n") for name, text in files.items()}
        self._places: dict[str, list[tuple[str, int]]] = {}
        for name, lines in self._files.items():
            for index, line in enumerate(lines):
                self._places.setdefault(_ESCAPES.sub("", line), []).append((name, index))
        self._places.pop("", None)

    def find(self, compiled: Sequence[str], number: int) -> Line | None:
        """None if it is no line of the user's."""
        if not 0 < number <= len(compiled):
            return None
        votes: Counter[tuple[str, int]] = Counter()
        for index in range(max(number - 1 - _NEIGHBOURS, 0), min(number + _NEIGHBOURS, len(compiled))):
            places, offset = self._places.get(_ESCAPES.sub("", compiled[index]), []), index + 1 - number
            for name, place in places:
                votes[name, place - offset] += _NEIGHBOURS**2 // (1 + abs(offset)) // len(places)
        for (name, index), _ in votes.most_common():
            if 0 <= index < len(self._files[name]):
                text = self._files[name][index].strip()
                if _are_alike(text, compiled[number - 1].strip()):
                    return Line(name, index + 1, text)
        return None

    def calling(self, function: str) -> list[Line]:
        """The lines that seem to call it."""
        call = re.compile(rf"(?!\s*(?://|#)).*\b{re.escape(function)}\s*\(")
        return [
            Line(name, number, text.strip())
            for name, lines in self._files.items()
            for number, text in enumerate(lines, 1)
            if call.match(text)
        ]


def _are_alike(one: str, other: str) -> bool:
    return SequenceMatcher(None, one[:500], other[:500]).ratio() > _ALIKE
