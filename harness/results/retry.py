"""The one policy for measuring again: whether a row settles its candidate, or it is worth another try."""

from harness.records import Device, Limits
from harness.results.rows import Row

_JUDGES_BENCHMARK = "judge/benchmark"


def is_final(row: Row) -> bool:
    """No rerun undoes a wrong answer, even if the user asks for one."""
    return row.status == "wrong" and not row.lacked_memory


def is_settled(row: Row, device: Device | None = None, limits: Limits | None = None) -> bool:
    """For a search on this device under these limits; without them, for one through the judge."""
    if device is None or limits is None:
        # Uploads are too few to repeat a failure. A ranked figure cannot stand beside benchmark figures.
        return row.status != "ok" or row.protocol == _JUDGES_BENCHMARK
    if row.status == "ok" or is_final(row):
        return True
    if "lost_workers" in row.details:  # their machines may have been at fault
        return False
    if any(row.toolchain.get(name) != version for name, version in device.environment.items()):
        return False
    if row.status == "timeout":
        met = row.details
        return bool(
            met.get("timeout_s", 0) >= limits.run_s or met.get("build_timeout_s", 0) >= limits.build_s
        )
    return not row.ran_short  # another program may have held the memory
