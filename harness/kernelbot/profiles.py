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
_MOST_DETAILS_BYTES, _MOST_REPORT_BYTES = 4 * 2**20, 2**30


@dataclass(frozen=True)
class Profile:
    spec: Spec
    profiler: str
    table: str
    trace: bytes
    download_url: str  # of a trace too large to send

    @property
    def report(self) -> tuple[str, bytes] | None:
        """Nsight Compute's own, if the trace holds it, after the suffix that tells its format."""
        found = (
            (suffix, _member(self.trace, suffix, _MOST_REPORT_BYTES)) for suffix in (".ncu-rep", ".ncu-repz")
        )
        return next(((suffix, content) for suffix, content in found if content), None)


def read_profile(run: Run) -> Profile:
    log, profile = run.log or {}, run.profile
    trace = _decode(profile.get("trace"))
    # Newer servers add Nsight Compute's whole text report, from which the table is cut.
    table = _member(trace, _DETAILS, _MOST_DETAILS_BYTES) or _decode(log.get("benchmark.0.report"))
    return Profile(
        spec=parse_spec(text_of(log, "benchmark.0.spec")) or (),
        profiler=text_of(profile, "profiler"),
        table=table.decode(errors="replace").rstrip(),
        trace=trace,
        download_url=str(profile.get("download_url") or ""),
    )


def _member(trace: bytes, ending: str, most_bytes: int) -> bytes:
    unreadable = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)
    with contextlib.suppress(*unreadable), zipfile.ZipFile(io.BytesIO(trace)) as archive:
        for name in archive.namelist():
            if name.endswith(ending):
                with archive.open(name) as file:
                    return file.read(most_bytes)
    return b""


def _decode(value: object) -> bytes:
    """Some evaluators write `*` for `/`."""
    try:
        return base64.b64decode(value.replace("*", "/")) if isinstance(value, str) else b""
    except ValueError:
        return b""
