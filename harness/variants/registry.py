"""The variants of one problem, by name. A file is parsed when it is first asked for."""

import contextlib
import difflib
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from harness.errors import UserError
from harness.records import STARTER, Problem
from harness.variants.bases import find_base
from harness.variants.cache import VariantCache
from harness.variants.variant import Variant, load_variant

_FEWEST_TO_CACHE = 50


def natural_order(name: str) -> list[str | int]:
    """Sorts v9 before v10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]


class Registry:
    def __init__(self, folder: Path, problem: Problem, cache: Callable[[], Path] | None = None) -> None:
        """`cache` gives a folder in which to keep parsed variants. Only a large registry asks for it."""
        self.folder, self.problem = folder, problem
        paths = {STARTER: problem.starter} if problem.starter else {}
        for path in folder.rglob("*.py"):
            relative = path.relative_to(folder)
            if not any(part.startswith(("_", ".")) for part in relative.parts) and not path.is_dir():
                paths[relative.as_posix().removesuffix(".py")] = path
        self.paths = {name: paths[name] for name in sorted(paths, key=natural_order)}
        self._plain_order = sorted(paths)
        self._loaded: dict[str, Variant | UserError] = {}
        self.cache: VariantCache | None = None
        if cache and len(paths) >= _FEWEST_TO_CACHE:
            with contextlib.suppress(UserError):  # a workspace that cannot be written can still be read
                self.cache = VariantCache(cache() / "variants", problem)

    @property
    def names(self) -> list[str]:
        return list(self.paths)

    def get(self, name: str) -> Variant | None:
        """The variant of exactly this name, if it exists and can be read."""
        loaded = self._load(name) if name in self.paths else None
        return loaded if isinstance(loaded, Variant) else None

    def variants(self) -> list[Variant]:
        return [variant for name in self.paths if (variant := self.get(name))]

    def unreadable(self) -> dict[str, UserError]:
        return {name: error for name in self.paths if isinstance(error := self._load(name), UserError)}

    def resolve(self, wanted: str, former: Iterable[str] = ()) -> str:
        """A name from a name, a unique prefix or a path. `former` adds names that have no file."""
        names = dict.fromkeys([*self.paths, *former])
        if wanted.endswith(".py") and os.path.isfile(wanted):
            path, folder = Path(wanted).parent.resolve() / Path(wanted).name, self.folder.resolve()
            if path.is_relative_to(folder):
                wanted = path.relative_to(folder).as_posix()
        wanted = wanted.removesuffix(".py")
        if wanted in names:
            return wanted
        matches = [name for name in names if name.startswith(wanted)]
        # `v1` means v1_fused, even beside v10_split.
        whole_word = [name for name in matches if not name[len(wanted)].isalnum()]
        if len(matches := whole_word or matches) == 1:
            return matches[0]
        if matches:
            raise UserError(f"{wanted!r} could be any of {', '.join(matches[:10])}; type more of the name")
        close = difflib.get_close_matches(wanted, names, n=3)
        remedy = f"did you mean {' or '.join(close)}?" if close else "`harness list` shows them"
        raise UserError(f"has no variant {wanted!r}; {remedy}", self.folder)

    def find(self, wanted: str) -> Variant:
        loaded = self._load(self.resolve(wanted))
        if isinstance(loaded, UserError):
            raise loaded
        return loaded

    def base_of(self, variant: Variant) -> str | None:
        """The name of the variant's base, if the registry holds it."""
        return find_base(variant.name, variant.header, self._plain_order)

    def _load(self, name: str) -> Variant | UserError:
        if name not in self._loaded:
            path, cache = self.paths[name], self.cache
            try:
                self._loaded[name] = (
                    cache.load(name, path) if cache else load_variant(name, path, self.problem)
                )
            except UserError as error:
                self._loaded[name] = error
        return self._loaded[name]
