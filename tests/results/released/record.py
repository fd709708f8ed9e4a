"""Writes a small workspace with a release's own code, and beside it the bests that the release reports.

mkdir ../release && git archive COMMIT | tar x -C ../release
PYTHONPATH=$(realpath ../release{,/tests,/tests/support} | paste -sd:) python THIS_FILE COMMIT
"""

import json
import os
import random
import shutil
import sys
import tempfile
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import saved_logs
from fake_kernelbot import CLI_ID, FakeKernelBot, Reply
from fake_target import FakeTarget, with_knobs
from toy import Toy, python_kernel

UNMARKED = python_kernel(
    "return torch.cat([2 * a + b for a, b in zip(x.split(BLOCK_SIZE), y.split(BLOCK_SIZE))])",
    "BLOCK_SIZE = 128",
)


def run(toy: Toy, *words: str, statuses=(0,)):
    result = toy.run(*words)
    assert result.status in statuses, (words, result)
    return result


def scripted_tune(toy: Toy, latency, *words: str) -> None:
    """The release's own search and race, on a device whose latencies are chosen, with 0.3% of noise."""
    noise = random.Random(0)

    def outcome(job):
        found = latency(job.candidate.variant, job.candidate.config, job.shape.name)
        return found if isinstance(found, str) else found * noise.gauss(1, 0.003)

    # The name by which commands open a target has moved between releases.
    openers = [module for name, module in sys.modules.items() if name.startswith("harness.")]
    for module in (module for module in openers if hasattr(module, "open_target")):
        mock.patch.object(module, "open_target", lambda *_: nullcontext(FakeTarget(outcome))).start()
    run(toy, "tune", "--target", "cpu", "--shape", "all", "--seed", "0", *words, statuses=(0, 1))
    mock.patch.stopall()


def measure_for_real(toy: Toy) -> None:
    toy.add("v001_plain", python_kernel(top="# Hypothesis: one expression is enough"))
    toy.add("v002_sleepy", python_kernel("time.sleep(MS / 1000)\nreturn 2 * x + y", "MS = 1  # tune: 1, 2"))
    toy.add("v003_wrong", python_kernel("return x + y"))
    run(toy, "tune", "--target", "cpu", "--jobs", "1", "--shape", "S1", "--trials", "4", statuses=(0, 1))


def race(toy: Toy) -> None:
    tiled = with_knobs("# Base: v001_plain\nNAME = 'tiled'", A="1..4")
    toy.add("v004_tiled", tiled)
    first = {1: 30.0, 2: 20.0, 3: 24.0, 4: "compile_error"}
    scripted_tune(toy, lambda name, knobs, shape: first[knobs["A"]], "--variant", "v004_tiled")

    # A quicker day: the newcomer has the lowest figure yet on both shapes, but beats the best on S2 alone.
    toy.add("v005_fused", with_knobs("# Base: v004_tiled\nNAME = 'fused'", A="1..2"))

    def second(name, knobs, shape):
        return 16.0 if name == "v004_tiled" else {"S1": 16.02, "S2": 12.0}[shape] * knobs["A"]

    scripted_tune(toy, second, "--variant", "v005_fused")

    # An edit that makes it slower, so that its earlier version is what there is to keep.
    toy.add("v004_tiled", tiled.replace("2 * x + y", "x + x + y"))

    def third(name, knobs, shape):
        return 12.0 if name == "v005_fused" and shape == "S2" else 20.0 + 5 * knobs["A"]

    scripted_tune(toy, third, "--variant", "v004_tiled")


def retire_and_discover(toy: Toy) -> None:
    toy.add("v006_retired", with_knobs("NAME = 'retired'", A="1..2"))
    scripted_tune(toy, lambda name, *_: 2.0 if name == "v006_retired" else 16.0, "--variant", "v006_retired")
    run(toy, "retire", "v006_retired")
    toy.add("v007_blocks", UNMARKED)

    def latency(name, knobs, shape):
        is_lucky = shape == "S2" and knobs.get("BLOCK_SIZE") == 256
        return 8.0 if is_lucky else 40.0 if "blocks" in name else 14.0

    scripted_tune(toy, latency, "--variant", "v007_blocks", "--discover")


def judge(toy: Toy, server: FakeKernelBot) -> None:
    (toy.root / "popcorn.txt").write_text(saved_logs.ranked_report())
    os.chdir(toy.root)
    run(toy, "import", "popcorn.txt", "--variant", "v002_sleepy", "--gpu", "MI355X")
    server.measure = lambda source, case: {1024: 9.0, 4096: 60.0}[case["n"]]
    run(toy, "submit", "v001_plain", "--gpu", "MI355X", "--mode", "benchmark", "--yes")
    server.fail("POST", Reply(429, {"detail": "Rate limit exceeded: 6/6. Try again in 3000s."}))
    waiting = ("submit", "v005_fused", "--gpu", "MI355X", "--mode", "benchmark", "--yes", "--wait", "1s")
    run(toy, *waiting, statuses=(1, 2, 3, 4))


def main(release: str, scratch: Path) -> None:
    toy, server = Toy(scratch), FakeKernelBot()
    (scratch / ".popcorn.yaml").write_text(f"cli_id: {CLI_ID}\n")
    os.environ.update(HOME=str(scratch), POPCORN_API_URL=server.url, HARNESS_STANDBY_S="0")
    os.environ["no_proxy"] = "127.0.0.1"
    measure_for_real(toy)
    race(toy)
    if find_spec("harness.cli.commands.retire"):
        retire_and_discover(toy)
    judge(toy, server)
    server.close()
    assert len(list((toy.root / ".harness" / "queue").glob("*.json"))) == 1

    bests = {
        device: run(toy, "history", "--device", device, "--json").json["holders"]
        for device in sorted(set(toy.rows().device))
    }
    folder = Path(__file__).parent / release
    shutil.copytree(toy.root, folder, ignore=shutil.ignore_patterns("*.lock", "__pycache__", ".gitignore"))
    folder.with_suffix(".json").write_text(json.dumps(bests, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
