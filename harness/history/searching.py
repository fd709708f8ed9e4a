"""Finding the variants, and the notes of tries, that mention some words."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from harness.grouping import grouped
from harness.history.figures import Figure
from harness.history.scope import Scope
from harness.history.summary import VariantSummary
from harness.results.archive import Archive
from harness.variants.header import docstring_of, parse_header


@dataclass(frozen=True)
class NotedTry:
    variant: str
    version: str
    note: str
    holds: list[str]  # the shapes on which that version is the best


def matching_variants(archive: Archive, entries: list[VariantSummary], search: str) -> list[VariantSummary]:
    former = grouped(_former_words(archive), lambda pair: pair[0])

    def texts(entry: VariantSummary) -> Iterator[str]:
        yield from (entry.name, entry.outcome, entry.file, *entry.remarks, entry.notes.docstring)
        yield from (field.value for field in entry.notes.header.fields)
        yield from (f"{failure.status} {failure.message}" for failure in entry.tally.failures)
        yield from (constant.name for constant in (entry.edit and entry.edit.constants) or ())
        yield from (text for _, text in former[entry.name])

    return [entry for entry in entries if _mentions(texts(entry), search)]


def matching_tries(scope: Scope, bests: Mapping[str, Figure], search: str) -> list[NotedTry]:
    table = scope.archive.table
    wanted = table.labels("note").where(lambda note: _mentions([json.loads(f'"{note}"')], search))
    rows = table.rows(wanted & scope.on(scope.shapes))
    tries = grouped(rows, lambda row: (row.variant, row.details["source"], row.details["note"]))
    codes = {key: {row.code for row in own} for key, own in tries.items()}
    return [NotedTry(*key, [shape for shape in bests if bests[shape].code in codes[key]]) for key in tries]


def _mentions(texts: Iterable[str], search: str) -> bool:
    whole = "\n".join(texts).casefold()
    return all(word in whole for word in search.casefold().split())


def _former_words(archive: Archive) -> Iterator[tuple[str, str]]:
    """With its variant, each note of a try, and the header and docstring of each earlier version."""
    yield from ((name, json.loads(f'"{note}"')) for name, note in _with_variants(archive, "note"))
    today = archive.registry.outlines.readable
    for name, source in _with_variants(archive, "source"):
        is_today = name in today and today[name].source_hash == source
        if not is_today and (text := archive.store.source(source)):
            yield name, "\n".join([*(field.value for field in parse_header(text).fields), docstring_of(text)])


def _with_variants(archive: Archive, key: str) -> Iterator[tuple[str, str]]:
    """Each distinct pair of a variant and what its rows have under this key of `extra`."""
    texts, variants = archive.table.labels(key), archive.variants
    pairs = variants.numbers.astype(np.int64) * len(texts.values) + texts.numbers
    for pair in np.unique(pairs[(archive.table.codes > 0) & texts.where(bool)]).tolist():
        yield variants.values[pair // len(texts.values)], texts.values[pair % len(texts.values)]
