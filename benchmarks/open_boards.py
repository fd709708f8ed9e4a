"""Each open board's tuned CUDA variant against its vendor peer and its floor, on one CUDA GPU in one run.

All three take turns on new inputs of the ranked shape, by the judge's ranked method, and every output of
ours is checked. The floor is the quickest of eight kernels that only move the bytes: for the sort that is
one copy, and the product has none. The board's keys have a narrow range, which can spare a sort some passes,
so the sort is timed on seven other kinds of keys as well, and the prefix sum on five kinds of values.
These are the distributions of upstream's draft of stricter checkers, and its checks apply to them too.
"""

import argparse
import ctypes
import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from common import ROOT
from kernels import Kernel, load, quickest, ranked_means
from torch import Tensor
from torch.utils.cpp_extension import load_inline
from upstream import evaluate

from harness.kernelbot.log import case_results
from harness.problems.folder import load_problem
from harness.project import Project
from harness.results.ranking import best_of
from harness.worker.timing.backend import GpuBackend
from harness.worker.verify.reference import Reference
from harness.worker.verify.tensors import clone

PEERS = {
    "histogram_v2": "CUB",
    "prefixsum_v2": "CUB",
    "vectorsum_v2": "CUB",
    "sort_v2": "CUB",
    "vectoradd_v2": "torch",
    "grayscale_v2": "torch.compile",
    "matmul_v2": "cuBLAS",
}
# The H100's best, where that is not v002.
VARIANTS = {"histogram_v2": "v004", "prefixsum_v2": "v003", "matmul_v2": "v006"}
# Each size ends in a part of a tile, and the last spans many tiles.
ODD_SIZES = {
    "histogram_v2": (1, 4099, 7_000_003),
    "prefixsum_v2": (1, 4099, 7_000_003),  # the ring goes round once
    "vectoradd_v2": (1, 131, 1001),
    "grayscale_v2": (1, 131, 1001),
    "matmul_v2": (2064,),
}
ODD_LENGTHS = (1, 4099, 1_200_007)
CLEAN = {"memcheck": "SUMMARY: 0 errors", "racecheck": "(0 errors, 0 warnings)"}


def some_places(x: Tensor, count: int) -> Tensor:
    return torch.randperm(len(x), device=x.device)[:count]


def with_outliers(x: Tensor) -> Tensor:
    x[some_places(x, len(x) // 32)] *= 1024
    return x


def sparse(x: Tensor) -> Tensor:
    places = some_places(x, 16)
    return torch.zeros_like(x).index_copy(0, places, x[places])


# Each makes a vector out of one of standard normal values.
VALUES: dict[str, dict[str, Callable[[Tensor], Tensor]]] = {
    "sort_v2": {
        "normal": lambda x: x,
        "uniform": lambda x: x.uniform_(-8, 8),
        "duplicates": lambda x: x.random_(-8, 9),
        "constant": lambda x: x.fill_(x[0].random_(-8, 9).item()),
        "sorted": lambda x: x.sort().values,
        "reverse": lambda x: x.sort(descending=True).values,
        "outliers": with_outliers,
    },
    "prefixsum_v2": {
        "normal": lambda x: x,
        "positive": lambda x: x.abs() + 0.25,
        "negative": lambda x: -x.abs() - 0.25,
        "alternating": lambda x: torch.stack([x[::2], -x[::2]], 1).flatten(),
        "sparse": sparse,
    },
}


def strict_complaint(board: str, data: Any, output: Tensor) -> str | None:
    """By the draft's checkers. The board's would let a sum of 2^28 values be 16% off."""
    values = data[0]
    if board == "sort_v2":
        return None if torch.equal(output, values.sort().values) else "not exactly the sorted keys"
    exact = values.double()
    is_close = torch.allclose(output.double(), exact.cumsum(0), 1e-5, 1e-5 * (1 + exact.norm().item()))
    return None if is_close else "outside the draft's tolerance"


def changed(make: Callable[[Tensor], Tensor], data: Any) -> Any:
    return make(data[0].normal_()), data[1]


@cache
def built(name: str) -> ctypes.CDLL:
    source = Path(__file__).with_name(f"{name}.cu").read_text()
    return ctypes.CDLL(load_inline(name, "", source, no_implicit_headers=True, is_python_module=False))


def call(function: Callable[..., int], *arguments: Any) -> None:
    passed = (ctypes.c_void_p(one.data_ptr()) if torch.is_tensor(one) else one for one in arguments)
    if error := function(*passed):
        raise RuntimeError(f"CUDA error {error}")


def peer(board: str, example: Any) -> Kernel:
    if board == "matmul_v2":
        return lambda data: torch.matmul(data[0], data[1], out=data[2])
    if board == "vectoradd_v2":
        return lambda data: torch.add(data[0], data[1], out=data[2])
    if board == "grayscale_v2":
        gray = torch.compile(lambda rgb: 0.2989 * rgb[..., 0] + 0.5870 * rgb[..., 1] + 0.1140 * rgb[..., 2])
        return lambda data: gray(data[0])
    function, size, n = built("open_boards_peers")[board], ctypes.c_size_t(), len(example[0])
    call(function, None, ctypes.byref(size), *example, n)
    workspace = example[0].new_empty(size.value, dtype=torch.uint8)
    return lambda data: call(function, workspace, ctypes.byref(size), *data, n)


def floor_kernels(board: str, example: Any) -> list[Kernel]:
    *inputs, output = example
    only_reads = board in ("histogram_v2", "vectorsum_v2")
    count = (inputs[0] if only_reads else output).nbytes // 16
    reads = sum(one.nbytes for one in inputs) // (16 * count)
    function, sink = built("open_boards_floor").move_floor, output.new_empty(1, dtype=torch.int32)

    def move(rows: int, evict_first: int, data: Any) -> None:
        call(
            function,
            data[0],
            data[1],
            None if only_reads else data[-1],
            sink,
            count,
            reads,
            rows,
            evict_first,
        )

    return [partial(move, *choice) for choice in itertools.product((1, 2, 4, 8), (0, 1))]


@contextmanager
def opened(board: str, args: argparse.Namespace) -> Iterator[tuple[Reference, Kernel, str]]:
    """The board's reference, and its CUDA variant at its best: loaded, and as a file."""
    project = Project.open(args.workspace, board)
    variant = project.registry.find(VARIANTS.get(board, "v002"))
    shape, device = project.problem.shapes[-1], args.tuned_on or torch.cuda.get_device_name()
    tuned = None if args.untuned else best_of(project.index, device, shape, variant)
    if not (tuned or args.untuned):
        sys.exit(f"{board} has no best on this device; tune it, or pass --tuned-on or --untuned")
    source = variant.render(shape, tuned.config if tuned else {}).source
    with tempfile.TemporaryDirectory() as folder:
        reference = Reference(project.problem, Path(folder, "problem"))
        yield reference, load(source, Path(folder, "ours.py")), source
    for module in reference.modules:  # every board's have the same names
        del sys.modules[module.__name__]
    torch.cuda.empty_cache()


def show(row: str, board: str, means: dict[str, float]) -> None:
    ours, theirs, floor = means["ours"], means["peer"], means.get("floor")
    times = [f"{figure:.2f}" if figure else "" for figure in (ours, theirs, floor)]
    ratios = [f"{ours / figure:.3f}" if figure else "" for figure in (theirs, floor)]
    print("|", " | ".join([row, PEERS[board], *times, *ratios]), "|", flush=True)


def time_board(board: str, reference: Reference, kernel: Kernel, args: argparse.Namespace) -> None:
    shape, backend = reference.problem.shapes[-1], GpuBackend(reference.problem.timing)
    example = reference.generate(shape, 0)
    kernels = {"ours": kernel, "peer": peer(board, example)}
    if board != "matmul_v2":
        kernels["floor"] = quickest(floor_kernels(board, example), example, backend)
    del example
    show(board, board, ranked_means(kernels, shape, reference, backend, args.samples))
    for name, make in VALUES.get(board, {}).items() if args.other_samples else ():
        data = changed(make, reference.generate(shape, 0))
        if complaint := strict_complaint(board, data, kernel(clone(data))):
            sys.exit(f"{board}, {name}: {complaint}")
        changes = dict.fromkeys(kernels, partial(changed, make))
        means = ranked_means(kernels, shape, reference, backend, args.other_samples, changes)
        show(f"{board}, {name}", board, means)


def product_complaint(data: Any, output: torch.Tensor) -> str | None:
    """On the CPU, so to one step of float16. cuBLAS fails racecheck, and crashes it if it is excluded."""
    expected = data[0].cpu().float() @ data[1].cpu().float()
    return None if torch.allclose(output.cpu().float(), expected, rtol=2**-10, atol=0) else "a wrong product"


def run_odd_sizes(board: str, reference: Reference, kernel: Kernel) -> None:
    """What the sanitizer watches."""
    first, names = reference.problem.tests[0], "mnk" if board == "matmul_v2" else ["size"]
    check = product_complaint if board == "matmul_v2" else reference.complaint
    for size in ODD_SIZES.get(board, ODD_LENGTHS):
        data = reference.generate(replace(first, args={**first.args, **dict.fromkeys(names, size)}), 0)
        inputs = [data, (torch.randn_like(data[0]), data[1])] if board == "sort_v2" else [data]
        for one in inputs:
            if complaint := check(one, kernel(clone(one))):
                sys.exit(f"{board} at size {size}: {complaint}")


def sanitize(tool: str, boards: list[str]) -> None:
    command = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1"]
    command += ["--target-processes=application-only"]
    for name in ("_ZN2at", "3cub"):  # the reference's kernels would take most of the time
        command += ["--kernel-name-exclude", f"kns={name}"]
    command += [sys.executable, *sys.argv, "--odd-sizes", "--board", *boards]
    # Without this, a read past a tensor stays within its pool.
    environment = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode or CLEAN[tool] not in done.stdout:
        sys.exit(f"{tool} fails:\n{done.stdout[:3000]}{done.stderr[-2000:]}")
    print(f"{tool} passes on {', '.join(boards)}", flush=True)


def evaluate_upstream(board: str, source: str, folder: Path) -> None:
    """With upstream's reference as well. Only the ranked shape is timed."""
    problem = load_problem(folder / board.replace("_v2", "_py"))
    evaluate(None, problem, source, "test", problem.tests)
    log = evaluate(None, problem, source, "leaderboard", problem.shapes[-1:])
    (case,) = case_results(log, "benchmark")
    # One stall of the host can add a fifth to the mean of a short kernel, and only the range shows it.
    spread = f"{log['benchmark.0.runs']} samples from {case.best_us:.2f} to {case.worst_us:.2f}"
    figures = f"{case.mean_us:.2f} µs ({spread})"
    print(f"{board} passes eval.py in test and leaderboard modes, at {figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--board", nargs="+", choices=list(PEERS), default=list(PEERS))
    parser.add_argument("--samples", type=int, default=100, help="0 leaves the timing out")
    parser.add_argument("--other-samples", type=int, default=10, help="on each other kind of values")
    parser.add_argument("--workspace", type=Path, default=ROOT)
    parser.add_argument("--tuned-on", metavar="DEVICE", help="whose bests to take; default: this GPU's")
    parser.add_argument("--untuned", action="store_true", help="take each CUDA variant as it is written")
    parser.add_argument(
        "--sanitize", action="store_true", help="also run memcheck and racecheck on odd sizes"
    )
    parser.add_argument(
        "--evaluator",
        type=Path,
        metavar="FOLDER",
        help="also run eval.py, from problems/pmpp_v2 in a checkout of gpu-mode/reference-kernels",
    )
    parser.add_argument("--odd-sizes", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("this needs a CUDA GPU")
    if args.odd_sizes:
        for board in args.board:
            with opened(board, args) as (reference, kernel, _):
                run_odd_sizes(board, reference, kernel)
        return
    if args.samples:
        print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, mean µs of {args.samples} samples")
        print(f"({args.other_samples} on other values than the board's)")
        print(
            "| board | peer | ours | the peer's | floor | ours / peer | ours / floor |\n" + "|---" * 7 + "|"
        )
    sources = {}
    for board in args.board:
        with opened(board, args) as (reference, kernel, sources[board]):
            if args.samples:
                time_board(board, reference, kernel, args)
    for tool in CLEAN if args.sanitize else ():
        sanitize(tool, args.board)
    for board in args.board if args.evaluator else ():
        evaluate_upstream(board, sources[board], args.evaluator)


if __name__ == "__main__":
    main()
