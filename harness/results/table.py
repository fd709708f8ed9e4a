"""A problem's rows as columns. A million fit in memory this way, and only those asked for become `Row`s.

Most of Arrow's conversions from and to Python import pandas, which would slow every command's start by a
third. So columns are compared in NumPy, and cross over as bare buffers. DuckDB or Polars would slow it too.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from harness.results.rows import EPOCH, Row

Mask = NDArray[np.bool_]  # one flag for each row, oldest first
Places = NDArray[np.intp]
_SELDOM_REPEATED = ("id", "candidate", "code", "extra")
_FROM_EXTRA = ("source", "note", "dependencies")  # columns too, with the text as JSON spells it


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
        return self._first_among(np.flatnonzero(mask)[::-1])

    def first_places(self, mask: Mask) -> dict[str, int]:
        return self._first_among(np.flatnonzero(mask))

    def _first_among(self, places: Places) -> dict[str, int]:
        first = np.full(len(self.values), len(places))
        np.minimum.at(first, self.numbers[places], np.arange(len(places)))
        found = places[np.sort(first[first < len(places)])].tolist()
        return {self.values[self.numbers[place]]: place for place in found}


def pack(files: Sequence[tuple[int, pa.Table]]) -> bytes:
    """The rows of some files, each given with a hash of its content, in the form that `RowTable` takes."""
    table = pa.concat_tables(rows for _, rows in files)
    columns = {name: table[name].combine_chunks() for name in table.column_names}
    for key in _FROM_EXTRA:
        columns[key] = pc.extract_regex(columns["extra"], rf'"{key}": "(?P<text>(?:[^"\\]|\\.)*)"').field(0)
    for name, column in columns.items():
        if pa.types.is_string(column.type):
            column = column.fill_null("") if column.null_count else column
            columns[name] = column if name in _SELDOM_REPEATED else column.dictionary_encode()
    columns["time"] = columns["time"].cast(pa.int64())
    columns["order"] = pc.coalesce(columns["sequence"], columns["time"])
    columns["timed"] = columns["latency_us"].is_valid().cast(pa.int8())
    columns["file"] = _to_arrow(np.concatenate([np.full(len(rows), content) for content, rows in files]))
    batch, sink = pa.record_batch(list(columns.values()), list(columns)), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())


class RowTable:
    """Each row once, by `Row.order`. A row's place in that order is how callers name it."""

    def __init__(self, packs: Iterable[bytes], problem: str) -> None:
        self._columns = _joined(packs)
        self._labels = {
            name: Labels(column.dictionary.to_pylist(), _to_numpy(column.indices))
            for name, column in self._columns.items()
            if pa.types.is_dictionary(column.type)
        }
        self._order = np.flatnonzero(self._labels["problem"].among([problem]))
        self._order = np.delete(self._order, self._needless_copies())
        self._order = self._order[np.lexsort((self.numbers("time"), self.numbers("order")))]

    @property
    def everything(self) -> Mask:
        return np.ones(len(self._order), bool)

    @property
    def timed(self) -> Mask:
        return self.numbers("timed") > 0

    def numbers(self, name: str) -> NDArray[np.int64]:
        """`time` is in µs since 1970, and `file` is a hash of the content of the row's file."""
        return _to_numpy(self._columns[name])[self._order]

    def labels(self, name: str) -> Labels:
        values, numbers = self._labels[name]
        return Labels(values, numbers[self._order])

    @cached_property
    def codes(self) -> NDArray[np.int32]:
        """A number for each row's code, from 1. It is 0 for a row that has none."""
        lengths = _to_numpy(pc.binary_length(self._columns["code"]))[self._order]
        return np.where(lengths > 0, self._numbered("code") + 1, 0)

    def rename_variants(self, renames: Mapping[str, str]) -> None:
        names, numbers = self._labels["variant"]
        distinct: dict[str, int] = {}
        merged = [distinct.setdefault(renames.get(name, name), len(distinct)) for name in names]
        self._labels["variant"] = Labels(list(distinct), np.array(merged, np.int32)[numbers])

    def rows(self, which: Mask | Places | list[int]) -> list[Row]:
        """Without their samples, which are most of the bytes."""
        indices = self._order[which]

        def values(name: str) -> list[Any]:
            if name == "samples_us":
                return [()] * len(indices)
            if name in self._labels:  # so that rows share each text
                texts, numbers = self._labels[name]
                return list(map(texts.__getitem__, numbers[indices].tolist()))
            column = self._columns[name].take(_to_arrow(indices))
            if name == "time":
                return [EPOCH + age for age in _to_numpy(column).view("timedelta64[us]").tolist()]
            return list(column.to_pylist())

        return list(map(Row._make, zip(*map(values, Row._fields), strict=True)))

    def _numbered(self, name: str) -> NDArray[np.int32]:
        numbers = _to_numpy(self._columns[name].dictionary_encode().indices)[self._order]
        pa.default_memory_pool().release_unused()  # Arrow would keep the hash table's memory
        return numbers

    def _needless_copies(self) -> list[int]:
        ids = self._numbered("id")
        places = np.flatnonzero(np.bincount(ids)[ids] > 1).tolist()
        copies = dict(zip(places, self.rows(places), strict=True))
        kept: dict[str, int] = {}
        for place in sorted(copies, key=lambda place: _precedence(copies[place]), reverse=True):
            kept.setdefault(copies[place].id, place)
        return [place for place, row in copies.items() if kept[row.id] != place]


def _precedence(row: Row) -> tuple[object, ...]:
    """Of two clones' copies of an imported row: the one linked last, and then the earlier."""
    links = row.details.get("links", 0) if row.stage == "imported" else 0
    return links, bool(row.code), -row.time.timestamp()


def _joined(packs: Iterable[bytes]) -> dict[str, pa.Array]:
    """A column at a time, so that the rows are never held twice."""
    options = pa.ipc.IpcReadOptions(use_threads=False)  # what other threads allocate is never given back
    table = pa.concat_tables(pa.ipc.open_stream(packed, options=options).read_all() for packed in packs)
    columns = {}
    for name in table.column_names:
        columns[name], table = table[name].combine_chunks(), table.drop_columns(name)
        pa.default_memory_pool().release_unused()
    return columns


def _to_arrow(numbers: NDArray[np.int64]) -> pa.Array:
    return pa.Array.from_buffers(pa.int64(), len(numbers), [None, pa.py_buffer(numbers)])


def _to_numpy(numbers: pa.Array) -> NDArray[Any]:
    return np.from_dlpack(numbers)
