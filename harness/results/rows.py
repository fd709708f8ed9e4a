"""A row of the store, and the one Arrow schema that every file has."""

import json
import re
import uuid
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import pyarrow as pa

from harness.grouping import grouped
from harness.memory import says_memory_ran_out
from harness.records import Arguments, Candidate, Config, Shape, Stage, Status, canonical_json

FORMAT_VERSION = 1
EPOCH = datetime.fromtimestamp(0, UTC)
UNLINKED = "_unlinked/"  # the registry passes over such names, so none can be a variant's
WHOLE = Shape("", {})  # the row of a whole submission belongs to no shape
# What earlier releases stored when the build cache was deleted or damaged under a build.
_LOST_BUILD = re.compile(
    r"\b(?:main|cuda\.cuda|hip\.cuda)\.o: (?:No such file|file not recognized)|"
    r"/candidate/tmp\w+/\w+\.so: (?:cannot open shared|file too short|invalid ELF)|"
    r"No such file or directory: '.*/builds/[0-9a-f]{16}\."
)


class Row(NamedTuple):
    """JSON columns stay text until they are asked for, which keeps a large history quick to read.

    To add a column, add a field after `extra`, and its type to `_NOT_TEXT` unless it is text. Pass its value
    to `ResultsIndex.new_row`, and describe it in the manual. It is blank in files that lack it, but
    pandas takes a folder's columns from its first file, so a key in `extra` is usually the better place.
    """

    id: str
    run: str
    time: datetime
    format_version: int
    problem: str
    shape: str
    shape_args: str
    reference: str
    variant: str
    config: str
    candidate: str
    code: str
    target: str
    device: str
    protocol: str
    environment: str
    stage: Stage
    status: Status
    latency_us: float | None
    samples_us: Sequence[float]
    build_s: float | None
    message: str
    submission_id: int | None
    extra: str
    sequence: int | None  # see `order`

    @property
    def order(self) -> int:
        """Greater is later. Compare this and never `time`, since a clock may have been wrong.

        It is µs since 1970, raised where need be above that of every row which its writer knew of.
        """
        return microseconds(self.time) if self.sequence is None else self.sequence

    @property
    def knobs(self) -> Config:
        config: Config = json.loads(self.config)
        return config

    @property
    def details(self) -> dict[str, Any]:
        details: dict[str, Any] = json.loads(self.extra)
        return details

    @property
    def toolchain(self) -> dict[str, str]:
        versions: dict[str, str] = json.loads(self.environment)
        return versions

    @property
    def case(self) -> Arguments:
        """What it ran on when it ended: its shape, or the test or the input that it failed."""
        details = self.details
        case: Arguments = details.get("failed_case") or details.get("input") or json.loads(self.shape_args)
        return case

    @property
    def score_us(self) -> float | None:
        """What a whole submission was ranked at, if it was."""
        details = {} if self.shape else self.details
        return details.get("score_us") if details.get("ranked") else None

    @property
    def was_refused(self) -> bool:
        """By a sweep, which `try --force` overrules."""
        return "refused" in self.details

    @property
    def ran_short(self) -> bool:
        """It lacked time, memory or its cached build, which says nothing against the code."""
        return self.status == "timeout" or self.lacked_memory or bool(_LOST_BUILD.search(self.message))

    @property
    def lacked_memory(self) -> bool:
        """Some stored rows call an answer wrong because the checker had no room to read it."""
        was_refused = self.status == "wrong" and "the checker cannot read" not in self.message
        return self.status != "ok" and not was_refused and says_memory_ran_out(self.message)


def microseconds(time: datetime) -> int:
    return (time - EPOCH) // timedelta(microseconds=1)


def build_row(**columns: Any) -> Row:
    """Every row is made here. A mapping becomes JSON, and a column that is not given is blank."""
    fields: dict[str, Any] = {name: None if name in _NOT_TEXT else "" for name in Row._fields}
    fields |= {"id": uuid.uuid4().hex[:16], "time": datetime.now(UTC), "format_version": FORMAT_VERSION}
    fields |= {"config": {}, "environment": {}, "extra": {}, "samples_us": (), **columns}
    for name, value in fields.items():
        if isinstance(value, Mapping | str):
            fields[name] = valid_text(value if isinstance(value, str) else canonical_json(value))
    return Row(**fields)


def code_columns(candidate: Candidate) -> dict[str, str]:
    """The columns that say which code ran."""
    config = canonical_json(candidate.config)
    return {
        "variant": candidate.variant,
        "config": config,
        "candidate": candidate.hash,
        "code": candidate.code,
    }


def timed_by_protocol(rows: Iterable[Row]) -> dict[str, list[Row]]:
    """Those that have a latency, in their order. Figures of unlike protocols are never pooled."""
    return grouped((row for row in rows if row.latency_us), lambda row: row.protocol)


def valid_text(text: str) -> str:
    """A kernel's output, JSON and file names can hold half a character, and Arrow cannot."""
    return text.encode(errors="replace").decode()


_NOT_TEXT = {
    "time": pa.timestamp("us", tz="UTC"),
    "format_version": pa.int32(),
    "latency_us": pa.float64(),
    "samples_us": pa.list_(pa.float64()),
    "build_s": pa.float64(),
    "submission_id": pa.int64(),
    "sequence": pa.int64(),
}
SCHEMA = pa.schema([(name, _NOT_TEXT.get(name, pa.string())) for name in Row._fields])
