"""Telling a failure that no knob can mend: it stays the same while every knob goes through its range."""

import re
from collections.abc import Sequence
from itertools import cycle

from harness.records import Config, Value
from harness.results.rows import Row
from harness.variants.space import Space

# No size is likely to be behind these, so the first is reason enough to look.
_MISTAKE = re.compile(
    r"\b(?:Attribute|Name|Import|ModuleNotFound|Syntax|Type)Error\b|but ref_kernel's (?:is|has)"
    r"|error.*(?:is undefined|undeclared|not declared|has no member|No such file|file not found|expected )"
)
_PATIENCE = 24  # failures of any other kind in one run, since a rare pair of values may yet mend those
# How far along its list each knob is put. Neighbouring knobs take the two places by turns.
_PROBES = ((0, 0), (1, 1), (0, 1), (1, 0), (1 / 3, 2 / 3), (2 / 3, 1 / 3))


class CommonFailure:
    """Of one variant on one shape."""

    def __init__(self, space: Space) -> None:
        self.first: Row | None = None
        self._space, self._causes = space, set[str | None]()
        self._failed: list[Config] = []

    def tell(self, config: Config, row: Row | None) -> None:
        self.first = self.first or row
        self._causes.add(_cause(row))
        if self._is_common:
            self._failed.append(config)

    def is_suspect(self, trials_in_this_run: int) -> bool:
        has_lasted = min(trials_in_this_run, len(self._failed)) >= _PATIENCE
        return self._is_common and (self._is_mistake or has_lasted)

    def probes(self) -> list[Config]:
        """Those that have yet to fail."""
        space, probes = self._space, []
        for places in _PROBES:
            config = space.default_or_any() or {}
            for (name, values), place in zip(space.domains.items(), cycle(places)):
                if self._is_mistake and 0 < place < 1 and _are_sizes(values):
                    continue  # the ends have shown any threshold, and odd pairs of sizes are slow to compile
                moved = {**config, name: values[round(place * (len(values) - 1))]}
                config = moved if space.allows(moved) else config
            probes.append(config)
        return [probe for probe in probes if probe not in self._failed]

    @property
    def _is_mistake(self) -> bool:
        return any(_MISTAKE.search(cause or "") for cause in self._causes)

    @property
    def _is_common(self) -> bool:
        return len(self._causes) == 1 and None not in self._causes


def _are_sizes(values: Sequence[Value]) -> bool:
    powers_of_two = (type(size) is int and size.bit_count() == 1 for size in values)
    return not isinstance(values, range) and all(powers_of_two)


def _cause(row: Row | None) -> str | None:
    """What went wrong and where, without what differs between two runs of the same code."""
    if (
        not row
        or row.status == "ok"
        or row.stage != "screen"
        or row.ran_short
        or "failed_case" in row.details
    ):
        return None
    lines = row.message.partition("It printed:")[0].splitlines()
    said = next(
        filter(_MISTAKE.search, lines), next((line for line in lines if "rror" in line), "".join(lines))
    )
    places = re.findall(r"(?m)^  (\S.*?), in \S+: ", row.message)
    return re.sub(r"\S*/", "", " ".join([row.status, said, *places]))
