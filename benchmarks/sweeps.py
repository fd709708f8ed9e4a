"""The sweep on real files and an H100, through the commands. It exits with 1 if a step fails.

sum      tunes the sum of AjAnubolu/gpumode for 35 s, and checks its best on 500 seeds. A copy is mended
         first, since the file names another GPU and returns a vector where the board wants a scalar.
qr       prints the margins of binga/gpumode-qrv2's entry, by family of inputs.
shipped  checks the stored best of each ranked shape of the shipped problems.

`sum` runs first and alone, since it times. The others share the card. Set HARNESS_CACHE to reuse builds.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from common import ROOT

from harness.project import Project
from harness.records import EDGE
from harness.results.ranking import best
from harness.results.score import ranked_shapes

MENDS = {"-arch=sm_100": "-arch=sm_90", "gpu B200": "gpu H100", "    return out\n": "    return out[0]\n"}


def command(workspace: Path, seconds: float, *words: object) -> Any:
    """Its JSON, whatever its exit status. Its progress is printed only if it gives none."""
    line = [sys.executable, "-m", "harness", *map(str, words), "--workspace", str(workspace), "--json"]
    environment = {"HARNESS_CACHE": str(workspace / "cache"), **os.environ}
    try:
        done = subprocess.run(
            [*line, "--target", args.target], cwd=ROOT, env=environment, capture_output=True, timeout=seconds
        )
    except subprocess.TimeoutExpired as late:
        raise RuntimeError(
            f"{words} took over {seconds} s:\n{(late.stderr or b'').decode()[-4000:]}"
        ) from None
    document = json.loads(done.stdout or "{}")
    if not document or document.get("error"):
        raise RuntimeError(f"{words} gave {document}:\n{done.stderr.decode()[-4000:]}")
    return document | {"progress": done.stderr.decode()}


def settings(config: Any) -> list[str]:
    return [word for name, value in config.items() for word in ("--set", f"{name}={value}")]


def families(title: str, case: Any) -> str:
    lines = [f"{title} {case['case']} {case['config'] or ''}: {case['status']} {case['message'][:1500]}"]
    for family in case["accuracy"]["families"]:
        changed = {name: value for name, value in family["args"].items() if case["args"].get(name) != value}
        name = " ".join(f"{name}={value}" for name, value in changed.items() if name != "@draw") or "own"
        outcome = f"WRONG {family['message'][:110]!r}" if family["message"] else family["tolerance_used"]
        lines.append(f"  {name:28}{family['seeds']:5} seeds  {outcome}")
    return "\n".join(lines)


def tune_the_sum(workspace: Path) -> bool:
    text, file = args.sum.read_text(), workspace / "real_sum.py"
    for old, new in MENDS.items():
        text = text.replace(old, new)
    file.write_text(text)
    where = "--problem", args.problems / "pmpp_v2/vectorsum_py", "--shape", args.sum_shape
    started = time.monotonic()
    result = command(workspace, 130, "tune", "--variant", file, "--discover", "--time", "35s", *where)
    tuned = result["shapes"][args.sum_shape]
    print(f"sum: {tuned['statuses']} in {time.monotonic() - started:.0f} s; gain {tuned['gain']}")
    for line in [line for line in result["progress"].splitlines() if " wrong " in line or "Learnt" in line][
        -12:
    ]:
        print(f"  {line[:190]}")
    for finalist in tuned["confirmed"]:
        print(f"  confirmed: {finalist['variant']} {finalist['config']} {finalist['latency_us']:.2f} µs")
    if not (winner := tuned["best"]) or winner["evidence"] != "confirmed":
        raise RuntimeError(f"no confirmed answer:\n{result['progress'][-3000:]}")
    print(f"sum: best {winner['config']}, using {tuned['accuracy']['tolerance_used']}", flush=True)
    checked = command(
        workspace, 40, "check", winner["variant"], *settings(winner["config"]), "--seeds", 500, *where
    )
    [case] = checked["cases"]
    print(families("sum", case), flush=True)
    return bool(case["status"] == "ok" and case["accuracy"]["families"][0]["seeds"] == 500)


def margins_of_qr(workspace: Path) -> bool:
    """The entry may well fail a family. The step fails only if there is no table."""
    problem, is_complete = args.problems / "linalg/qr_v2", True
    for seconds, shape in zip((130, *[75] * 11), args.qr_shapes.split(","), strict=False):
        result = command(
            workspace, seconds, "check", args.qr, "--problem", problem, "--shape", shape, "--seeds", 1
        )
        print("\n".join(families("qr", case) for case in result["cases"]), flush=True)
        is_complete &= all(len(case["accuracy"]["families"]) > 5 for case in result["cases"])
    return is_complete


def shipped_bests(workspace: Path) -> bool:
    """Beyond half of the tolerance, a best would be compared with its file as written, so that fails here."""
    jobs = []
    for part in ("configs", "submissions", "results"):
        shutil.copytree(ROOT / part, workspace / part)
    for problem in sorted(path.parent.name for path in ROOT.glob("configs/*/task.yml")):
        project = Project.open(ROOT, problem)
        device = next(row.device for row in reversed(project.index.rows) if "H100" in row.device)
        for shape in ranked_shapes(project.problem):
            found = best(project.index, device, shape)
            assert found, f"{problem} has no best on {shape}"
            words = [found.variant.label, "--shape", shape.name, *settings(found.config)]
            jobs.append(
                (problem, [project.problem.baseline, "--shape", "T1"] if args.target == "cpu" else words)
            )

    def is_sound(problem: str, words: list[Any]) -> bool:
        [case] = command(workspace, 110, "check", *words, "--problem", problem)["cases"]
        accuracy = case["accuracy"]
        weakness = f"; the checker accepts {accuracy['checker_accepts']}" * bool(accuracy["checker_accepts"])
        failed = [family["args"] for family in accuracy["families"] if family["message"]]
        seeds = [family["seeds"] for family in accuracy["families"]]
        print(
            f"{problem} {case['case']} {words[0]}: {case['status']}, using {accuracy['tolerance_used']} "
            f"over {seeds} seeds{weakness}{f'; wrong on {failed}' * bool(failed)} {case['message'][:600]}",
            flush=True,
        )
        return bool(case["status"] == "ok" and (accuracy["tolerance_used"] or 0) <= EDGE)

    with ThreadPoolExecutor(1 if args.target == "cpu" else 7) as threads:
        return all([*threads.map(lambda job: attempt(is_sound, *job), jobs)])


def attempt(step: Any, *arguments: Any) -> bool:
    try:
        return bool(step(*arguments))
    except Exception:
        print(traceback.format_exc(), flush=True)
        return False


def run(name: str) -> bool:
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        holds = attempt(STEPS[name], Path(folder))
    print(f"== {name} {'holds' if holds else 'FAILS'} after {time.monotonic() - started:.0f} s", flush=True)
    return holds


STEPS = {"sum": tune_the_sum, "qr": margins_of_qr, "shipped": shipped_bests}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    path = lambda text: Path(text).resolve()  # noqa: E731
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--problems", type=path, help="the folder `problems` of gpu-mode/reference-kernels")
    parser.add_argument("--sum", type=path, help="pmpp_v2/vectorsum_py/submission.py of AjAnubolu/gpumode")
    parser.add_argument("--qr", type=path, help="submission.py of binga/gpumode-qrv2")
    parser.add_argument("--sum-shape", default="S6")
    parser.add_argument("--qr-shapes", default="S3,S6")
    parser.add_argument("--target", default="cuda", help="`cpu` rehearses, with files that can run there")
    args = parser.parse_args()
    first = [run(name) for name in args.steps if name == "sum"]
    with ThreadPoolExecutor() as others:
        sys.exit(not all([*first, *others.map(run, [name for name in args.steps if name != "sum"])]))
