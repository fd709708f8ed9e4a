"""On one Triton space, who finishes sooner, we or `triton.autotune`, and whose pick is faster?

Needs a Hopper GPU. Each side is one process from start to end, with a cold compiler cache. Ours includes
verifying and confirming. Both picks are then measured afresh, in turns, by the judge's method.
"""

import argparse
import importlib
import itertools
import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from common import PROBLEM, harness, scratch_workspace
from tuner import SHAPE, measured_afresh

from harness.problems.folder import select_shapes
from harness.project import Project
from harness.records import Config, Shape, canonical_json
from harness.results.ranking import best

VARIANT = "v012_triton"
SPLIT = 7  # fixed, since it sizes a buffer and adds a launch, which a triton.Config cannot


def autotune(files: dict[str, str], shape: Shape, configs: list[Config]) -> Config:
    """As Triton's tutorials use it, on the variant's own kernel."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text, encoding="utf-8")
        sys.path.insert(0, folder)
        torch, triton, reference, variant = map(
            importlib.import_module, ("torch", "triton", "reference", "submission")
        )
        choices = [
            triton.Config(
                {name: value for name, value in one.items() if name.startswith("BLOCK_")},
                num_warps=one["WARPS"],
                num_stages=one["STAGES"],
            )
            for one in configs
        ]
        kernel = triton.autotune(choices, key=["m", "n", "k"])(variant.multiply)
        a, _, b_q, _, b_scales = reference.generate_input(**shape.args)
        m, n, k = (shape.args[name] for name in "mnk")

        def grid(blocks: dict[str, int]) -> Any:
            return triton.cdiv(n, blocks["BLOCK_N"]), triton.cdiv(m, blocks["BLOCK_M"]), SPLIT

        parts = torch.empty((SPLIT, m, n), device="cuda")
        kernel[grid](a, b_q.view(torch.uint8), b_scales.view(torch.uint8), parts, m, n, k)
        torch.cuda.synchronize()
        return configs[choices.index(kernel.best_config)]


def narrowed(workspace: Path) -> Project:
    path = Project.open(workspace, PROBLEM).registry.find(VARIANT).path
    path.write_text(
        path.read_text().replace("# Constraint:", f"# Constraint: SPLIT == {SPLIT}\n# Constraint:", 1)
    )
    settings = workspace / "configs" / PROBLEM / "harness.yml"
    settings.write_text(settings.read_text().replace("baseline:", "# baseline:"))
    return Project.open(workspace, PROBLEM)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, help="ours; default: the whole space, as Triton's")
    args = parser.parse_args()
    with scratch_workspace() as workspace:
        project = narrowed(workspace)
        variant, (shape,) = project.registry.find(VARIANT), select_shapes(project.problem, SHAPE)
        knobs = variant.knobs_for(shape)
        grid = itertools.product(*(knob.values for knob in knobs.values()))
        configs = list(
            filter(variant.space(shape).allows, (dict(zip(knobs, one, strict=True)) for one in grid))
        )
        print(f"{VARIANT} on {shape}: {len(configs)} configurations", flush=True)

        os.environ["TRITON_CACHE_DIR"], started = str(workspace / "their cache"), time.monotonic()
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            files = {**project.problem.files, "submission.py": variant.source}
            theirs = pool.apply(autotune, (files, shape, configs))
        their_s = time.monotonic() - started
        print(f"triton.autotune: {their_s:.0f} s", flush=True)

        os.environ["TRITON_CACHE_DIR"], started = str(workspace / "our cache"), time.monotonic()
        words = "--problem", PROBLEM, "--variant", VARIANT, "--shape", SHAPE, "--target", "cuda"
        harness(workspace, "tune", *words, "--trials", args.trials or len(configs))
        our_s = time.monotonic() - started
        print(f"tune: {our_s:.0f} s, {their_s / our_s:.1f}x sooner", flush=True)

        project = Project.open(workspace, PROBLEM)
        ours = best(project.index, project.index.rows[-1].device, shape)
        assert ours
        latencies = measured_afresh(project, [ours.config, theirs], VARIANT)
        for label, config in (("tune", ours.config), ("triton.autotune", theirs)):
            print(f"{label} picked {config}: {latencies[canonical_json(config)]:.2f} µs")


if __name__ == "__main__":
    main()
