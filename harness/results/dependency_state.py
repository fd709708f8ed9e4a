"""Whether the files and variables that a row's variant read still hold what they held."""

from collections.abc import Iterable, Mapping

from harness.dependencies import fingerprint, located, portable
from harness.records import ELSEWHERE
from harness.results.rows import Row
from harness.results.store import Store

_KEY = '"dependencies"'  # most rows have none, and need not be parsed


class DependencyState:
    def __init__(self, store: Store, rows: Iterable[Row]) -> None:
        """Until another machine is asked, its files are taken to be as its latest rows found them."""
        self._store, self._workspace = store, store.trials.parents[1]
        self._here: dict[str, str] = {}
        self._elsewhere: dict[str, str] = {}
        self._changed: dict[tuple[bool, str], list[str]] = {}
        for row in rows:
            if row.target in ELSEWHERE and _KEY in row.extra:
                self._elsewhere |= store.dependencies(row.details["dependencies"]) or {}

    def changed(self, row: Row) -> list[str]:
        if _KEY not in row.extra or not (key := row.details.get("dependencies")):
            return []
        elsewhere = row.target in ELSEWHERE
        if (elsewhere, key) not in self._changed:
            then = self._store.dependencies(key)
            self._changed[elsewhere, key] = (
                [f"results/dependencies/{key}.json"]
                if then is None
                else [name for name in then if then[name] != self._now(name, elsewhere)]
            )
        return self._changed[elsewhere, key]

    def keep(self, fingerprints: Mapping[str, str]) -> str:
        named = {portable(name, self._workspace): value for name, value in fingerprints.items()}
        return self._store.keep_dependencies(named)

    def observe(self, target: str, fingerprints: Mapping[str, str]) -> bool:
        """Takes in what a worker has just found. True if something has changed."""
        known = self._elsewhere if target in ELSEWHERE else self._here
        named = {portable(name, self._workspace): value for name, value in fingerprints.items()}
        has_changed = any(known.get(name, value) != value for name, value in named.items())
        known.update(named)
        if has_changed:
            self._changed.clear()
        return has_changed

    def of_elsewhere(self) -> list[str]:
        return [located(name, self._workspace) for name in self._elsewhere]

    def _now(self, name: str, elsewhere: bool) -> str | None:
        if elsewhere:
            return self._elsewhere.get(name)
        if name not in self._here:
            self._here[name] = fingerprint(located(name, self._workspace))
        return self._here[name]
