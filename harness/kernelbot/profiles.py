"""What a profiling run sends back for each case: a table, and the profiler's own files as a zip."""

import base64
from dataclasses import dataclass

from harness.kernelbot.log import Spec, parse_spec
from harness.kernelbot.replies import Run, text_of


@dataclass(frozen=True)
class Profile:
    spec: Spec
    profiler: str
    table: str
    trace: bytes
    download_url: str  # of a trace too large to send


def read_profile(run: Run) -> Profile:
    log, profile = run.log or {}, run.profile
    return Profile(
        spec=parse_spec(text_of(log, "benchmark.0.spec")) or (),
        profiler=text_of(profile, "profiler"),
        table=_decode(log.get("benchmark.0.report")).decode(errors="replace").rstrip(),
        trace=_decode(profile.get("trace")),
        download_url=str(profile.get("download_url") or ""),
    )


def _decode(value: object) -> bytes:
    """Some evaluators write `*` for `/`."""
    try:
        return base64.b64decode(value.replace("*", "/")) if isinstance(value, str) else b""
    except ValueError:
        return b""
