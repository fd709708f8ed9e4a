"""What a case's input looks like, whatever its seed. As a program, it needs no GPU to find out."""

import contextlib
import enum
import json
import math
import pickle
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy
import torch

from harness.errors import UserError
from harness.records import Shape
from harness.worker.verify.redirect import redirected
from harness.worker.verify.reference import Reference

_DEEPEST = 4
_SEED_OFFSETS = (0, 1, 2)


def signature(reference: Reference, case: Shape) -> dict[str, Any]:
    """Expressions in `data`, with their values. The judge's secret run has other seeds."""
    first, *others = (dict(_facts(reference.generate(case, offset), "data", 0)) for offset in _SEED_OFFSETS)
    stable = {}
    for place, value in first.items():
        if place.endswith((".is_contiguous()", ".stride()")) and reference.problem.leaderboard:
            continue  # a judge's inputs never differ in that
        if all(other.get(place) == value for other in others):
            stable[place] = value
        elif isinstance(value, list) and all(len(other.get(place, ())) == len(value) for other in others):
            for axis, size in enumerate(value):
                if all(other[place][axis] == size for other in others):
                    stable[f"{place}[{axis}]"] = size
    return stable


def _facts(value: Any, place: str, depth: int) -> Iterator[tuple[str, Any]]:
    """A container's length comes before its items, so that a test in this order never indexes too far."""
    if isinstance(value, torch.Tensor):
        yield f"{place}.shape", list(value.shape)
        yield f"str({place}.dtype)", str(value.dtype)
        is_plain = value.is_contiguous()  # whatever the strides of its axes of size 1
        yield (f"{place}.is_contiguous()", True) if is_plain else (f"{place}.stride()", list(value.stride()))
    elif type(value) in (bool, int, str, type(None)) or (type(value) is float and math.isfinite(value)):
        yield place, value
    elif isinstance(value, float | torch.dtype | numpy.generic | enum.Enum):  # which have no literal
        yield f"repr({place})", repr(value)
    elif depth < _DEEPEST:
        if isinstance(value, tuple | list | dict):
            yield f"len({place})", len(value)
            items = value.items() if isinstance(value, dict) else enumerate(value)
            children = {f"{place}[{key!r}]": item for key, item in items if isinstance(key, int | str)}
        else:
            attributes = getattr(value, "__dict__", {}).items()
            children = {f"{place}.{name}": item for name, item in attributes if not name.startswith("_")}
        for child_place, child in children.items():
            yield from _facts(child, child_place, depth + 1)


def _without_gpu(reference: Reference, case: Shape) -> dict[str, Any]:
    """The meta device takes no time or memory, but has no values for a size to depend on."""
    with contextlib.suppress(UserError), redirected("meta"):
        return signature(reference, case)
    with redirected("cpu"):
        return signature(reference, case)


def main(folder: Path) -> None:
    """Reads a problem and its cases from the folder, and leaves there a signature or a fault for each."""
    problem, cases = pickle.loads((folder / "request").read_bytes())
    found, fault = {}, ""
    try:
        reference = Reference(problem, folder / "problem")
        for case in cases:
            found[case.key] = _without_gpu(reference, case)
    except UserError as error:
        fault = str(error)
    (folder / "reply").write_text(json.dumps({"signatures": found, "fault": fault}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
