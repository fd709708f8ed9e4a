"""The variants of one problem, by name. A file is parsed when it is first asked for."""

import difflib
import re
import warnings
from pathlib import Path

from harness.errors import UserError
from harness.records import Problem
from harness.variants.variant import Variant, load_variant


def natural_order(name: str) -> list[str | int]:
    """Sorts v9 before v10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]


class Registry:
    def __init__(self, folder: Path, problem: Problem) -> None:
        self.folder, self.problem = folder, problem
        paths = {}
        for path in folder.rglob("*.py"):
            relative = path.relative_to(folder)
            if not any(part.startswith(("_", ".")) for part in relative.parts):
                paths[relative.as_posix().removesuffix(".py")] = path
        self._paths = {name: paths[name] for name in sorted(paths, key=natural_order)}
        self._loaded: dict[str, Variant | UserError] = {}

    @property
    def names(self) -> list[str]:
        return list(self._paths)

    def get(self, name: str) -> Variant | None:
        """The variant of exactly this name, if it exists and can be read."""
        loaded = self._load(name) if name in self._paths else None
        return loaded if isinstance(loaded, Variant) else None

    def variants(self) -> list[Variant]:
        return [variant for name in self._paths if (variant := self.get(name))]

    def unreadable(self) -> dict[str, UserError]:
        return {name: error for name in self._paths if isinstance(error := self._load(name), UserError)}

    def resolve(self, wanted: str) -> str:
        """A name from a name, a unique prefix or a path."""
        path = Path(wanted).resolve()
        if path.suffix == ".py" and path.is_relative_to(self.folder):
            wanted = path.relative_to(self.folder).as_posix()
        wanted = wanted.removesuffix(".py")
        if wanted in self._paths:
            return wanted
        matches = [name for name in self._paths if name.startswith(wanted)]
        # `v1` means v1_fused, even beside v10_split.
        whole_word = [name for name in matches if not name[len(wanted)].isalnum()]
        if len(matches := whole_word or matches) == 1:
            return matches[0]
        if matches:
            raise UserError(f"{wanted!r} could be any of {', '.join(matches[:10])}; type more of the name")
        close = difflib.get_close_matches(wanted, self._paths, n=3)
        remedy = f"did you mean {' or '.join(close)}?" if close else "`harness list` shows them"
        raise UserError(f"has no variant {wanted!r}; {remedy}", self.folder)

    def find(self, wanted: str) -> Variant:
        loaded = self._load(self.resolve(wanted))
        if isinstance(loaded, UserError):
            raise loaded
        return loaded

    def base_of(self, variant: Variant) -> str | None:
        """The name of the variant's base, if the registry holds it."""
        if variant.base is None:
            return None
        parts = variant.base.split("/")
        beside = variant.name.split("/")[:-1]
        guesses = [[*beside, parts[-1]], *(parts[start:] for start in range(len(parts)))]
        for guess in map("/".join, guesses[1:2] + guesses):
            if guess in self._paths:
                return guess
        matches = [name for name in self._paths if name.startswith(f"{variant.base}_")]
        return matches[0] if len(matches) == 1 else None

    def _load(self, name: str) -> Variant | UserError:
        if name not in self._loaded:
            try:
                with warnings.catch_warnings(action="ignore"):  # such as invalid escapes in a user's strings
                    self._loaded[name] = load_variant(name, self._paths[name], self.problem)
            except UserError as error:
                self._loaded[name] = error
        return self._loaded[name]
