"""Which variant a report measured. No form of popcorn's output holds a hash of the source."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

from harness.errors import UserError
from harness.files import read_bytes
from harness.importer.files import Found
from harness.importer.variants import TakenVariant
from harness.variants.registry import Registry
from harness.variants.variant import Variant

_ENDING = re.compile(
    r"(?:\.py|[ ._-](?:bench(?:mark)?|leaderboard|ranked|test|log|out(?:put)?|results?|run[ _-]?\d*))$"
)
_ANY_SUBMISSION = "submission"  # nearly everyone's file is called this
T = TypeVar("T")


class Link(NamedTuple):
    variant: Variant | None
    by: Literal["option", "source", "file_name", "log_name", "table"] | None = None
    doubt: str = ""  # why there is no variant


def _prefixes(name: str) -> Iterator[str]:
    """Whole words only, since `v1` in a table is not v10. `v1_fused/submission` goes by its folder."""
    starts = [0, *(slash.end() for slash in re.finditer("/", name))]
    for end in re.finditer(rf"[\W_](?=[^/]*(?:/{_ANY_SUBMISSION})?$)", name):
        yield from (name[start : end.start()] for start in starts if start < end.start())


def _grouped(pairs: Iterable[tuple[T, str]]) -> dict[T, set[str]]:
    groups = defaultdict(set)
    for key, name in pairs:
        groups[key].add(name)
    return groups


class Linker:
    def __init__(self, registry: Registry, taken: Sequence[TakenVariant], chosen: Variant | None) -> None:
        self._registry, self.chosen = registry, chosen
        self._by_path = {file.path: file.name for file in taken}
        self._owners = _grouped((path, file.name) for file in taken for path in (file.path, *file.reads))
        places = *registry.paths.items(), *((file.name, file.path) for file in taken)
        self._origins = _grouped((name, path.with_suffix("").as_posix().lower()) for name, path in places)
        stems = {name: name.rpartition("/")[2] for name in registry.names}
        self._by_lower_case = _grouped((word.lower(), name) for name in stems for word in (name, stems[name]))
        self._by_prefix = _grouped((prefix, name) for name in stems for prefix in _prefixes(name.lower()))
        imported = _grouped((file.path.stem, file.name) for file in taken)  # which the logs then speak of
        self._by_stem = _grouped((stem, name) for name, stem in stems.items()) | imported

    def link(self, log: Found, file_name: str) -> Link:
        owners = self._owners.get(log.path, set())
        if self.chosen and (log.named or not owners):
            return Link(self.chosen, "option")
        if owners:
            return self._only(owners, "source")
        held = self._called(file_name.replace("\\", "/").removesuffix(".py"), log.path.parent)
        shared = self._sharing_name_of(log.path)
        if held or shared:
            return self._only(held & shared or held | shared, "file_name" if held else "log_name")
        return Link(None, doubt=f"it names {file_name}, which identifies no variant" if file_name else "")

    def named(self, written: str, folder: Path) -> Variant:
        """The one that a cell of a table in that folder gives by its name, its file or a prefix."""
        name = written.replace("\\", "/").removeprefix("#").removesuffix(".py")
        if name in self._registry.paths and folder / f"{name}.py" not in self._by_path:
            return self._registry.find(name)
        whole = self._called(name, folder) or self._by_lower_case.get(name.lower(), set())
        if "/" in name:  # a table of several problems may name another's file of the same name
            ends = f"/{name.removeprefix('./')}".lower()
            whole = {match for match in whole if any(path.endswith(ends) for path in self._origins[match])}
        if not (names := sorted(whole or self._by_prefix.get(name.lower(), set()))):
            raise UserError(f"{written!r:.60} is no variant; import its file too, or correct the name")
        if len(names) > 1:
            remedy = "write its folder too" if whole else "write more of the name"
            raise UserError(f"{written!r} could be any of {', '.join(names[:5])}; {remedy}")
        return self._registry.find(names[0])

    def _sharing_name_of(self, log: Path) -> set[str]:
        """`v12_fused.txt`, `v12_fused.py.log` and `v12_fused_ranked.txt` all go with v12_fused.py."""
        stem = log.stem
        while not (names := self._called(stem, log.parent)):
            stem, shortened = _ENDING.subn("", stem)
            if not shortened:
                break
        return names

    def _called(self, written: str, folder: Path) -> set[str]:
        stem = written.rpartition("/")[2]
        if beside := self._by_path.get(folder / f"{written}.py"):
            return {beside}
        names = self._by_stem.get(stem, set())
        if "/" in written:
            ends = f"/{written.removeprefix('./')}"
            fitting = {name for name in names if f"/{name}".endswith(ends) or ends.endswith(f"/{name}")}
            if fitting := fitting - {_ANY_SUBMISSION}:
                return fitting
        # A file of that name beside the log that did not come in is still the one it speaks of.
        return set() if stem == _ANY_SUBMISSION or self._is_stranger(folder / f"{stem}.py", names) else names

    def _is_stranger(self, path: Path, names: set[str]) -> bool:
        if not names or path in self._by_path or not path.is_file():
            return False
        variants = filter(None, map(self._registry.get, names))
        return all(read_bytes(variant.path).split() != read_bytes(path).split() for variant in variants)

    def _only(self, names: set[str], by: Literal["source", "file_name", "log_name"]) -> Link:
        if len(names) > 1:
            return Link(None, doubt=f"it could belong to any of {', '.join(sorted(names)[:5])}")
        variant = self._registry.get(name := next(iter(names)))
        return Link(variant, by) if variant else Link(None, doubt=f"{name} cannot be read")
