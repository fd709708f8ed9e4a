"""Do `list`, `history` and `compare` stay quick on a long history?

Makes 1,000 variants and 100,000 rows from 1,000 runs, and half as many. Each command must answer within
3 s and 1 GB, and take at most twice as long on the whole as on the half. The bar is for the median
of the runs that follow a first one, which fills the workspace's cache. It needs no GPU.
"""

import argparse
import math
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

from common import PROBLEM, ROOT

from harness.project import Project
from harness.records import Config, Shape, canonical_json
from harness.results.rows import Row
from harness.results.store import Store
from harness.variants.variant import Variant

LIMIT_S, LIMIT_MB = 3.0, 1_000
ROWS_PER_RUN, ROUNDS = 100, 2
IDEAS = ("split K", "double-buffer the loads", "swizzle shared memory", "fuse the quantiser", "wider tiles")
KNOBS = """\
# Constraint: k % (32 * WARPS) == 0 and TILE_M * TILE_N <= 16384

import torch
from torch.utils.cpp_extension import load_inline

TILE_M = 32  # tune: 16, 32, 64, 128
TILE_N = 64  # tune: 32, 64, 128, 256
WARPS = 4  # tune: 1, 2, 4, 8
STAGES = 2  # tune: 1..4
"""
HELPER = """

def pick_{index}(m, n, k):
    tiles = (m + TILE_M - 1) // TILE_M * ((n + TILE_N - 1) // TILE_N)
    if tiles < {bound}:  # too few to fill the device
        return {{"split": min(k // 512, 8), "warps": WARPS}}
    return {{"split": 1, "warps": WARPS, "stages": STAGES}}
"""
DEVICE_FUNCTION = """
// Step {index} of the main loop.
template <int kTile>
__device__ float step_{index}(const float* a, const float* b, int k) {{
  float sum = 0.f;
#pragma unroll
  for (int i = threadIdx.x; i < k; i += {bound}) {{
    sum += a[i * kTile] * b[i];  // one product a lane
  }}
  return __shfl_xor_sync(0xffffffff, sum, 16);
}}
"""
LAUNCH = """

MODULE = load_inline("gemm", "", cuda_sources=SOURCE, extra_cuda_cflags=[f"-DSTAGES={STAGES}"])


def custom_kernel(data):
    return MODULE.run(*data, **pick_0(*data[0].shape, data[1].shape[0]))
"""


def variant_text(header: str, bounds: list[int]) -> str:
    """About 400 lines: a CUDA source in a string, and the Python that picks its launch."""
    kernel = "".join(DEVICE_FUNCTION.format(index=i, bound=bound) for i, bound in enumerate(bounds[:24]))
    helpers = "".join(HELPER.format(index=i, bound=bound) for i, bound in enumerate(bounds[24:]))
    return f'{header}{KNOBS}\nSOURCE = r"""\n#include <cuda_runtime.h>\n{kernel}"""\n{helpers}{LAUNCH}'


def write_variants(folder: Path, count: int, rng: random.Random) -> dict[str, float]:
    """Each is a recent one with edits to its CUDA and its Python. Returns how slow each is."""
    folder.mkdir(parents=True)
    bounds: dict[str, list[int]] = {}
    slowness: dict[str, float] = {}
    for number in range(1, count + 1):
        idea, recent = rng.choice(IDEAS), rng.choices(list(bounds)[-12:] or [""], k=2)
        base = min(recent, key=lambda name: slowness.get(name, 0))
        name = f"v{number:04}_{idea.split()[0].replace('-', '_')}"
        bounds[name] = list(bounds.get(base, range(32, 72)))
        for place in (rng.randrange(24), rng.randrange(24), rng.randrange(24, 40)):
            bounds[name][place] = rng.randrange(1, 10_000)
        slowness[name] = slowness.get(base, 2.0) * rng.lognormvariate(0.005, 0.03)
        header = f"# Technique: {idea}\n# Hypothesis: attempt {number} hides more latency\n# Base: {base}\n"
        (folder / f"{name}.py").write_text(variant_text(header, bounds[name]))
    return slowness


def run_rows(project: Project, variant: Variant, slowness: float, rng: random.Random) -> list[Row]:
    """One run: it screens every shape, and confirms the fastest trial of each."""
    results_index, shapes, drift = project.index, project.problem.shapes, rng.gauss(1, 0.01)
    source = results_index.store.keep_source(variant.source)

    def trial(shape: Shape, config: Config, stage: str) -> Row:
        tile_m, warps = float(config["TILE_M"]), float(config["WARPS"])
        cost = 1 + 0.1 * math.log2(tile_m / min(shape.args["m"], 64)) ** 2 + 0.2 / warps
        mean = slowness * drift * cost * (3 + shape.args["k"] / 1500)
        samples = [rng.gauss(mean, mean / 50) for _ in range(100 if stage == "confirm" else 20)]
        row = results_index.new_row(shape)._replace(
            variant=variant.name,
            config=canonical_json(config),
            candidate=f"{rng.getrandbits(64):016x}",
            code=variant.code(shape, config),
            target="cuda",
            device="Simulated GPU",
            extra=canonical_json({"source": source, "edits": variant.edits(shape, config)}),
        )
        if stage == "confirm":
            row = row._replace(stage="confirm", protocol="ranked/random")
        elif rng.random() < 0.03:
            return row._replace(stage="screen", status="compile_error", message="too much shared memory")
        else:
            row = row._replace(stage="screen", protocol="screen/fill")
        return row._replace(status="ok", latency_us=statistics.fmean(samples), samples_us=samples)

    rows = []
    for index, shape in enumerate(shapes):
        space, trials = variant.space(shape), len(range(index, ROWS_PER_RUN, len(shapes))) - ROUNDS
        screened = [trial(shape, space.sample(rng) or {}, "screen") for _ in range(trials)]
        winner = min(screened, key=lambda row: row.latency_us or math.inf)
        rows += [*screened, *(trial(shape, winner.knobs, "confirm") for _ in range(ROUNDS))]
    return rows


def make_workspace(root: Path, count: int) -> None:
    """One run for each variant. Afterwards, one file in 20 is edited and one in 50 deleted."""
    rng = random.Random(0)
    shutil.copytree(ROOT / "configs", root / "configs")
    slowness = write_variants(root / "submissions" / PROBLEM, count, rng)
    project, start = Project.open(root, PROBLEM), datetime(2026, 3, 1, tzinfo=UTC)
    for number, variant in enumerate(project.registry.variants(), 1):
        store, rows = (
            Store(project.workspace.results),
            run_rows(project, variant, slowness[variant.name], rng),
        )
        store.append(
            row._replace(run=store.run, time=start + timedelta(hours=number, seconds=second))
            for second, row in enumerate(rows)
        )
        if number % 50 == 25:
            variant.path.unlink()
        elif number % 20 == 10:
            variant.path.write_text(variant.source.replace("0xffffffff", "0xffff"))


def measure(root: Path, words: list[str]) -> tuple[float, float, float]:
    """Seconds, peak megabytes and seconds of CPU time."""
    command = [sys.executable, "-m", "harness", *words, "--workspace", str(root)]
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"harness {' '.join(words)} failed")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return time.perf_counter() - start, megabytes, usage.ru_utime + usage.ru_stime


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variants", type=int, default=1_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="make the workspaces here, or reuse them")
    args = parser.parse_args()
    os.environ.pop("HARNESS_CACHE", None)
    medians: dict[str, list[float]] = {}
    passed = True
    with tempfile.TemporaryDirectory() as scratch:
        for count in (args.variants // 2, args.variants):
            root = (args.keep or Path(scratch)).resolve() / str(count)
            if not root.exists():
                with ProcessPoolExecutor(1) as other:  # or a command would inherit this process's peak memory
                    other.submit(make_workspace, root, count).result()
            print(f"{count:,} variants, {count * ROWS_PER_RUN:,} rows, {count:,} runs", flush=True)
            for line in ("list", "history", "history --json", "history v0002", "compare v0001 v0002"):
                shutil.rmtree(root / ".harness", ignore_errors=True)
                first, *later = (measure(root, line.split()) for _ in range(1 + args.repeats))
                seconds, megabytes = (
                    statistics.median(one[0] for one in later),
                    max(first, *later, key=lambda one: one[1])[1],
                )
                cpu = f"CPU {statistics.median(one[2] for one in later):.2f} s ({first[2]:.2f} s)"
                print(
                    f"  {line:20} {seconds:5.2f} s ({first[0]:.2f} s with no cache) {megabytes:5.0f} MB",
                    cpu,
                    flush=True,
                )
                medians.setdefault(line, []).append(seconds)
                passed &= seconds <= LIMIT_S and megabytes <= LIMIT_MB
    growth = {line: whole / half for line, (half, whole) in medians.items()}
    print("twice the size takes:", ", ".join(f"{line} {ratio:.2f}×" for line, ratio in growth.items()))
    return 0 if passed and max(growth.values()) <= 2 else 1


if __name__ == "__main__":
    sys.exit(main())
