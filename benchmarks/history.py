"""Do `list`, `history`, `compare` and `report` stay quick on a long history?

Each variant has one run of 100 rows. A command's time is the median of the runs that follow a first one,
which fills the workspace's cache. No run may take over 1 GB, the first included. It needs no GPU.

With 1,000 variants, each command must answer within 3 s, and take at most twice as long as with 500. With
`--large`, 10,000 variants, `history` must answer within 10 s. Then come `history` after one more search, for
which there is no bar, and `report`, whose page must be under 20 MB. That takes about ten minutes.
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
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from common import PROBLEM, ROOT

from harness.project import Project
from harness.records import Config, Shape, canonical_json
from harness.results.rows import Row
from harness.results.store import Store
from harness.variants.variant import Variant

LIMIT_S, LARGE_LIMIT_S, LIMIT_MB, LIMIT_PAGE_MB = 3.0, 10.0, 1_000, 20
COMMANDS = ("list", "history", "history --json", "history v0002", "compare v0001 v0002")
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


def search_once_more(root: Path) -> str:
    project = Project.open(root, PROBLEM)
    variant = project.variant(project.registry.names[-1])
    project.index.store.append(run_rows(project, variant, 2.0, random.Random(1)))
    return project.index.store.run


def in_another_process(function: Callable[..., Any], *arguments: object) -> Any:
    """Or a command would inherit this process's peak memory."""
    with ProcessPoolExecutor(1) as other:
        return other.submit(function, *arguments).result()


def workspace(folder: Path, count: int) -> Path:
    if not (root := folder / str(count)).exists():
        in_another_process(make_workspace, root, count)
    print(f"{count:,} variants, {count * ROWS_PER_RUN:,} rows", flush=True)
    return root


def measure(root: Path, label: str, *words: str) -> tuple[float, float]:
    """Seconds and peak megabytes."""
    command = [sys.executable, "-m", "harness", *words, "--workspace", str(root)]
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"harness {' '.join(words)} failed")
    seconds, cpu_s = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(f"  {label:36} {seconds:6.2f} s (CPU {cpu_s:.2f} s) {megabytes:5.0f} MB", flush=True)
    return seconds, megabytes


def usual(root: Path, line: str, repeats: int) -> tuple[float, float]:
    """The median seconds with a full cache, and the most megabytes of any run."""
    shutil.rmtree(root / ".harness", ignore_errors=True)
    _, first_mb = measure(root, f"{line}, with no cache", *line.split())
    seconds, megabytes = zip(*(measure(root, line, *line.split()) for _ in range(repeats)), strict=True)
    return statistics.median(seconds), max(first_mb, *megabytes)


def grows_gently(folder: Path, repeats: int) -> bool:
    roots = (workspace(folder, count) for count in (500, 1_000))
    half, whole = ({line: usual(root, line, repeats) for line in COMMANDS} for root in roots)
    growth = {line: whole[line][0] / half[line][0] for line in COMMANDS}
    print("twice the size takes:", ", ".join(f"{line} {ratio:.2f}×" for line, ratio in growth.items()))
    are_quick = all(seconds <= LIMIT_S and megabytes <= LIMIT_MB for seconds, megabytes in whole.values())
    return are_quick and max(growth.values()) <= 2


def copes_when_large(folder: Path, repeats: int) -> bool:
    root, page = workspace(folder, 10_000), folder / "report.html"
    seconds, megabytes = usual(root, "history", repeats)
    run = in_another_process(search_once_more, root)
    measure(root, "history, after a search", "history")
    for path in root.glob(f"results/trials/{run}-*"):
        path.unlink()
    measure(root, "report", "report", "--output", str(page))
    page_mb = page.stat().st_size / 1e6
    print(f"history takes {seconds:.1f} s and at most {megabytes:.0f} MB; the report is {page_mb:.1f} MB")
    return seconds <= LARGE_LIMIT_S and megabytes <= LIMIT_MB and page_mb <= LIMIT_PAGE_MB


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="make the workspaces here, or reuse them")
    args = parser.parse_args()
    os.environ.pop("HARNESS_CACHE", None)
    with tempfile.TemporaryDirectory() as scratch:
        passes = copes_when_large if args.large else grows_gently
        return 0 if passes((args.keep or Path(scratch)).resolve(), args.repeats) else 1


if __name__ == "__main__":
    sys.exit(main())
