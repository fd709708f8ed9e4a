"""The results folder: parquet files of rows in trials/, and beside it the texts that they name by hash.

A run owns its files, and replaces the open one whole after every row. So nothing is locked or
compacted, and a crash, a parallel run or a git merge loses nothing.
"""

import hashlib
import json
import os
import uuid
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from harness.disk_cache import DiskCache, memo_folder
from harness.errors import UserError
from harness.files import write_atomically
from harness.records import digest
from harness.results.rows import FORMAT_VERSION, SCHEMA, Row
from harness.results.table import RowTable, pack
from harness.source.text import Edit, apply_edits
from harness.variants.copies import unmarking

ROWS_PER_FILE = 200
_FILES_PER_PACK = 50  # on average
_NEVER_NULL = ("id", "time", "shape_args", "config", "environment", "extra")
_IN_EVERY_FILE = Row._fields[: Row._fields.index("extra") + 1]  # since the first release
_NO_ROWS = pa.Table.from_arrays([pa.nulls(0, field.type) for field in SCHEMA], schema=SCHEMA)
_BLANK_CHECKSUM = b"crc32 00000000 of 000000000000 bytes"


class Store:
    def __init__(self, folder: Path, cache: Callable[[], Path] | None = None) -> None:
        """`cache` gives a folder in which to remember the rows. Only a store of many files asks for it."""
        self._cache = cache
        self.trials, self.sources = folder / "trials", folder / "sources"
        self.retired, self._dependencies = folder / "retired", folder / "dependencies"
        self._read_dependencies: dict[str, dict[str, str] | None] = {}
        self._kept: dict[Path, bytes] = {}  # all that this command has stored
        self.start_run()

    def start_run(self) -> None:
        self.run = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:8]}"
        self._open_rows = _NO_ROWS
        self._full_files = 0

    def read(self, problem: str) -> list[Row]:
        """The problem's rows, oldest first, without their samples."""
        table = self.table(problem)
        return table.rows(table.everything)

    def table(self, problem: str) -> RowTable:
        """Opening a parquet file takes a millisecond, so the cache has their rows in fewer files."""
        paths = self._paths()
        groups: list[list[str]] = [[]]
        for path in paths:
            # Its name decides whether a file starts a group, so that one more or less changes no other group.
            if zlib.crc32(os.fsencode(path)) % _FILES_PER_PACK == 0:
                groups.append([])
            groups[-1].append(path)
        folder = memo_folder(self._cache, len(paths))
        return RowTable((_packed(group, folder) for group in groups), problem)

    def samples(self, rows: Sequence[Row]) -> dict[str, Sequence[float]]:
        """By id. Only the files of these rows' runs are read."""
        runs, ids = tuple({row.run for row in rows}), {row.id for row in rows}
        paths = (Path(path) for path in self._paths() if os.path.basename(path).startswith(runs))
        tables = (_read_file(path, SCHEMA)[1] for path in paths)
        found = (row for table in tables for row in table.select(["id", "samples_us"]).to_pylist())
        return {row["id"]: row["samples_us"] or () for row in found if row["id"] in ids}

    def append(self, rows: Iterable[Row]) -> None:
        """On disk when this returns. Rows given together are written together, or not at all."""
        if not (rows := list(rows)):
            return
        table = pa.concat_tables([self._open_rows, _table(rows)]).combine_chunks()
        path, content = self.trials / f"{self.run}-{self._full_files:03}.parquet", _file_content(table)
        self._restore()
        write_atomically(path, content)
        self._kept[path] = content
        self._open_rows = table
        if len(table) >= ROWS_PER_FILE:
            self._open_rows, self._full_files = _NO_ROWS, self._full_files + 1

    def put_run(self, run: str, rows: Sequence[Row]) -> None:
        """All the rows of a run that is named after its content, in place of any it had.

        Linking an imported report changes its rows, and pandas must still see each of them once. The file
        is named after its bytes too, so two clones write one file or two, and git sees no conflict.
        """
        content = _file_content(_table(rows))
        path = self.trials / f"{run}-{hashlib.sha256(content).hexdigest()[:8]}.parquet"
        write_atomically(path, content)
        for earlier in set(self.trials.glob(f"{run}-*.parquet")) - {path}:
            earlier.unlink(missing_ok=True)

    def keep_dependencies(self, fingerprints: Mapping[str, str]) -> str:
        """Returns their hash. The trials of a search mostly share one list."""
        key = digest(text := json.dumps(fingerprints, sort_keys=True, indent=1))
        self._keep(self._dependencies / f"{key}.json", text)
        self._read_dependencies[key] = dict(fingerprints)
        return key

    def dependencies(self, key: str) -> dict[str, str] | None:
        if key not in self._read_dependencies:
            text = hashed_text(self._dependencies / f"{key}.json")
            self._read_dependencies[key] = None if text is None else json.loads(text)
        return self._read_dependencies[key]

    def keep_source(self, text: str) -> str:
        """Returns its hash."""
        self._keep(path := self.sources / f"{digest(text)}.py", text)
        return path.stem

    def source(self, source_hash: str) -> str | None:
        return hashed_text(self.sources / f"{source_hash}.py")

    def source_of(self, row: Row) -> str | None:
        """The very file that the row measured. One stored source serves all its configurations."""
        details = row.details
        if (text := self.source(details.get("source", row.candidate))) is None:
            return None
        text = apply_edits(text, (Edit(*edit) for edit in details.get("edits", ())))
        return text if digest(text) == row.candidate else apply_edits(text, unmarking(text))

    def _keep(self, path: Path, text: str) -> None:
        if not (path in self._kept and path.exists()) and hashed_text(path) is None:
            write_atomically(path, text.encode())
        self._kept[path] = text.encode()

    def _restore(self) -> None:
        """`git stash -u`, `git clean` or a checkout may have taken any of it away since the last row."""
        for path, content in self._kept.items():
            if not path.exists():
                write_atomically(path, content)

    def _paths(self) -> list[str]:
        names = sorted(os.listdir(self.trials)) if self.trials.is_dir() else []
        kept = (name for name in names if name.endswith(".parquet") and not name.startswith((".", "_")))
        return [f"{self.trials}{os.sep}{name}" for name in kept]


def _packed(paths: list[str], folder: Path | None) -> bytes:
    # Before reading, so that a file which is replaced meanwhile is read again.
    stamps = [(it.st_ino, it.st_size, it.st_mtime_ns, it.st_ctime_ns) for it in map(os.stat, paths)]
    cache, empty = DiskCache(folder, [paths, stamps]), _NO_ROWS.drop_columns("samples_us")
    if (packed := cache.get(paths[:1], bytes)) is None:
        packed = pack([(0, empty), *(_read_file(Path(path), empty.schema) for path in paths)])
        cache.put(paths[:1], packed)
    return packed


def _table(rows: Sequence[Row]) -> pa.Table:
    return pa.Table.from_struct_array(pa.array(rows, pa.struct(SCHEMA)))


def hashed_text(path: Path) -> str | None:
    """Of a file that has its hash before its suffix. None if it is missing, or not what its name says."""
    if not path.is_file():
        return None
    text = path.read_bytes().decode(errors="replace").replace("\r\n", "\n")  # git may change the line ends
    return text if digest(text) == path.stem.rpartition(".")[2] else None


def _file_content(table: pa.Table) -> bytes:
    """Parquet's checksums, which any reader can verify, leave out the headers. So the file has one too."""
    sink, table = pa.BufferOutputStream(), table.replace_schema_metadata({"checksum": _BLANK_CHECKSUM})
    pq.write_table(table, sink, compression="zstd", write_statistics=False, write_page_checksum=True)
    content: bytes = sink.getvalue().to_pybytes()
    head, _, tail = content.rpartition(_BLANK_CHECKSUM)
    return head + _checksum(content) + tail


def _checksum(content: bytes) -> bytes:
    return b"crc32 %08x of %012d bytes" % (zlib.crc32(content), len(content))


def _is_damaged(content: bytes) -> bool:
    """A file that another program has saved again has no checksum, or one for another length."""
    start = content.rfind(b"crc32 ")
    stated = content[start : start + len(_BLANK_CHECKSUM)]
    if not stated.endswith(b" of %012d bytes" % len(content)):
        return False
    return stated != _checksum(content[:start] + _BLANK_CHECKSUM + content[start + len(stated) :])


def _read_file(path: Path, schema: pa.Schema) -> tuple[int, pa.Table]:
    """A hash of its content, and its rows."""
    columns = schema.names
    try:
        if _is_damaged(content := path.read_bytes()):
            raise pa.ArrowInvalid("its checksum is wrong")
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        table = file.read(columns, use_threads=False).replace_schema_metadata()
    except (OSError, pa.ArrowException, UnicodeDecodeError) as error:
        remedy = "restore it from git, or move it out of this folder; the other files are unaffected"
        raise UserError(f"is not a readable parquet file ({str(error)[:80]}); {remedy}", path) from None
    present = table.column_names
    versions = table["format_version"].unique().to_pylist() if "format_version" in present else []
    if any(isinstance(version, int) and version > FORMAT_VERSION for version in versions):
        raise UserError("was written by a newer kernel-harness; upgrade to read it", path)
    if missing := [name for name in columns if name not in present and name in _IN_EVERY_FILE]:
        raise UserError(f"lacks the column {missing[0]}; move it out of this folder", path)
    if blank := [name for name in _NEVER_NULL if table[name].null_count]:
        raise UserError(f"has a row without its {blank[0]}; move it out of this folder", path)
    for field in (field for field in schema if field.name not in present):
        table = table.append_column(field, pa.nulls(len(table), field.type))
    try:
        # pandas changes some types when a user filters a file and saves it again.
        table = table if table.schema == schema else table.cast(schema)
    except (pa.ArrowException, ValueError) as error:
        raise UserError(
            f"has a column of the wrong type ({error}); move it out of this folder", path
        ) from None
    return int.from_bytes(hashlib.sha256(content).digest()[:7]), table
