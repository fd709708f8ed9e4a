"""Variants and versions that the user has retired. Each has a small file, so that git merges them."""

import json
from collections.abc import Mapping
from pathlib import Path

from harness.errors import UserError
from harness.files import read_text, write_atomically
from harness.records import canonical_json, digest
from harness.variants.variant import Variant


class Retirements:
    def __init__(self, folder: Path, problem: str, renames: Mapping[str, str]) -> None:
        self._folder, self._problem = folder, problem
        self._files: dict[tuple[str, str], Path] = {}  # by name and family; no family means every version
        for path in folder.glob("*.json"):
            try:
                saved = json.loads(read_text(path))
                if saved["problem"] == problem:
                    self._files[renames.get(saved["variant"], saved["variant"]), saved["code"]] = path
            except (ValueError, LookupError, TypeError):
                raise UserError(
                    "is not a readable retirement; restore it from git, or delete it", path
                ) from None

    def covers(self, variant: Variant) -> bool:
        return bool(self._files) and self.covers_family(variant.name, variant.family)

    def covers_family(self, name: str, family: str) -> bool:
        return (name, "") in self._files or (name, family) in self._files

    @property
    def by_variant(self) -> dict[str, list[str]]:
        """The retired families of each."""
        found: dict[str, list[str]] = {}
        for name, family in sorted(self._files):
            found.setdefault(name, []).append(family)
        return found

    def add(self, name: str, version: Variant | None) -> bool:
        """False if it was retired already. A version stands for every text that differs only in comments."""
        if (key := (name, version.family if version else "")) in self._files:
            return False
        saved = {"problem": self._problem, "variant": name, "code": key[1]}
        self._files[key] = self._folder / f"{digest(canonical_json(saved))}.json"
        write_atomically(self._files[key], f"{canonical_json(saved)}\n".encode())
        return True

    def remove(self, name: str, version: Variant | None) -> bool:
        """False if it was not retired. Without a version, each of the variant's versions comes back too."""
        keys = [key for key in self._files if key[0] == name and (not version or key[1] == version.family)]
        for key in keys:
            self._files.pop(key).unlink(missing_ok=True)
        return bool(keys)
