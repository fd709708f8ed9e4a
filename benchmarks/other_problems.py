"""Counts the problems of KernelBench, SOL-ExecBench and FlashInfer-Bench that load.

    python benchmarks/other_problems.py KernelBench SOL-ExecBench flashinfer-bench

A problem loads if it is read, its starter parses, and the starter and the reference both run on every
shape and agree on the form of the output. Tensors are on the meta device, since some take tens of gigabytes.
"""

import argparse
import importlib.util
import multiprocessing
import tempfile
from collections import Counter
from pathlib import Path

import torch
import torch._dynamo  # once, and not in each child

from harness.errors import UserError
from harness.project import Project
from harness.records import STARTER
from harness.worker.verify.redirect import redirected
from harness.worker.verify.reference import Reference
from harness.worker.verify.tensors import outline, tensors

GROUPS = ("KernelBench/level[123]/*.py", "**/definition.json", "**/definitions/**/*.json")


def load(path: Path, device: str = "meta") -> str:
    try:
        with tempfile.TemporaryDirectory() as folder, redirected(device), torch.device(device):
            project = Project.open(Path(folder), str(path))
            reference = Reference(project.problem, Path(folder, "problem"))
            spec = importlib.util.spec_from_file_location(STARTER, project.variant(STARTER).path)
            assert spec and spec.loader
            spec.loader.exec_module(starter := importlib.util.module_from_spec(spec))
            kernel = reference.kernel_of(starter)
            for shape in project.problem.shapes:
                data = reference.generate(shape, 0)
                outputs = reference.answer(shape, data), kernel(data)
                expected, got = (list(map(outline, tensors(output).values())) for output in outputs)
                if not expected or got != expected:
                    return f"failed: the starter gives {got}, and the reference {expected}"
    except UserError as error:
        return f"refused: {error.cause}"
    except Exception as error:
        return f"failed: {type(error).__name__}: {error}"
    return "loads"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", nargs="+", type=Path)
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        for checkout in parser.parse_args().checkouts:
            paths = sorted(path for group in GROUPS for path in checkout.glob(group))
            counts = Counter[str]()
            for path in paths:
                if "meta tensors" in (outcome := pool.apply(load, (path,))):  # it needs values
                    outcome = pool.apply(load, (path, "cpu"))
                counts[outcome.partition(":")[0]] += 1
                if outcome != "loads":
                    print(f"  {path.relative_to(checkout)}: {outcome.splitlines()[0]:.200}", flush=True)
            print(f"{checkout.name}: {len(paths)} problems; {dict(counts)}", flush=True)


if __name__ == "__main__":
    main()
