"""Problems without a leaderboard on a GPU: SOL-ExecBench's examples, and a race with `triton.autotune`.

    python benchmarks/own_kernels.py sol write-back autotune --sol SOL-ExecBench

`sol` checks the PyTorch and Triton example solutions, and `write-back` tunes one. `kernelbench` checks
two models. `autotune` has both tuners search the same values from cold caches, and then times their picks
and `torch.compile` in one process. `--device cpu` rehearses both on tiny shapes with Triton's interpreter,
which needs numpy<2.4.
"""

import argparse
import contextlib
import functools
import importlib
import itertools
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from common import ROOT, finalists

Config = dict[str, int]
PROBLEMS = {
    "rmsnorm": """
def inputs(rows, cols):
    return torch.randn(rows, cols, dtype=torch.bfloat16), torch.randn(cols, dtype=torch.bfloat16)

def rmsnorm(x, weight):
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6) * weight.float()).to(x.dtype)
""",
    "matmul": """
def inputs(m, n, k):
    return torch.randn(m, k, dtype=torch.float16), torch.randn(k, n, dtype=torch.float16)

def matmul(a, b):
    return a @ b
""",
}
KERNELS = {
    "rmsnorm": """
@triton.jit
def kernel(x, weight, out, rows, cols, BLOCK: tl.constexpr):
    start = tl.program_id(0) * cols
    squares = tl.zeros((BLOCK,), tl.float32)
    for first in range(0, cols, BLOCK):
        at = first + tl.arange(0, BLOCK)
        values = tl.load(x + start + at, mask=at < cols, other=0.0).to(tl.float32)
        squares += values * values
    scale = tl.rsqrt(tl.sum(squares) / cols + 1e-6)
    for first in range(0, cols, BLOCK):
        at = first + tl.arange(0, BLOCK)
        values = tl.load(x + start + at, mask=at < cols).to(tl.float32)
        weights = tl.load(weight + at, mask=at < cols).to(tl.float32)
        tl.store(out + start + at, values * scale * weights, mask=at < cols)

def prepare(x, weight):
    return (x.shape[0],), (x, weight, torch.empty_like(x), *x.shape)
""",
    "matmul": """
@triton.jit
def kernel(a, b, out, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, GROUP: tl.constexpr):
    in_group = GROUP * tl.cdiv(n, BN)
    first = tl.program_id(0) // in_group * GROUP
    height, place = min(tl.cdiv(m, BM) - first, GROUP), tl.program_id(0) % in_group
    rows = (first + place % height) * BM + tl.arange(0, BM)
    cols = place // height * BN + tl.arange(0, BN)
    steps = tl.arange(0, BK)
    left = a + (rows % m)[:, None] * k + steps[None, :]
    right = b + steps[:, None] * n + (cols % n)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for done in range(0, k, BK):
        tile = tl.load(left, mask=steps[None, :] < k - done, other=0.0)
        total = tl.dot(tile, tl.load(right, mask=steps[:, None] < k - done, other=0.0), total)
        left += BK
        right += BK * n
    inside = (rows[:, None] < m) & (cols[None, :] < n)
    tl.store(out + rows[:, None] * n + cols[None, :], total.to(tl.float16), mask=inside)

def prepare(a, b):
    (m, k), n = a.shape, b.shape[1]
    def grid(meta):
        return (triton.cdiv(m, meta["BM"]) * triton.cdiv(n, meta["BN"]),)
    return grid, (a, b, a.new_empty(m, n), m, n, k)
""",
}
VARIANT = """\
# Requires: cpu, gpu, triton
import torch
import triton
import triton.language as tl
{kernel}
def launch(function, *data, **config):
    grid, arguments = prepare(*data)
    function[grid](*arguments, **config)
    return arguments[2]

def {name}(*data):
    return launch(
        kernel,
        *data,
{knobs}
    )
"""
# The first of each is as written.
VALUES = {
    "rmsnorm": {"BLOCK": (1024, 512, 2048, 4096, 8192), "num_warps": (4, 2, 8, 16)},
    "matmul": {
        "BM": (64, 128),
        "BN": (64, 128, 256),
        "BK": (32, 64),
        "GROUP": (8, 1),
        "num_warps": (4, 8),
        "num_stages": (3, 2, 4, 5),
    },
}
# Every size is a multiple of 16, so that Triton compiles a configuration once for all the shapes.
SIZES: dict[str, list[Any]] = {
    "rmsnorm": [(4096, 1024), (4096, 4096), (16384, 768), (1024, 8192), (64, 16384)],
    "matmul": [
        (4096, 4096, 4096),
        (2048, 2048, 2048),
        (1024, 4096, 1024),
        (512, 2048, 8192),
        (128, 4096, 4096),
    ],
}
AXES = {"rmsnorm": ("rows", "cols"), "matmul": ("m", "n", "k")}
TINY: dict[str, list[Any]] = {"rmsnorm": [(2, 64), (3, 32)], "matmul": [(16, 32, 48), (80, 16, 16)]}
READ_BACK = """
import sys
from sol_execbench.core.data import Solution
print("its own loader reads", Solution.model_validate_json(open(sys.argv[1]).read()).name)
"""


@contextlib.contextmanager
def step(title: str) -> Iterator[None]:
    started = time.monotonic()
    try:
        yield
    except Exception:
        print(f"{title} FAILED\n{traceback.format_exc()}")
    print(f"[{title}: {time.monotonic() - started:.1f} s]")


def harness(folder: Path, *words: object, seconds: float) -> Any:
    """In a folder that is no workspace, with a Triton cache of its own."""
    folder.mkdir(exist_ok=True)
    command = ["timeout", "-sINT", "-k10", str(seconds), sys.executable, "-m", "harness", *map(str, words)]
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": path, "TRITON_CACHE_DIR": str(folder / "triton")}
    done = subprocess.run([*command, "--json"], cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        print(f"{words[0]} ended with {done.returncode}:\n{done.stderr[-2000:]}\n{done.stdout[-1500:]}")
    return json.loads(done.stdout)


def on_its_problem(scratch: Path, solution: Path, *words: object) -> Any:
    return harness(scratch / solution.parent.name, *words, "--problem", solution.parent, seconds=70)


def sol(args: argparse.Namespace, scratch: Path) -> None:
    on_gpu, examples = args.device == "cuda", args.sol.absolute() / "examples"
    patterns = ("pytorch/*", "triton/*") if on_gpu else ("pytorch/linear_backward",)
    solutions = [path for pattern in patterns for path in sorted(examples.glob(f"{pattern}/solution*.json"))]

    def check(solution: Path) -> None:
        with step(f"check {solution.parent.name}"):
            result = on_its_problem(scratch, solution, "check", solution, "--jobs", 4)
            statuses = [case["status"] for case in result["cases"]]
            print(f"{solution.parent.name}: passed={result['passed']}, {Counter(statuses)}")

    with ThreadPoolExecutor(len(solutions)) as threads:
        list(threads.map(check, solutions))


def write_back(args: argparse.Namespace, scratch: Path) -> None:
    example = "triton/nemotron_rms_norm" if args.device == "cuda" else "pytorch/linear_backward"
    solution = min((args.sol.absolute() / "examples" / example).glob("solution*.json"))
    run = functools.partial(on_its_problem, scratch, solution)
    written = args.output.absolute() / "solution.json"
    for name, shape in run("tune", "--variant", solution, "--discover")["shapes"].items():
        for line in finalists(shape):
            print(f"{name}: {line}")
    print("verified as a whole:", run("assemble", "--output", written)["verified"])
    environment = {**os.environ, "PYTHONPATH": f"{args.sol / 'src'}:{os.environ.get('PYTHONPATH', '')}"}
    subprocess.run([sys.executable, "-c", READ_BACK, written], env=environment, check=True, timeout=30)


def kernelbench(args: argparse.Namespace, scratch: Path) -> None:
    root = args.kernelbench.absolute()
    prompts = root / "src/kernelbench/prompts"
    pairs = [(root / "KernelBench/level3/4_LeNet5.py", "starter")]
    pairs += [(prompts / "model_ex_add.py", prompts / "model_new_ex_add_triton.py")] * (args.device == "cuda")
    for problem, solution in pairs:
        with step(f"check {problem.name}"):
            print("passed:", harness(scratch, "check", solution, "--problem", problem, seconds=60)["passed"])


def write_files(folder: Path, name: str, sizes: list[Any], values: dict[str, Any]) -> None:
    shapes = [dict(zip(AXES[name], size, strict=True)) for size in sizes]
    (folder / f"{name}.py").write_text(f"import torch\n\nSHAPES = {shapes}\n{PROBLEMS[name]}")
    knobs = (
        f"        {knob}={own[0]},  # tune: {', '.join(map(str, sorted(own)))}"
        for knob, own in values.items()
    )
    text = VARIANT.format(kernel=KERNELS[name], name=name, knobs="\n".join(knobs))
    (folder / f"{name}_triton.py").write_text(text)


def start(folder: Path, cache: str) -> None:
    """Of a child process, which alone imports torch."""
    sys.path.insert(0, str(folder))
    os.environ.update(TRITON_CACHE_DIR=str(folder / cache), TORCHINDUCTOR_COMPILE_THREADS="1")
    os.environ.update(TORCHINDUCTOR_CACHE_DIR=str(folder / cache / "inductor"))


def inputs_of(name: str, device: str) -> list[Any]:
    import torch

    problem = importlib.import_module(name)
    with torch.device(device):
        return [problem.inputs(**shape) for shape in problem.SHAPES]


def bench(call: Callable[[], Any], device: str, rep_ms: int = 40, **options: Any) -> Any:
    if device == "cpu":
        started = time.perf_counter()
        call()
        took_ms = (time.perf_counter() - started) * 1e3
        return [took_ms] * 3 if "quantiles" in options else took_ms
    return importlib.import_module("triton.testing").do_bench(call, warmup=5, rep=rep_ms, **options)


@functools.cache
def autotuner(name: str, device: str, values: str, is_brief: bool) -> Any:
    triton, grid = importlib.import_module("triton"), json.loads(values)
    configs = []
    for chosen in itertools.product(*grid.values()):
        config = dict(zip(grid, chosen, strict=True))
        options = {key: config.pop(key) for key in grid if key.startswith("num_")}
        configs.append(triton.Config(config, **options))
    own = (
        {"do_bench": functools.partial(bench, device=device, rep_ms=25)}
        if is_brief or device == "cpu"
        else {}
    )
    return triton.autotune(configs, key=list(AXES[name]), **own)(
        importlib.import_module(f"{name}_triton").kernel
    )


def compile_all(name: str, device: str, *settings: Any) -> tuple[float, float]:
    """What the autotuner's first call would compile. Returns the wall time and the processor's."""
    tuner = autotuner(name, device, *settings)
    grid, arguments = importlib.import_module(f"{name}_triton").prepare(*inputs_of(name, device)[0])
    started, used = time.monotonic(), sum(os.times()[:4])
    tuner.warmup(*arguments, grid=grid)
    return time.monotonic() - started, sum(os.times()[:4]) - used


def autotune(name: str, device: str, *settings: Any) -> tuple[float, list[Config], int]:
    """Returns the time, each shape's pick, and how many kernels were compiled meanwhile."""
    tuner, variant = autotuner(name, device, *settings), importlib.import_module(f"{name}_triton")
    cache, inputs, picks = Path(os.environ["TRITON_CACHE_DIR"]), inputs_of(name, device), []
    known, started = len(list(cache.glob("*/*.cubin"))), time.monotonic()
    for data in inputs:
        variant.launch(tuner, *data)
        picks.append({knob: tuner.best_config.all_kwargs()[knob] for knob in VALUES[name]})
    return time.monotonic() - started, picks, len(list(cache.glob("*/*.cubin"))) - known


@functools.cache
def compiled(name: str, device: str) -> Any:
    import torch

    reference = getattr(importlib.import_module(name), name)
    function = torch.compile(reference, dynamic=False, backend="inductor" if device == "cuda" else "eager")
    for data in inputs_of(name, device):
        function(*data)
    return function


def compile_references(names: list[str], device: str) -> None:
    for name in names:
        compiled(name, device)


def time_picks(name: str, device: str, picks: dict[str, list[Config]]) -> Iterator[str]:
    variant, ratios = importlib.import_module(f"{name}_triton"), []
    for index, data in enumerate(inputs_of(name, device)):
        chosen = {side: own[index] for side, own in picks.items() if index < len(own) and own[index]}
        calls = {
            side: functools.partial(variant.launch, variant.kernel, *data, **chosen[side]) for side in chosen
        }
        with step("torch.compile") if not index else contextlib.suppress(Exception):
            calls["torch.compile"] = functools.partial(compiled(name, device), *data)
        samples: dict[str, list[float]] = {side: [] for side in calls}
        for turn in range(6 if device == "cuda" else 1):
            for side in list(calls)[:: -1 if turn % 2 else 1]:
                samples[side].append(1e3 * bench(calls[side], device, return_mode="median"))
        figures = {side: statistics.median(own) for side, own in samples.items()}
        cells = (
            f"{side} {us:.2f} µs {[*chosen.get(side, {}).values()] or ''}" for side, us in figures.items()
        )
        yield f"{name} {[(*tensor.shape,) for tensor in data]}: {'; '.join(cells)}"
        ratios += [figures["ours"] / figures["autotune"]] if len(chosen) == 2 else []
    if ratios:
        yield f"{name}: our picks take {statistics.geometric_mean(ratios):.3f} of the time of autotune's"


def print_picks(name: str, device: str, picks: dict[str, list[Config]]) -> None:
    for line in time_picks(name, device, picks):
        print(line, flush=True)


def race(args: argparse.Namespace, scratch: Path) -> None:
    """The autotuner compiles on one core while we tune, and never times while anything else runs."""
    on_gpu, spawn = args.device == "cuda", multiprocessing.get_context("spawn")
    settings = {}
    for name in args.kernels:
        values = {
            knob: own if on_gpu else own[: 1 + (knob in ("BLOCK", "BM"))]
            for knob, own in VALUES[name].items()
        }
        write_files(scratch, name, (SIZES if on_gpu else TINY)[name], values)
        settings[name] = name, args.device, json.dumps(values), args.brief
    os.environ.update({} if on_gpu else {"TRITON_INTERPRET": "1"})
    picks: dict[str, dict[str, list[Config]]] = {name: {} for name in VALUES}
    with (
        spawn.Pool(1, start, (scratch, "theirs")) as theirs,
        spawn.Pool(1, start, (scratch, "timer")) as timer,
    ):
        compiling = {name: theirs.apply_async(compile_all, settings[name]) for name in settings}
        timer.apply_async(compile_references, (args.kernels, args.device))
        for name in settings:
            with step(f"harness tune, {name}"):
                words = ["--problem", scratch / f"{name}.py", "--variant", scratch / f"{name}_triton.py"]
                words += ["--time", args.time] if args.time and name == "matmul" else []
                shapes = harness(scratch / f"our_{name}", "tune", *words, seconds=170)["shapes"].values()
                picks[name]["ours"] = [(shape["best"] or {}).get("config", {}) for shape in shapes]
                print(
                    [(shape["statuses"], round(shape["screening_s"])) for shape in shapes],
                    "trials and seconds",
                )
        for name in settings:
            with step(f"autotune, {name}"):
                wall_s, processor_s = compiling[name].get(120)
                timing_s, picks[name]["autotune"], again = theirs.apply_async(autotune, settings[name]).get(
                    200
                )
                print(f"triton.autotune, {name}: {wall_s + timing_s:.1f} s in all")
                print(f"  compiling took {wall_s:.1f} s, with {processor_s:.1f} s of a processor")
                print(f"  timing took {timing_s:.1f} s, with {again} more builds")
            with step(f"timing the picks, {name}"):
                theirs.apply_async(time.time).get(120)  # until it has stopped compiling
                timer.apply_async(print_picks, (name, args.device, picks[name])).get(60)


def main() -> None:
    steps = {"sol": sol, "write-back": write_back, "kernelbench": kernelbench, "autotune": race}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="+", choices=steps)
    parser.add_argument("--sol", type=Path, help="a checkout of SOL-ExecBench")
    parser.add_argument("--kernelbench", type=Path, help="a checkout of KernelBench")
    parser.add_argument("--output", type=Path, default=Path(), help="the folder for the written solution")
    parser.add_argument("--kernels", nargs="+", choices=VALUES, default=[*VALUES], help="for `autotune`")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--time", help="ours for each shape of the matmul; by default, until it stalls")
    parser.add_argument("--brief", action="store_true", help="autotune times for 30 ms, and not its own 125")
    args = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    for name in args.steps:
        with step(name), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            steps[name](args, Path(scratch))


if __name__ == "__main__":
    main()
