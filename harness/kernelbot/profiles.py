"""What a profiling run sends back for each case: a table, and the profiler's own files as a zip."""

import base64
import contextlib
import io
import zipfile
import zlib
from dataclasses import dataclass

from harness.kernelbot.log import Spec, parse_spec
from harness.kernelbot.replies import Run, text_of

_DETAILS = "ncu-details.txt"
_MOST_DETAILS_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Profile:
    spec: Spec
    profiler: str
    table: str
    trace: bytes
    download_url: str  # of a trace too large to send


def read_profile(run: Run) -> Profile:
    log, profile = run.log or {}, run.profile
    trace = _decode(profile.get("trace"))
    table = _details(trace) or _decode(log.get("benchmark.0.report"))
    return Profile(
        spec=parse_spec(text_of(log, "benchmark.0.spec")) or (),
        profiler=text_of(profile, "profiler"),
        table=table.decode(errors="replace").rstrip(),
        trace=trace,
        download_url=str(profile.get("download_url") or ""),
    )


def _details(trace: bytes) -> bytes:
    """Nsight Compute's whole text report, which newer servers add to the zip. The table is cut from it."""
    unreadable = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)
    with contextlib.suppress(*unreadable), zipfile.ZipFile(io.BytesIO(trace)) as archive:
        for name in archive.namelist():
            if name.rpartition("/")[2] == _DETAILS:
                with archive.open(name) as file:
                    return file.read(_MOST_DETAILS_BYTES)
    return b""


def _decode(value: object) -> bytes:
    """Some evaluators write `*` for `/`."""
    try:
        return base64.b64decode(value.replace("*", "/")) if isinstance(value, str) else b""
    except ValueError:
        return b""
