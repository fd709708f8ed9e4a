"""What an assembled module of 50 shapes takes to choose a kernel, beyond calling that kernel directly."""

import importlib
import sys
import tempfile
import timeit
from pathlib import Path

import torch
from common import harness

PROBLEM = """
import torch
SHAPES = [dict(rows=rows) for rows in range(1, 51)]
def inputs(rows):
    return [torch.randn(rows, 8) for _ in range({count})]
def first(*tensors):
    return tensors[0]
"""
# Its constraint keeps it from the last shape, so that the module has something to choose.
VARIANT = "# Constraint: rows < 50\ndef first(*tensors):\n    return tensors[0]\n"
CALLS = 20_000


def choosing_us(folder: Path, count: int) -> float:
    problem, output = folder / "first.py", folder / f"tuned_{count}.py"
    problem.write_text(PROBLEM.format(count=count))
    (folder / "submissions/first").mkdir(parents=True)
    (folder / "submissions/first/v1.py").write_text(VARIANT)
    harness(folder, "assemble", "--problem", problem, "--output", output, "--no-verify")
    sys.path.insert(0, str(folder))
    module = importlib.import_module(output.stem)
    assert len(module.BEST_1) == 50
    names = {"module": module, "data": [torch.randn(49, 8) for _ in range(count)]}
    whole, direct = (
        min(timeit.repeat(f"module.{name}(*data)", globals=names, number=CALLS, repeat=15))
        for name in ("first", "run_s1")
    )
    return (whole - direct) / CALLS * 1e6


if __name__ == "__main__":
    for count in (1, 2, 4, 8):
        with tempfile.TemporaryDirectory() as folder:
            print(f"{count} tensors: {choosing_us(Path(folder), count):.2f} µs")
