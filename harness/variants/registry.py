"""The variants of one problem, by name. A file is parsed when it is first asked for."""

import difflib
import gc
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from harness.dependencies import located, portable
from harness.disk_cache import DiskCache, Memo, memo_folder
from harness.errors import UserError
from harness.records import STARTER, Problem
from harness.variants.bases import find_base
from harness.variants.cache import parse, text_hash
from harness.variants.copies import made_from, original_name
from harness.variants.outline import Outline, Outlines, outline_of
from harness.variants.variant import NotAVariantError, Variant
from harness.workspace import Workspace

_MOST_HELD = 500
_HIDDEN = ("_", ".")


def natural_order(name: str) -> list[str | int]:
    """Sorts v9 before v10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]


def short_names(names: Collection[str]) -> dict[str, str]:
    """The part of each that tells it from the rest: its file's name, or its folder's if others share that."""
    stems = Counter(name.rpartition("/")[2] for name in names)
    short = {}
    for name in names:
        *folders, stem = name.split("/")
        short[name] = folders[-1] if folders and (stems[stem] > 1 or stem == "submission") else stem
    counts = Counter(short.values())
    return {name: part if counts[part] == 1 else name for name, part in short.items()}


class Registry:
    def __init__(self, workspace: Workspace, problem: Problem) -> None:
        self.folder, self.problem = workspace.submissions(problem.name), problem
        self._workspace, folder = workspace, self.folder
        paths = {STARTER: problem.starter} if problem.starter else {}
        for parent, folders, files in os.walk(folder):
            folders[:] = [name for name in folders if not name.startswith(_HIDDEN)]
            here = Path(parent)
            prefix = "".join(f"{part}/" for part in here.relative_to(folder).parts)
            for file in files:
                if file.endswith(".py") and not file.startswith(_HIDDEN):
                    paths[prefix + file.removesuffix(".py")] = here / file
        self.paths = {name: paths[name] for name in sorted(paths, key=natural_order)}
        self._plain_order = sorted(paths)
        self._loaded: dict[str, Variant | UserError] = {}
        self._versions: dict[tuple[str, str], Variant | None] = {}
        facts = (
            [(shape.name, list(shape.args)) for shape in problem.shapes],
            [*problem.files, str(problem.entry)],
        )
        self._cache = DiskCache(memo_folder(workspace.cache, len(paths)), facts)  # parsing depends on these

    @property
    def names(self) -> list[str]:
        return list(self.paths)

    def name_of(self, path: Path) -> str:
        """Of a file in its folder."""
        return path.relative_to(self.folder).as_posix().removesuffix(".py")

    def has(self, name: str) -> bool:
        """Whether its file exists, or did when it was read. One outside the folder is named by its path."""
        return name in self.paths or name in self._loaded or os.path.isfile(self._outside_path(name) or "")

    def holds(self, path: Path, names: Iterable[str]) -> bool:
        """Whether the file is in the folder, or is one of these variants."""
        outsiders = filter(None, map(self._outside_path, names))
        homes = map(os.path.realpath, [self.folder, *self.paths.values(), *outsiders])
        return any(map(path.resolve().is_relative_to, homes))

    def get(self, label: str) -> Variant | None:
        """The variant of exactly this name, or the stored version `NAME@HASH`, if it can be read."""
        if not self.has(label):
            name, _, source_hash = label.rpartition("@")
            return self.version(name, source_hash) if name else None
        loaded = self._load(label)
        return loaded if isinstance(loaded, Variant) else None

    def version(self, name: str, source_hash: str) -> Variant | None:
        """A text that was stored when it was measured. It is today's variant if that has not changed."""
        today = self.get(name) if self.has(name) else None
        if today and today.source_hash == source_hash:
            return today
        if (name, source_hash) not in self._versions:
            loaded = self._read(name, self._workspace.results / "sources" / f"{source_hash}.py")
            is_whole = isinstance(loaded, Variant) and loaded.source_hash == source_hash
            self._versions[name, source_hash] = (
                replace(loaded, version=source_hash) if isinstance(loaded, Variant) and is_whole else None
            )
        return self._versions[name, source_hash]

    def variants(self) -> list[Variant]:
        return [variant for name in self.paths if (variant := self.get(name))]

    def current(self) -> list[Variant]:
        """Without the marked copies of texts that have since changed, which count as earlier versions."""
        return [variant for variant in self.variants() if not variant.version]

    def outsiders(self) -> list[Variant]:
        """The files outside the folder that have been asked for. Nothing else can find them."""
        return [
            loaded
            for name, loaded in self._loaded.items()
            if name not in self.paths and isinstance(loaded, Variant)
        ]

    @cached_property
    def outlines(self) -> Outlines:
        found, memo = Outlines({}, set()), self.memo("outlines")
        hash_of, exists = cache(text_hash), cache(os.path.isfile)  # variants share their helpers
        for name, path in self.paths.items():
            if not (saved := memo.get(name)) or not saved.is_fresh(hash_of, exists):
                parsed = parse(name, path, self.problem, self._cache)
                loaded = parsed.result
                outline = outline_of(loaded) if isinstance(loaded, Variant) else type(loaded).__name__
                saved = memo.put(name, parsed._replace(result=outline))
                gc.collect(0)  # see `make_room`
            if isinstance(saved.result, Outline):
                found.readable[name] = saved.result
            elif saved.result == NotAVariantError.__name__:
                found.helpers.add(name)
        memo.save()
        return found

    def memo(self, subject: object, version: object = "") -> Memo:
        return Memo(replace(self._cache, version=[self._cache.version, version]), [self.folder, subject])

    def make_room(self) -> None:
        """Frees the parsed files if there are many. A large folder has too many to hold at once."""
        if len(self._loaded) + len(self._versions) > _MOST_HELD:
            self._loaded.clear()
            self._versions.clear()
            gc.collect(0)  # parsing leaves cycles, and a command may have put off collecting them

    def sparingly(self, names: Iterable[str]) -> Iterator[str]:
        for name in names:
            self.make_room()
            yield name

    def unreadable(self) -> dict[str, UserError]:
        return {name: error for name in self.paths if isinstance(error := self._load(name), UserError)}

    def resolve(self, wanted: str, former: Iterable[str] = ()) -> str:
        """A name from a name, a unique prefix or a path. `former` adds names that have no file."""
        names = dict.fromkeys([*self.paths, *former])
        if wanted.endswith(".py") and os.path.isfile(wanted):
            path, folder = Path(wanted).parent.resolve() / Path(wanted).name, self.folder.resolve()
            if path.is_relative_to(folder):
                wanted = path.relative_to(folder).as_posix()
            elif path.resolve() == (self.problem.starter and self.problem.starter.resolve()):
                wanted = STARTER
            else:
                return portable(str(path), self._workspace.root)
        if wanted in names:
            return wanted
        typed, wanted = wanted, wanted.removesuffix(".py")
        if wanted in names:
            return wanted
        # An import leaves names deep in folders, so the file's own name serves too, and then its folder's.
        for depth in (0, 1, 2):
            ends = {name: "/".join(name.split("/")[-depth:]) for name in names}
            if starts := {name: end for name, end in ends.items() if end.startswith(wanted)}:
                break
        exact = [name for name, end in starts.items() if end.removesuffix("/submission") == wanted]
        matches = exact or list(starts)
        # `v1` means v1_fused, even beside v10_split.
        whole_word = [name for name in matches if not starts[name][len(wanted) :][:1].isalnum()]
        if len(matches := whole_word or matches) == 1:
            return matches[0]
        if matches:
            raise UserError(f"{wanted!r} could be any of {', '.join(matches[:10])}; type more of the name")
        if os.path.isfile(wanted):
            raise UserError(
                "is no variant; give the Python file, with a name that ends in `.py`", Path(wanted)
            )
        close = difflib.get_close_matches(wanted, names, n=3)
        remedy = f"did you mean {' or '.join(close)}?" if close else "`harness list` shows the variants"
        if typed != wanted:
            raise UserError(f"no such file, and no variant of that name; {remedy}", Path(typed))
        raise UserError(f"has no variant {wanted!r}; {remedy}", self.folder)

    def find(self, wanted: str) -> Variant:
        loaded = self._load(self.resolve(wanted))
        if isinstance(loaded, UserError):
            raise loaded
        return loaded

    def base_of(self, variant: Variant) -> str | None:
        """The name of the variant's base, if the registry holds it."""
        return find_base(variant.name, variant.header, self._plain_order)

    def changed_original(self, copy: Variant) -> Variant | None:
        """Today's text of the file that this is a marked copy of, if its code or marks have changed since."""
        if not (name := original_name(copy.header)) or not self.has(name):
            return None
        today = self._loaded.get(name) or self._read(name, self._outside_path(name) or self.paths[name])
        return today if isinstance(today, Variant) and today.fingerprint != made_from(copy.header) else None

    def _load(self, name: str) -> Variant | UserError:
        if name not in self._loaded:
            loaded = self._read(name, self._outside_path(name) or self.paths[name])
            if isinstance(loaded, Variant) and self.changed_original(loaded):
                loaded = replace(loaded, version=loaded.source_hash)
            self._loaded[name] = loaded
        return self._loaded[name]

    def _read(self, name: str, path: Path) -> Variant | UserError:
        loaded: Variant | UserError = parse(name, path, self.problem, self._cache).result
        return loaded

    def _outside_path(self, name: str) -> Path | None:
        is_path = name.endswith(".py") and name not in self.paths
        return Path(located(name, self._workspace.root)) if is_path else None
