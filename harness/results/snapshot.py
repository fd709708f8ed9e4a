"""A copy of many small files' rows in one file of the cache. Opening a parquet file takes a millisecond."""

import contextlib
import json
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import pyarrow as pa

from harness.errors import UserError
from harness.files import write_atomically

FEWEST_FILES = 50  # worth making a snapshot for, or making it again


def read_through(snapshot: Path, paths: Sequence[Path], read: Callable[[Path], pa.Table]) -> pa.Table:
    """The tables of these files as one. `read` is asked only for those that are new or have changed."""
    stamps = list(map(_stamp, paths))  # before reading, so that a file replaced meanwhile is read again
    known = _load(snapshot)
    tables = [
        known[stamp] if stamp in known else read(path) for stamp, path in zip(stamps, paths, strict=True)
    ]
    whole = pa.concat_tables(tables).combine_chunks()
    if sum(stamp not in known for stamp in stamps) >= FEWEST_FILES:
        _save(snapshot, whole, dict(zip(stamps, map(len, tables), strict=True)))
    return whole


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{path.name} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _load(snapshot: Path) -> dict[str, pa.Table]:
    try:
        saved = memoryview(snapshot.read_bytes())
        if _checksum(saved[:-4]) != saved[-4:]:
            return {}
        whole = pa.ipc.open_file(pa.BufferReader(saved[:-4])).read_all()
        whole.validate(full=True)
        lengths = json.loads(whole.schema.metadata[b"files"])
    except (OSError, pa.ArrowException, ValueError, LookupError, TypeError):
        return {}
    whole, tables, start = whole.replace_schema_metadata(), {}, 0
    for stamp, length in lengths.items():
        tables[stamp], start = whole.slice(start, length), start + length
    return tables


def _save(snapshot: Path, whole: pa.Table, lengths: dict[str, int]) -> None:
    whole, sink = whole.replace_schema_metadata({"files": json.dumps(lengths)}), pa.BufferOutputStream()
    with pa.ipc.new_file(sink, whole.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
        writer.write_table(whole)
    with contextlib.suppress(UserError):  # a full disk must not keep anyone from reading
        content = sink.getvalue().to_pybytes()
        write_atomically(snapshot, content + _checksum(content))


def _checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(4)
