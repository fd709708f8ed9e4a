"""A problem's stored results. A history indexes a part at a time, since all may not fit in memory."""

from functools import cached_property
from itertools import compress

import numpy as np

from harness.records import ELSEWHERE
from harness.results.dependency_state import DependencyState
from harness.results.index import ResultsIndex
from harness.results.renames import find_renames
from harness.results.retirements import Retirements
from harness.results.store import Store
from harness.results.table import Mask
from harness.variants.registry import Registry


class Archive:
    def __init__(self, store: Store, registry: Registry) -> None:
        self.store, self.registry, self.problem = store, registry, registry.problem
        self.table = store.table(self.problem.name)
        renames = self._renames()
        self.table.rename_variants(renames)
        self.variants = self.table.labels("variant")
        self.retirements = Retirements(store, registry, renames)
        lists, elsewhere = self.table.labels("dependencies"), self.table.labels("target").among(ELSEWHERE)
        places = (lists.last_places(mask & lists.where(bool)).values() for mask in (elsewhere, ~elsewhere))
        self._one_of_each_list = self.table.rows(sorted(place for some in places for place in some))
        self._dependencies = DependencyState(store, self._one_of_each_list)

    @cached_property
    def names(self) -> list[str]:
        """Of everything that has a row, the one used last first."""
        return list(self.variants.last_places(self.table.everything))

    @property
    def outdated_dependencies(self) -> list[tuple[str, bool]]:
        changed = filter(self._dependencies.changed, self._one_of_each_list)
        return sorted((row.details["dependencies"], row.target in ELSEWHERE) for row in changed)

    def index(self, wanted: Mask | None = None, shown: Mask | None = None) -> ResultsIndex:
        """It says of these rows what an index of all would. So it has some other rows of their code too."""
        if wanted is None:
            wanted = self.table.everything
        else:
            wanted = wanted | self._same_code(wanted & self._depends_on_others)
        rows = self.table.rows(wanted)
        hidden = set() if shown is None else {row.id for row in compress(rows, ~shown[wanted])}
        return ResultsIndex(self.store, self.registry, rows, self.retirements, self._dependencies, hidden)

    def fingerprints(self) -> dict[str, int]:
        """For each variant, a number that changes with any row that an index of it would have."""
        stamps, codes = self.table.numbers("file"), self.table.codes
        of_codes = np.zeros(codes.max(initial=0) + 1, np.int64)
        np.add.at(of_codes, codes, stamps * self._depends_on_others)
        sums = np.zeros(len(self.variants.values), np.int64)
        np.add.at(sums, self.variants.numbers, stamps + of_codes[codes])
        return dict(zip(self.variants.values, sums.tolist(), strict=True))

    @cached_property
    def _depends_on_others(self) -> Mask:
        """A failure bars its code whichever variant met it, and a run of the judge's may be stored twice."""
        failed = ~self.table.labels("status").among(["ok"])
        return self._same_code(failed | self.table.labels("stage").among(["judge", "imported"]))

    def _same_code(self, mask: Mask) -> Mask:
        codes = self.table.codes
        is_wanted = np.zeros(codes.max(initial=0) + 1, bool)
        is_wanted[codes[mask]] = True
        is_wanted[0] = False
        return is_wanted[codes]

    def _renames(self) -> dict[str, str]:
        """They depend on the last run of each name that has no file, and on each variant's first row."""
        variants, has_code = self.table.labels("variant"), self.table.codes > 0
        gone = has_code & ~variants.where(self.registry.has)
        runs = self.table.labels("run").numbers
        last_runs = runs[list(variants.last_places(gone).values())]
        wanted = self._same_code(gone & np.isin(runs, last_runs))
        wanted[list(variants.first_places(has_code).values())] = True
        return find_renames(self.table.rows(wanted), self.registry)
