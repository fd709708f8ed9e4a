"""What the problems without a leaderboard have in common."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from harness.errors import UserError
from harness.files import write_atomically
from harness.records import STARTER, Arguments, Entry, Problem, Shape, Timing, canonical_json, digest
from harness.source.text import PythonText, normalised_source

MAX_SHAPES = 1_000
_FLUSH_MIB = 2048  # 256 MiB is over before Python has launched a Triton kernel, and the host would be timed


def standalone(
    name: str,
    reference: PythonText,
    beside: Mapping[str, PythonText],
    code: str,
    shapes: Sequence[Arguments],
    entry: Entry,
    starter: Path,
) -> Problem:
    """`code` is what decides a right answer. The `starter` runs the reference, and is the baseline."""
    if len(distinct := {canonical_json(args): args for args in shapes}) > MAX_SHAPES:
        raise UserError(f"has more shapes than the limit of {MAX_SHAPES:,}", reference.path)
    modules = {**beside, "reference.py": reference}
    return Problem(
        name=name,
        files={file: module.text for file, module in modules.items()},
        reference=digest(canonical_json([code, *map(normalised_source, beside.values())])),
        tests=(),
        shapes=tuple(Shape(f"S{number}", args) for number, args in enumerate(distinct.values(), 1)),
        leaderboard="",
        gpus=(),
        timing=Timing(flush_mib=_FLUSH_MIB),
        baseline=STARTER,
        published_us={},
        ranking_by="geom",
        paths={file: module.path for file, module in modules.items()},
        starter=starter,
        entry=entry,
    )


def write_starter(cache: Callable[[], Path], name: str, text: str) -> Path:
    if not (path := cache() / "starters" / digest(text) / f"{name}.py").exists():
        write_atomically(path, text.encode())
    return path
