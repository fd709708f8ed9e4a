"""Which variant a report measured. No form of popcorn's output holds a hash of the source."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

from harness.errors import UserError
from harness.files import read_bytes
from harness.importer.files import Found
from harness.importer.variants import TakenVariant
from harness.variants.registry import Registry, short_names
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


def _plain(name: str) -> str:
    return re.sub(r"[-_. ]+", "_", name.lower())


def _abbreviations(path: str) -> Iterator[tuple[int, str]]:
    """Each with its rank: the file's name, its first words, its folder's name, and that one's first words.

    Whole words only, since `v1` in a table is not v10. Folders may stand before any of them.
    """
    starts = [0, *(slash.end() for slash in re.finditer("/", path))]
    for end in re.finditer(r"[\W_](?=[^/]*(?:/[^/]*)?$)|$", path):
        if end.start() >= starts[-2:][0]:
            rank = 2 * (end.start() < starts[-1]) + (end[0] not in ("", "/"))
            yield from ((rank, path[start : end.start()]) for start in starts if start < end.start())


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
        names = short_names(registry.names).items()
        own = _grouped((word, name) for name, short in names for word in (short, name.rpartition("/")[2]))
        imported = _grouped((file.path.stem, file.name) for file in taken)  # which the logs speak of
        self._by_stem = own | imported

    @cached_property
    def _by_abbreviation(self) -> dict[tuple[int, str], set[str]]:
        paths = self._by_path | {path: name for name, path in self._registry.paths.items()}
        places = ((_plain(str(path).removesuffix(".py")), name) for path, name in paths.items())
        keys = ((key, name) for place, name in places for key in _abbreviations(place))
        # Only a variant in a folder of its own goes by that folder.
        return _grouped((key, name) for key, name in keys if key[0] < 2 or "/" in name)

    def link(self, log: Found, file_name: str) -> Link:
        owners = self._owners.get(log.path, set())
        if self.chosen and (log.named or not owners):
            return Link(self.chosen, "option")
        if owners:
            return self._only(owners, "source")
        held = self._called(file_name.replace("\\", "/").removesuffix(".py"), log.path.parent)
        shared = self._sharing_name_of(log.path)
        if not (held or shared) and log.path.parent != log.root:  # as with a folder for each version
            shared = self._called(log.path.parent.name, log.path.parent.parent)
        if held or shared:
            return self._only(held & shared or held | shared, "file_name" if held else "log_name")
        return Link(None, doubt=f"it names {file_name}, which identifies no variant" if file_name else "")

    def meant_by(self, written: str, folder: Path) -> list[str]:
        """Those that a cell of a table in that folder may give by their name, their file or a prefix."""
        name = written.replace("\\", "/").removeprefix("#").removesuffix(".py")
        if exact := self._by_path.get(folder / f"{name}.py", name if name in self._registry.paths else ""):
            return [exact]
        ranked = (self._by_abbreviation.get((rank, _plain(name.removeprefix("./")))) for rank in range(4))
        found = next(filter(None, ranked), set[str]())
        just_taken = found & self._by_stem.get(name, set())
        return sorted(just_taken or found)

    def named(self, written: str, folder: Path) -> Variant:
        if not (names := self.meant_by(written, folder)):
            raise UserError(f"{written[:60]!r} is no variant; import its file too, or correct the name")
        if len(names) > 1:
            raise UserError(f"{written!r} could be any of {', '.join(names[:5])}; write more of its path")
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
