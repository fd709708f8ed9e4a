"""A problem's rows as columns. A million fit in memory this way, and only those asked for become `Row`s."""

import json
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from harness.records import digest
from harness.results.rows import EPOCH, Row
from harness.results.snapshot import Gathered

Mask = NDArray[np.bool_]  # one flag for each row, oldest first
Places = NDArray[np.intp]


class Labels(NamedTuple):
    """A text column: its distinct values, and for each row the number of its own."""

    values: list[str]
    numbers: NDArray[np.int32]

    def where(self, test: Callable[[str], object]) -> Mask:
        return np.array([bool(test(value)) for value in self.values], bool)[self.numbers]

    def among(self, wanted: Collection[str]) -> Mask:
        return self.where(wanted.__contains__)

    def last_places(self, mask: Mask) -> dict[str, int]:
        """For each value, the last of these rows that has it. The latest comes first."""
        last = np.full(len(self.values), -1)
        np.maximum.at(last, self.numbers[mask], np.flatnonzero(mask))
        return {self.values[number]: int(last[number]) for number in np.argsort(-last) if last[number] >= 0}

    def first_places(self, mask: Mask) -> dict[str, int]:
        first = np.full(len(self.values), len(mask))
        np.minimum.at(first, self.numbers[mask], np.flatnonzero(mask))
        pairs = zip(self.values, first.tolist(), strict=True)
        return {value: place for value, place in pairs if place < len(mask)}


class RowTable:
    """Each row once, by `Row.order`. A row's place in that order is how callers name it."""

    def __init__(self, gathered: Gathered, problem: str) -> None:
        self._columns, self._lengths = gathered
        self._labels: dict[str, Labels] = {}
        self._order = np.arange(sum(self._lengths.values()))
        self._keep(self.labels("problem").among([problem]))
        if len(self._columns["id"].unique()) < len(self._columns["id"]):
            self._keep(self._without_copies())
        sequence, times_us = self._columns["sequence"], self.times_us
        orders = np.where(
            self._flags(sequence.is_valid()), _numbers(sequence, np.int64)[self._order], times_us
        )
        self._keep(np.lexsort((times_us, orders)))
        pa.default_memory_pool().release_unused()  # Arrow would keep the memory in which it compared the ids

    def __len__(self) -> int:
        return len(self._order)

    @property
    def everything(self) -> Mask:
        return np.ones(len(self), bool)

    @property
    def times_us(self) -> NDArray[np.int64]:
        return _numbers(self._columns["time"], np.int64)[self._order]

    @property
    def timed(self) -> Mask:
        return self._flags(self._columns["latency_us"].is_valid())

    def labels(self, name: str) -> Labels:
        if name not in self._labels:
            column = self._columns[name]
            numbers = _numbers(column.indices, np.int32)[self._order]
            self._labels[name] = Labels(column.dictionary.to_pylist(), numbers)
        return self._labels[name]

    @cached_property
    def codes(self) -> NDArray[np.int32]:
        """A number for each row's code, from 1. It is 0 for a row that has none."""
        column = self._columns["code"]
        numbers = _numbers(column.dictionary_encode().indices, np.int32) + 1
        pa.default_memory_pool().release_unused()  # Arrow would keep the hash table's memory
        return np.where(_numbers(pc.binary_length(column), np.int32) > 0, numbers, 0)[self._order]

    @property
    def stamps(self) -> NDArray[np.uint64]:
        """A random-looking number for each row, which changes if its file does."""
        of_files = np.array([int(digest(ascii(stamp)), 16) for stamp in self._lengths], np.uint64)
        lengths = np.array(list(self._lengths.values()), np.intp)
        within = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
        mixed = np.repeat(of_files, lengths) + within.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        return np.asarray((mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9))[self._order]

    def extras(self, key: str) -> Labels:
        """The text that `extra` has under this key, which is far quicker than parsing each row's JSON."""
        if (name := f"extra.{key}") not in self._labels:
            self._labels[name] = self._scan_extras(key)
        return self._labels[name]

    def _scan_extras(self, key: str) -> Labels:
        extra, numbers = self._columns["extra"], np.zeros(len(self), np.int32)
        pattern = rf'"{key}": "(?P<value>(?:[^"\\]|\\.)*)"'
        places = np.flatnonzero(self._flags(pc.match_substring_regex(extra, pattern)))
        found = pc.extract_regex(extra.take(_indices(self._order[places])), pattern)
        encoded = found.field(0).dictionary_encode()
        numbers[places] = _numbers(encoded.indices, np.int32) + 1
        return Labels(["", *(json.loads(f'"{one}"') for one in encoded.dictionary.to_pylist())], numbers)

    def rename_variants(self, renames: Mapping[str, str]) -> None:
        names, numbers = self.labels("variant")
        distinct: dict[str, int] = {}
        merged = [distinct.setdefault(renames.get(name, name), len(distinct)) for name in names]
        self._labels["variant"] = Labels(list(distinct), np.array(merged, np.int32)[numbers])

    def rows(self, which: Mask | Places | list[int]) -> list[Row]:
        indices = _indices(self._order[which])

        def values(name: str) -> list[Any]:
            if (column := self._columns.get(name)) is None:
                return [()] * len(indices)
            if pa.types.is_dictionary(column.type):
                texts, numbers = self.labels(name)
                return list(map(texts.__getitem__, numbers[which].tolist()))
            if name == "time":
                return [EPOCH + age for age in _numbers(column.take(indices), "timedelta64[us]").tolist()]
            return list(column.take(indices).to_pylist())

        return list(map(Row._make, zip(*map(values, Row._fields), strict=True)))

    def _keep(self, which: Mask | Places) -> None:
        self._order = self._order[which]
        self._labels.clear()

    def _flags(self, flags: pa.BooleanArray) -> Mask:
        return _numbers(flags.cast(pa.uint8()), bool)[self._order]

    def _without_copies(self) -> Mask:
        ids = _numbers(self._columns["id"].dictionary_encode().indices, np.int32)[self._order]
        kept: Mask = np.bincount(ids)[ids] == 1
        copies: dict[str, list[tuple[int, Row]]] = {}
        for place, row in zip(np.flatnonzero(~kept).tolist(), self.rows(~kept), strict=True):
            copies.setdefault(row.id, []).append((place, row))
        kept[[max(same, key=lambda one: _precedence(one[1]))[0] for same in copies.values()]] = True
        return kept


def _precedence(row: Row) -> tuple[object, ...]:
    """Of two clones' copies of an imported row: the one linked last, and then the earlier."""
    return (
        row.details.get("links", 0) if row.stage == "imported" else 0,
        bool(row.code),
        -row.time.timestamp(),
    )


# Arrow's own conversions to and from NumPy import pandas, which takes longer than most commands.
def _numbers(column: pa.Array, kind: Any) -> NDArray[Any]:
    if not len(column):
        return np.zeros(0, kind)
    return np.frombuffer(column.buffers()[1], kind, column.offset + len(column))[column.offset :]


def _indices(places: Places) -> pa.Array:
    return pa.Array.from_buffers(pa.int64(), len(places), [None, pa.py_buffer(places.astype(np.int64))])
