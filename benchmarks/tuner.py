"""How fast is the tuner on a Hopper GPU, and how good is its pick?

Sweeps a space of the split-K variant on S2 from a cold cache, which gives the rate. Then five short
searches, each with no history and a random default, are measured afresh beside the sweep's best.
"""

import argparse
import random
import shutil
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from common import PROBLEM, ROOT, harness, scratch_workspace

from harness.problems.folder import select_shapes
from harness.project import Project
from harness.records import Config, canonical_json
from harness.results.result import Result
from harness.results.verdict import FEWEST_PAIRS
from harness.search.confirming import confirmation
from harness.targets.table import TargetOptions, open_target

VARIANT, SHAPE = "v003_split_k", "S2"
NARROWING = "# Constraint: kReduction == 0 or kSplit == 4\n"  # so that a sweep takes about a minute


def workspace_with_one_variant(folder: Path, seed: int) -> Project:
    """The shipped default is the known winner, and is tried first. So another takes its place."""
    shutil.copytree(ROOT / "configs", folder / "configs")
    settings = folder / "configs" / PROBLEM / "harness.yml"
    settings.write_text(settings.read_text().replace("baseline:", "# baseline:"))
    path = folder / "submissions" / PROBLEM / f"{VARIANT}.py"
    path.parent.mkdir(parents=True)
    path.write_text(NARROWING + Project.open(ROOT, PROBLEM).registry.find(VARIANT).source)
    project = Project.open(folder, PROBLEM)
    variant, (shape,) = project.registry.find(VARIANT), select_shapes(project.problem, SHAPE)
    path.write_text(variant.render(shape, variant.space(shape).sample(random.Random(seed)) or {}).source)
    return project


def measured_afresh(project: Project, configs: list[Config], name: str = VARIANT) -> dict[str, float]:
    variant, (shape,) = project.registry.find(name), select_shapes(project.problem, SHAPE)
    distinct = [Result(variant, config) for config in {canonical_json(one): one for one in configs}.values()]
    samples: dict[str, list[float]] = {}
    with open_target(project, TargetOptions("cuda")) as target:
        jobs = [
            confirmation(project.index, target.device.name, shape, one, round)
            for round in range(FEWEST_PAIRS)
            for one in distinct
        ]
        for measurement in target.evaluate(jobs):
            samples.setdefault(canonical_json(measurement.job.candidate.config), []).extend(
                measurement.samples_us
            )
    return {config: statistics.fmean(values) for config, values in samples.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="copy the sweep's results here")
    args = parser.parse_args()
    with scratch_workspace() as scratch:
        swept = workspace_with_one_variant(scratch / "sweep", 0)

        def tune(project: Project, *words: object) -> Any:
            document = harness(
                project.workspace.root, "tune", "--shape", SHAPE, *words, cache=swept.workspace.cache()
            )
            return {"device": document["device"], **document["shapes"][SHAPE]}

        def search(seed: int) -> Config:
            project = workspace_with_one_variant(scratch / f"seed{seed}", seed)
            config: Config = tune(project, "--trials", args.trials, "--seed", seed, "--jobs", 3)["best"][
                "config"
            ]
            return config

        sweep = tune(swept, "--trials", 10_000)
        verified, seconds = sweep["statuses"]["ok"], sweep["screening_s"]
        print(
            f"{sweep['device']}: {verified} of {sweep['trials']} configurations verified in {seconds:.1f} s"
        )
        print(f"{60 * verified / seconds:.0f} a minute", flush=True)
        if args.keep:
            shutil.copytree(swept.workspace.results, args.keep, dirs_exist_ok=True)
        with ThreadPoolExecutor(args.seeds) as threads:  # they take turns on the device
            picks = list(threads.map(search, range(1, args.seeds + 1)))
        print(f"the sweep's best: {sweep['best']['config']}", *picks, sep="\n", flush=True)
        latencies = measured_afresh(swept, [sweep["best"]["config"], *picks])
    best_us = latencies[canonical_json(sweep["best"]["config"])]
    losses = [latencies[canonical_json(pick)] / best_us - 1 for pick in picks]
    print(
        f"against {best_us:.2f} µs, the picks after {args.trials} trials:",
        *(f"{loss:+.1%}" for loss in losses),
    )
    print(f"mean {statistics.fmean(losses):+.1%}")


if __name__ == "__main__":
    main()
