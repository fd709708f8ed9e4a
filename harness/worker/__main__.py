"""`python -m harness.worker JOB OUT` runs one job in this very process, so that a profiler can wrap it.

The folder OUT gets measurement.json, and under candidate/ the file that ran and what it built.
"""

import argparse
import json
import os
import pickle
import sys
from pathlib import Path
from typing import cast

from harness.errors import UserError
from harness.files import write_atomically
from harness.machine import local_devices, require_workers, worker_environment
from harness.problems.folder import load_problem, select_cases
from harness.problems.yaml_file import read_yaml
from harness.records import Job, Limits, fresh_seed
from harness.variants.settings import read_config
from harness.variants.variant import load_variant
from harness.worker.process.device_lock import DeviceLock
from harness.worker.process.messages import Setup

_KEYS = ("problem", "file", "shape", "config", "mode", "target", "seed", "samples")
_MODES, _TARGETS = ("check", "screen", "confirm", "profile"), ("auto", "cpu", "cuda", "rocm")


def read_job(path: Path, cache: Path) -> tuple[Setup, Job]:
    """The file is JSON or YAML, and its paths start from its own folder. `harness profile` gives a pickle."""
    if path.suffix == ".pickle":
        return cast(tuple[Setup, Job], pickle.loads(path.read_bytes()))
    file = read_yaml(path)
    file.refuse_unknown(_KEYS)
    problem = load_problem(path.parent / file["problem"].get(str))
    source = path.parent / file["file"].get(str)
    variant = load_variant(source.stem, source, problem)
    shape, *others = select_cases(problem, file["shape"].get(str))
    if others:
        raise file["shape"].error("`shape` must name one case, such as S1 or T1")
    config = read_config(variant, file["config"].get(dict, {}))
    mode, target = file["mode"].choice(*_MODES), file["target"].choice(*_TARGETS)
    samples = file["samples"].at_least(1, default=problem.timing.samples)
    try:
        device = local_devices(target, cache)[0]
    except UserError as error:
        raise file["target"].error(error.cause.replace("pass --target cpu", "write `target: cpu`")) from None
    if reason := variant.skip_reason(device):
        raise UserError(reason, source)
    seed = file["seed"].get(int, fresh_seed())
    job = Job(variant.render(shape, config), shape, mode, seed, samples=samples)
    return Setup(problem, device, cache, Limits()), job


def run(job_file: Path, out: Path) -> int:
    if out.exists() and any(out.iterdir()):
        raise UserError("is not empty; name a new folder", out)
    require_workers()
    cache = Path(os.environ.get("HARNESS_CACHE") or out / "cache").resolve()
    setup, job = read_job(job_file, cache)
    device = setup.device
    out.mkdir(parents=True, exist_ok=True)
    os.environ.update(worker_environment(hide_gpus=device.kind == "cpu"))
    from harness.worker.job import JobRunner  # it imports torch, which reads that environment

    measured = JobRunner(setup, job, out, lambda _: None).run()
    if device.kind != "cpu":
        DeviceLock(device).hold("background")  # until the process ends, which stalls the device
    names = ("status", "message", "latency_us", "samples_us", "protocol", "build_s", "extra")
    document = {"device": device.name, "shape": job.shape.name, "config": job.candidate.config}
    document |= {name: getattr(measured, name) for name in names}
    write_atomically(out / "measurement.json", json.dumps(document, indent=1).encode())
    print(f"{measured.status}: {measured.message or out / 'measurement.json'}", file=sys.stderr)
    return 0 if measured.status == "ok" else 1


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m harness.worker", description=__doc__)
    parser.add_argument("job", type=Path, metavar="JOB")
    parser.add_argument("out", type=Path, metavar="OUT")
    args = parser.parse_args()
    try:
        return run(args.job.resolve(), args.out.resolve())
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
