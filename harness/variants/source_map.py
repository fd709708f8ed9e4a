"""From a line of what ran, was compiled or is sent, back to the line that the user wrote.

Rendering knows where each line of its text came from. A compiler is given a string that Python put
together at run time, so its lines can only be recognised.
"""

import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property, lru_cache
from itertools import groupby
from pathlib import Path

from harness.errors import UserError
from harness.files import line_at, read_text
from harness.grouping import grouped
from harness.source.part_loader import part_sources
from harness.source.text import FileLine, SourceText
from harness.variants.copies import unmarking
from harness.variants.flatten import flatten
from harness.variants.sources import PLACEHOLDER, Sources
from harness.variants.variant import Variant

LineMap = Callable[[int], FileLine | None]
_NEIGHBOURS = 12
_ALIKE = 0.6
_ESCAPES = re.compile(r"[\s\\{}]")  # a Python string may double these
_COMPILED = re.compile(r"(kernels\.hip|kernels\.cu|hip\.hip|cuda\.cu|main\.cpp)(:\d+|\(\d+\))")
# A place, and the text of its line: as the emulator quotes it, as clang and g++ do, and as nvcc does.
_QUOTED = re.compile(rf"{_COMPILED.pattern}(?:(?::\d+: .*\n +\d+ \|)|(?:: (?:error|warning).*\n)|:) +(.*)")
_POINTED_AT = re.compile(r"^(?: *(\d+) \|)?(.*\S.*)\n[ \t|~]*\^[~^ ]*$", re.MULTILINE)
_FRAME = re.compile(r"line (\d+) of the rendered file")
_JUDGES_FRAME = re.compile(r'File "[^"\n]*\b(submission\w*)(?:-\w+)?\.py", line (\d+)(?=, in \S+\n *(.*))')
_STORED_FRAME = re.compile(r"^  (?:line |(.+):)(\d+)(?: of the rendered file)?, in \S+: (.*)", re.MULTILINE)


@dataclass
class SourceMap:
    source: str
    files: Mapping[Path, Sequence[str]]  # the lines of the user's files
    place: LineMap = lambda _: None  # of each line of `source`
    root: Path | None = None  # to which the files are shown relative

    @classmethod
    def of(cls, source: str, parts: Sequence[Variant], root: Path | None = None) -> "SourceMap":
        """For a variant's text at any configuration, or for a file that was assembled from these."""
        files = {path: lines for part in parts for path, lines in _origins(part)[0].items()}
        whole = [(range(source.count("\n") + 2), part) for part in parts]
        maps = [(lines, _origins(part)[1]) for lines, part in list(_blocks(source, parts)) or whole]

        def place(line: int) -> FileLine | None:
            return next((own(line - lines.start) for lines, own in maps if line in lines[1:]), None)

        return cls(source, files, place, root)

    def shown(self, place: FileLine) -> tuple[str, int, str]:
        """Its file, line and text."""
        return str(place.path).removeprefix(f"{self.root}/"), place.line, self.text(place)

    def text(self, place: FileLine) -> str:
        return self.files[place.path][place.line - 1].strip()

    def recognise(self, compiled: Mapping[int, str], number: int) -> list[FileLine]:
        """The user's lines that this one is most likely to be, given whichever compiled lines are known.

        A line such as `__syncthreads();` stands in many places, so its neighbours vote too.
        """
        votes: Counter[FileLine] = Counter()
        for step in range(-_NEIGHBOURS, _NEIGHBOURS + 1) if number in compiled else ():
            places = self._places.get(_ESCAPES.sub("", compiled.get(number + step, "")), [])
            for path, line in places:
                if 0 < line - step <= len(self.files[path]):
                    votes[FileLine(path, line - step)] += _NEIGHBOURS**2 // (1 + abs(step)) // len(places)

        for _, tied in groupby(votes.most_common(), key=lambda vote: vote[1]):
            fits = {
                place: (self._likeness(place, compiled[number]), place.line == number) for place, _ in tied
            }
            if (best := max(fits.values()))[0] > _ALIKE:
                return [place for place in fits if fits[place] == best]
        return []

    def calling(self, function: str) -> list[FileLine]:
        """The lines that seem to call it."""
        call = re.compile(rf"(?!\s*(?://|#)).*\b{re.escape(function)}\s*\(")
        return [place for place in self._every_line() if call.match(self.text(place))]

    def translated(self, message: str) -> str:
        """With the user's own places in a traceback and in a compiler's errors, wherever they are certain."""
        quoted: dict[str, dict[int, str]] = defaultdict(dict)
        for file, number, text in _QUOTED.findall(message):
            quoted[file][int(number.strip(":()"))] = text

        def compiled(found: re.Match[str]) -> str:
            places = self.recognise(quoted[found[1]], int(found[2].strip(":()")))
            return str(places[0]) if len(places) == 1 else found[0]

        def judges(found: re.Match[str]) -> str:
            place = self.place(lines_above(self.source).get(found[1], 0) + int(found[2]))
            # A part within a part may have the same file name as another.
            is_sure = place and self._likeness(place, found[3]) > _ALIKE
            return f'File "{place.path.name}", line {place.line}' if place and is_sure else found[0]

        message = _JUDGES_FRAME.sub(judges, _COMPILED.sub(compiled, message))
        return _FRAME.sub(lambda found: str(self.place(int(found[1])) or found[0]), message)

    def culprit(self, message: str) -> FileLine | None:
        """What a compiler's first caret points at, or else a traceback's last frame.

        The message may have been stored before the user moved the line, so the text must fit too.
        """
        carets = [("", number, text) for number, text in _POINTED_AT.findall(message)[:1]]
        for name, number, text in [*carets, *reversed(_STORED_FRAME.findall(message))]:
            line = int(number or 0)
            named = (place for place in self._every_line() if place.line == line and place.path.name == name)
            places = [place for place in named if self._likeness(place, text) > _ALIKE]
            if len(places := places or self.recognise({line: text}, line)) == 1:
                return places[0]
        return None

    def _likeness(self, place: FileLine, text: str) -> float:
        return SequenceMatcher(None, self.text(place)[:500], text.strip()[:500]).ratio()

    def _every_line(self) -> Iterator[FileLine]:
        for path, lines in self.files.items():
            yield from (FileLine(path, index + 1) for index in range(len(lines)))

    @cached_property
    def _places(self) -> dict[str, list[FileLine]]:
        places = grouped(self._every_line(), lambda place: _ESCAPES.sub("", self.text(place)))
        return {**places, "": []}


def lines_above(source: str, module: str = "submission") -> dict[str, int]:
    """For each module that importing the file makes, how many of the file's lines stand above its text."""
    above = {module: 0}
    for label, text in part_sources(source).items():
        opening = line_at(source, source.index(f'\nif PART == "{label}":\n') + 1)
        above |= {name: opening + count for name, count in lines_above(text, f"{module}_{label}").items()}
    return above


def _blocks(source: str, parts: Sequence[Variant]) -> Iterator[tuple[range, Variant]]:
    """The lines of each part of an assembled file, from its `if` on. Its title names its variant's text."""
    above, lines = lines_above(source), source.split("\n")
    for label, text in part_sources(source).items():
        opening = above[f"submission_{label}"]
        if part := next((part for part in parts if part.source_hash in lines[opening - 2]), None):
            yield range(opening, opening + text.count("\n") + 1), part


@lru_cache(32)  # which also keeps the files as they were at first, while the user goes on editing
def _origins(variant: Variant) -> tuple[dict[Path, list[str]], LineMap]:
    """Its files, and the map of its text. Rendering again is cheaper than keeping that for every variant."""
    with contextlib.suppress(UserError, RecursionError):
        flat = flatten(variant.path, sources := Sources())
        files = {path: read_text(path).split("\n") for path in map(Path, sources.hashes)}
        if PLACEHOLDER.sub(lambda found: sources.knobs[int(found[1])].written, flat.text) != variant.source:
            return files, lambda _: None
        text = SourceText(variant.source, variant.path).edited(unmarking(variant.source))
        return files, lambda line: flat.place(text.place(line).line)
    return {}, lambda _: None
