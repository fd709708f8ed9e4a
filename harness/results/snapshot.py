"""A copy of many small files' rows in one file of the cache. Opening a parquet file takes a millisecond."""

import contextlib
import json
import os
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from harness.errors import UserError
from harness.files import write_atomically

FEWEST_FILES = 50  # worth making a snapshot for, or making it again
_FILES_AT_ONCE = 200
_SELDOM_REPEATED = ("id", "candidate", "code", "extra")


class Gathered(NamedTuple):
    """The rows of some files, in their order. Text that repeats is dictionary-encoded."""

    columns: dict[str, pa.Array]
    lengths: dict[str, int]  # by each file's stamp, which changes when the file does


def gather(
    paths: Sequence[str], read: Callable[[Path], pa.Table], empty: pa.Table, snapshot: Path | None
) -> Gathered:
    """`read` is asked only for the files that are new or have changed since the snapshot."""
    stamps = {_stamp(path): path for path in paths}  # first, so that a file replaced meanwhile is read again
    saved, places = _load(snapshot) if snapshot else (empty, {})
    lengths = {stamp: len(places[stamp]) for stamp in stamps if stamp in places}
    pieces = [_encoded(empty)]
    for span in list(_spans(stamps, places)):
        if isinstance(span, range):
            pieces.append(saved.slice(span.start, len(span)))
        else:
            tables = [read(Path(stamps[stamp])) for stamp in span]
            lengths |= zip(span, map(len, tables), strict=True)
            pieces.append(_encoded(pa.concat_tables(tables).combine_chunks()))
    chunked = dict(zip(empty.column_names, pa.concat_tables(pieces).columns, strict=True))
    del saved, pieces  # so that each column is freed once it is joined
    found = Gathered(
        {name: _joined(chunked.pop(name)) for name in list(chunked)}, {one: lengths[one] for one in stamps}
    )
    if snapshot and len(stamps.keys() - places.keys()) >= FEWEST_FILES:
        _save(snapshot, found)
    pa.default_memory_pool().release_unused()
    return found


def _spans(stamps: Mapping[str, str], places: Mapping[str, range]) -> Iterator[range | list[str]]:
    """Stretches of the snapshot's rows, and between them the stamps of files to read."""
    span: range | list[str] = range(0)
    for stamp in stamps:
        place = places.get(stamp)
        if place is not None and isinstance(span, range) and span.stop == place.start:
            span = range(span.start, place.stop)
        elif place is None and isinstance(span, list) and len(span) < _FILES_AT_ONCE:
            span.append(stamp)
        else:
            yield from [span] if span else []
            span = [stamp] if place is None else place
    yield from [span] if span else []


def _encoded(table: pa.Table) -> pa.Table:
    for number, field in enumerate(table.schema):
        if pa.types.is_string(field.type):
            column = table[number].fill_null("") if table[number].null_count else table[number]
            column = column if field.name in _SELDOM_REPEATED else column.dictionary_encode()
            table = table.set_column(number, field.name, column)
    return table


def _joined(column: pa.ChunkedArray) -> pa.Array:
    chunks = [chunk for chunk in column.chunks if len(chunk)]
    joined = (
        chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks) if chunks else pa.nulls(0, column.type)
    )
    pa.default_memory_pool().release_unused()
    return joined


def _stamp(path: str) -> str:
    status = os.stat(path)
    return (
        f"{os.path.basename(path)} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    )


def _load(snapshot: Path) -> tuple[pa.Table, dict[str, range]]:
    try:
        saved = memoryview(snapshot.read_bytes())
        if _checksum(saved[:-4]) != saved[-4:]:
            return None, {}
        whole = pa.ipc.open_file(pa.BufferReader(saved[:-4])).read_all()
        whole.validate(full=True)
        lengths = json.loads(whole.schema.metadata[b"lengths"])
    except (OSError, pa.ArrowException, ValueError, LookupError, TypeError):
        return None, {}
    places, start = {}, 0
    for stamp, length in lengths.items():
        places[stamp], start = range(start, start + length), start + length
    return whole.replace_schema_metadata(), places


def _save(snapshot: Path, found: Gathered) -> None:
    whole = pa.Table.from_arrays(
        list(found.columns.values()), list(found.columns), metadata={"lengths": json.dumps(found.lengths)}
    )
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, whole.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
        writer.write_table(whole)
    with contextlib.suppress(UserError):  # a full disk must not keep anyone from reading
        content = sink.getvalue()
        write_atomically(snapshot, b"".join((content, _checksum(content))))


def _checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(4)
