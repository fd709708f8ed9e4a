"""Code that the user has retired. Each retirement has a small file, so that git merges them."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from harness.errors import UserError
from harness.files import read_text, write_atomically
from harness.records import Config, Shape, canonical_json, digest
from harness.results.store import Store
from harness.variants.constants import pattern_of
from harness.variants.copies import made_from, original_name
from harness.variants.outline import Outline
from harness.variants.registry import Registry
from harness.variants.variant import Variant

_PART_TITLE = re.compile(r"# ======== [^:\n]+: ([^@\n]+)(?:@\w+)? \((\w+)\) ========")


class Retired(NamedTuple):
    name: str
    family: str  # none means every version, those to come included
    source: str  # the hash of the text that was retired, if it is known

    @property
    def label(self) -> str:
        return f"{self.name}@{self.source}" if self.family and self.source else self.name


class Retirements:
    def __init__(self, store: Store, registry: Registry, renames: Mapping[str, str]) -> None:
        self._store, self._registry, self._renames = store, registry, renames
        self._found: dict[object, Retired | None] = {}
        self.files: dict[Path, Retired] = {}
        for path in sorted(store.retired.glob("*.json")):
            try:
                saved = json.loads(read_text(path))
                if saved["problem"] == registry.problem.name:
                    name = renames.get(saved["variant"], saved["variant"])
                    self.files[path] = Retired(name, saved["code"], saved.get("source", ""))
            except (ValueError, LookupError, TypeError):
                raise UserError(
                    "is not a readable retirement; restore it from git, or delete it", path
                ) from None

    def covers(
        self, variant: Variant, shape: Shape | None = None, config: Config | None = None
    ) -> Retired | None:
        """What withdraws the whole of this text, or else its code at this configuration."""
        if not self.files:
            return None
        if (
            key := (variant.name, variant.source_hash, shape and variant.code(shape, config or {}))
        ) not in self._found:
            codes = [variant.normalised, *([variant.normalised_at(shape, config or {})] if shape else [])]
            causes = (retired for retired in self.files.values() if self._withdraws(retired, variant, codes))
            self._found[key] = next(chain(causes, self._of_parts(variant)), None)
        return self._found[key]

    def _of_parts(self, variant: Variant) -> Iterator[Retired]:
        """An assembled file holds the variants that its titles name."""
        for name, source in _PART_TITLE.findall(variant.source):
            name = self._renames.get(name, name)
            yield from (retired for retired in self.files.values() if retired[:2] == (name, ""))
            if (part := self._registry.version(name, source)) and (retired := self.covers(part)):
                yield retired

    def covers_outline(self, name: str, outline: Outline) -> bool:
        """Of a large folder, it reads only the files that resemble retired code."""
        signs = {name, outline.family, outline.pattern}
        is_made = made_from(outline.header) or "harness assemble" in outline.preamble
        is_suspect = self.files and (is_made or not signs.isdisjoint(self._signs))
        return bool(is_suspect and (variant := self._registry.get(name)) and self.covers(variant))

    @cached_property
    def _signs(self) -> set[str]:
        texts = filter(None, map(self._text, self.files.values()))
        return {pattern_of(text.normalised) for text in texts}.union(*self.files.values())

    def _text(self, retired: Retired) -> Variant | None:
        return self._registry.version(retired.name, retired.source) if retired.source else None

    def _withdraws(self, retired: Retired, variant: Variant, codes: list[str]) -> bool:
        origin, original = made_from(variant.header), original_name(variant.header)
        if not retired.family and retired.name in (variant.name, self._renames.get(original, original)):
            return True
        if (text := self._text(retired)) is None:
            return retired.family in (variant.family, *map(digest, codes))
        if made_from(text.header) not in ("", origin) and retired.name != variant.name:
            return False  # retiring a marked copy gives up its values, and not the file that it was made from
        is_its_copy = origin == text.fingerprint and variant.can_give(text.normalised)
        return is_its_copy or variant.family == text.family or any(map(text.can_give, codes))

    def add(self, name: str, version: Variant | None) -> bool:
        """False if it was retired already. A version stands for its code, at any values of its knobs."""
        text = version or self._registry.get(name)
        new = Retired(
            name, version.family if version else "", self._store.keep_source(text.source) if text else ""
        )
        is_new = all(retired[:2] != new[:2] for retired in self.files.values())
        saved = {
            "problem": self._registry.problem.name,
            "variant": name,
            "code": new.family,
            "source": new.source,
        }
        path = self._store.retired / f"{digest(canonical_json(saved))}.json"
        write_atomically(path, f"{canonical_json(saved)}\n".encode())
        self.files[path] = new
        self._forget()
        return is_new

    def remove(self, name: str, version: Variant | None) -> bool:
        """False if it was not retired. Without a version, each of the variant's versions comes back too."""
        paths = [
            path
            for path, retired in self.files.items()
            if retired.name == name and (not version or retired.family == version.family)
        ]
        for path in paths:
            path.unlink(missing_ok=True)
            del self.files[path]
        self._forget()
        return bool(paths)

    def _forget(self) -> None:
        self._found.clear()
        vars(self).pop("_signs", None)
