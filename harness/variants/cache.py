"""A parsed variant, remembered while its files stay as they were. Parsing 1,000 takes seconds."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from harness.disk_cache import DiskCache
from harness.errors import UserError
from harness.files import read_text
from harness.records import Problem, digest
from harness.variants.sources import Sources
from harness.variants.variant import load_variant


def text_hash(file: str) -> str:
    """Or why it has no text."""
    try:
        return digest(read_text(Path(file)))
    except UserError as error:
        return error.cause


class Parsed(NamedTuple):
    result: Any  # a variant or the `UserError` that says why there is none, or an outline of either
    hashes: dict[str, str]  # of every file that was read
    probes: dict[str, bool]  # every file that was looked for, and whether it was there

    def is_fresh(
        self, hash_of: Callable[[str], str] = text_hash, exists: Callable[[str], bool] = os.path.isfile
    ) -> bool:
        has_same_files = all(exists(file) == found for file, found in self.probes.items())
        return has_same_files and all(hash_of(file) == then for file, then in self.hashes.items())


def parse(name: str, path: Path, problem: Problem, cache: DiskCache) -> Parsed:
    if (saved := cache.get([name, path], Parsed._make)) and saved.is_fresh():
        return saved
    sources = Sources()
    try:
        variant = load_variant(name, path, problem, sources)
    except UserError as error:
        culprit = str(error.path or path)
        return Parsed(error, {culprit: text_hash(culprit), **sources.hashes}, sources.probes)
    cache.put([name, path], parsed := Parsed(variant, sources.hashes, sources.probes))
    return parsed
