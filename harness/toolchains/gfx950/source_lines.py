"""From an instruction's debug location to the user's own lines."""

import re
from collections.abc import Iterator

SOURCE_NAME = "kernels.hip"
_NODE = re.compile(r"^(!\d+) = (?:distinct )?!DI\w+\((.*)", re.MULTILINE)
_MOST_FRAMES = 4
_MOST_CHARACTERS = 160


class SourceLines:
    def __init__(self, ir: str, source: str) -> None:
        self._nodes: dict[str, str] = dict(_NODE.findall(ir))
        self._lines: dict[int, str] = {}
        number = 1
        for line in source.split("\n"):
            self._lines[number] = line
            number = int(renumbered[1]) if (renumbered := re.fullmatch(r"#line (\d+)", line)) else number + 1

    def describe(self, instruction: str) -> str:
        """Innermost first, leaving out our own headers."""
        numbers = [
            int(self._field(location, "line") or 0)
            for location in self._frames(instruction)
            if self._field(self._field(self._field(location, "scope"), "file"), "filename") == SOURCE_NAME
        ]
        known = [number for number in dict.fromkeys(numbers) if number in self._lines]
        frames = [
            f"  {'from' if depth else 'at'} {SOURCE_NAME}:{number}: "
            + self._lines[number].strip()[:_MOST_CHARACTERS]
            for depth, number in enumerate(known[:_MOST_FRAMES])
        ]
        return "\n".join(frames) or "  at a line that the optimiser has lost"

    def function(self, instruction: str) -> str:
        """The one that it was written in, before inlining."""
        return self._field(self._field(next(self._frames(instruction), ""), "scope"), "name")

    def _frames(self, instruction: str) -> Iterator[str]:
        found = re.search(r"!dbg (!\d+)", instruction)
        location = found[1] if found else ""
        while location:
            yield location
            location = self._field(location, "inlinedAt")

    def _field(self, node: str, name: str) -> str:
        found = re.search(rf'\b{name}: (?:"([^"]*)"|([^,)]+))', self._nodes.get(node, ""))
        return found[1] or found[2] or "" if found else ""
