"""Each shape's best kernel against bf16 cuBLAS, humming and the read floor, on one CUDA GPU in one run.

All four take turns in shuffled order on new inputs, by the judge's ranked method, and every output of ours
is checked. cuBLAS multiplies the unquantised A and B. Humming (`pip install ".[peers]"`) multiplies the
unquantised A by one B in MXFP4, which it repacks beforehand. The floor is the quickest of eight kernels that
only read the inputs.

A second table sets ours on other values against ours on the board's standard normal ones, and against the
best of our bf16 kernels where A has outliers. These too take turns, and every output is checked.
"""

import argparse
import ctypes
import gc
import importlib.util
import itertools
import random
import statistics
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from common import PROBLEM, ROOT
from torch import Tensor
from torch.utils.cpp_extension import load_inline

from harness.problems.folder import select_shapes
from harness.project import Project
from harness.records import Shape
from harness.results.ranking import best
from harness.results.result import Result
from harness.worker.timing.backend import Call, GpuBackend
from harness.worker.verify.reference import Reference
from harness.worker.verify.tensors import clone

Kernel = Callable[[Any], Any]
Change = Callable[[Any], Any]  # makes another input of one
OTHERS = ("cuBLAS", "humming", "floor")
BF16_VARIANTS = ("v003_split_k", "v004_direct", "v005_wgmma", "v016_spans")


def with_blocks_of_zeros(b: Tensor) -> Tensor:
    return b * (torch.rand_like(b[:, ::32], dtype=torch.float32) >= 0.1).repeat_interleave(32, 1)


def with_outliers(a: Tensor) -> Tensor:
    k = a.shape[1]
    columns = torch.randperm(k, device=a.device)[: round(k / 100)]
    return a * torch.ones_like(a[0]).index_fill(0, columns, 50)


VALUES: dict[str, Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]] = {
    "normal": lambda a, b: (a, b),
    "B × 0.02": lambda a, b: (a, b * 0.02),
    "A × 100": lambda a, b: (a * 100, b),
    "zero blocks": lambda a, b: (a, with_blocks_of_zeros(b)),
    "outliers": lambda a, b: (with_outliers(a), b),
}


def load(source: str, path: Path) -> Kernel:
    path.write_text(source, encoding="utf-8")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    kernel: Kernel = module.custom_kernel
    return kernel


def floor_kernels() -> list[Kernel]:
    source = Path(__file__).with_name("read_floor.cu").read_text()
    library = ctypes.CDLL(
        load_inline("read_floor", "", source, no_implicit_headers=True, is_python_module=False)
    )
    library.read_floor.argtypes = [ctypes.c_void_p] * 4 + [ctypes.c_int] * 5
    sink = torch.zeros(1, device="cuda")

    def read(loads: int, evict_first: int, data: Any) -> None:
        a, b, _, b_shuffle, scales = data
        pointers = (tensor.data_ptr() for tensor in (a, b_shuffle, scales, sink))
        if library.read_floor(*pointers, a.shape[0], *b.shape, loads, evict_first):
            raise RuntimeError("the floor kernel did not launch")

    return [partial(read, *choice) for choice in itertools.product((1, 2, 4, 8), (0, 1))]


def humming(example: Any) -> Kernel:
    from humming.layer import HummingLayer  # open_boards.py uses this file, and does without it

    a, b, b_q, _, shuffled_scales = example
    (n, k), codes, formats = b.shape, b_q.view(torch.uint8), sys.modules["reference"]
    scales = formats.unshuffle_scales(shuffled_scales.view(torch.uint8), n, k // 32)
    layer = HummingLayer(n, k, {"quant_method": "mxfp4"}, pad_n_to_multiple=256, torch_dtype=a.dtype).cuda()
    layer.load_from_tensors({"weight": codes, "weight_scale": scales})
    layer.transform()
    expected = a.float() @ formats.dequantise(codes, scales).T
    if (layer(a).float() - expected).norm() > 0.01 * expected.norm():
        sys.exit("humming does not compute this product")
    return lambda data: layer(data[0])


def quickest(kernels: list[Kernel], data: Any, backend: GpuBackend) -> Kernel:
    flush = backend.flush(ranked=False)

    def median_us(kernel: Kernel) -> float:
        return statistics.median(
            backend.sample(Call(partial(kernel, data), flush)).latency_us for _ in range(50)
        )

    return min(kernels, key=median_us)


def ranked_means(
    kernels: dict[str, Kernel],
    shape: Shape,
    reference: Reference,
    backend: GpuBackend,
    samples: int,
    changes: Mapping[str, Change] | None = None,
) -> dict[str, float]:
    """`changes` are to the inputs of the kernels that they name. Each name that starts "ours" is checked."""
    flush = backend.flush(ranked=True)
    latencies: dict[str, list[float]] = {name: [] for name in kernels}
    late: Counter[str] = Counter()  # launches that the flush did not hide
    # In a fixed order, the same kernel on the same values reads up to 0.5 µs slower in some places.
    order, entries = random.Random(0), list(kernels.items())
    turns = ((index, one) for index in range(1 + samples) for one in order.sample(entries, len(entries)))
    for index, (name, kernel) in turns:
        data = reference.generate(shape, 13 * index)
        if changes and name in changes:
            data = changes[name](data)
        kept = clone(data)
        gc.disable()  # a collection can outlast a short flush by a millisecond, and so treble a mean
        sample = backend.sample(Call(partial(kernel, data), flush))
        gc.enable()
        if name.startswith("ours") and (complaint := reference.complaint(kept, sample.output)):
            sys.exit(f"{shape}, {name}: {complaint}")
        if index:  # the first is a warm-up
            latencies[name].append(sample.latency_us)
            late[name] += not sample.launch_was_hidden
    print(f"  {shape.name} by {flush.name}", file=sys.stderr)
    for name, values in latencies.items():
        spread = f"median {statistics.median(values):.2f}, slowest {max(values):.2f}"
        print(f"    {name}: {spread}, {late[name]} launches not hidden", file=sys.stderr)
    return {name: statistics.fmean(values) for name, values in latencies.items()}


def show(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def show_heading(samples: int, *columns: str) -> None:
    print(f"\n{torch.cuda.get_device_name()}, torch {torch.__version__}, mean µs of {samples} samples")
    show(*columns)
    print("|---" * len(columns) + "|")


def geometric_means(table: list[dict[str, float]]) -> dict[str, float]:
    return {name: statistics.geometric_mean(row[name] for row in table) for name in table[0]}


class Bench:
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.project, self.folder = Project.open(args.workspace, PROBLEM), folder
        self.device = args.tuned_on or torch.cuda.get_device_name()
        self.shapes = select_shapes(self.project.problem, args.shape)
        self.backend = GpuBackend(self.project.problem.timing)
        self.reference = Reference(self.project.problem, folder / "problem")
        self.loaded: dict[str, Kernel] = {}

    def best(self, shape: Shape, names: tuple[str, ...] | None = None) -> Result:
        if found := best(self.project.index, self.device, shape, names):
            return found
        sys.exit(f"{shape} has no best on this device; tune it first, or pass --tuned-on")

    def kernel(self, shape: Shape, result: Result) -> Kernel:
        candidate = result.variant.render(shape, result.config)
        if candidate.hash not in self.loaded:
            self.loaded[candidate.hash] = load(candidate.source, self.folder / f"ours_{candidate.hash}.py")
        return self.loaded[candidate.hash]

    def against_peers(self, samples: int) -> None:
        def show_row(name: str, means: dict[str, float], variant: str = "") -> None:
            ratios = (f"{means['ours'] / means[other]:.3f}" for other in OTHERS)
            show(name, *(f"{means[one]:.2f}" for one in ("ours", *OTHERS)), *ratios, variant)

        floors, table = floor_kernels(), []
        show_heading(samples, "shape", "ours", *OTHERS, *(f"ours / {other}" for other in OTHERS), "variant")
        for shape in self.shapes:
            winner, example = self.best(shape), self.reference.generate(shape, 0)
            kernels = {
                "ours": self.kernel(shape, winner),
                "cuBLAS": lambda data: data[0] @ data[1].T,
                "humming": humming(example),
                "floor": quickest(floors, example, self.backend),
            }
            table.append(ranked_means(kernels, shape, self.reference, self.backend, samples))
            self.backend.release()
            show_row(shape.name, table[-1], winner.variant.name)
        show_row("geomean", geometric_means(table))

    def on_other_values(self, samples: int) -> None:
        def changed(values: str, data: Any) -> Any:
            return sys.modules["reference"].make_input(*VALUES[values](*data[:2]))

        def show_row(name: str, means: dict[str, float]) -> None:
            normal, *alike, outliers, in_bf16 = means.values()
            cells = (f"{one:.2f} ({one / normal - 1:+.1%})" for one in alike)
            show(
                name,
                f"{normal:.2f}",
                *cells,
                f"{outliers:.2f}",
                f"{in_bf16:.2f}",
                f"{outliers / in_bf16:.3f}",
            )

        changes = {f"ours, {values}": partial(changed, values) for values in VALUES}
        changes["ours in bf16"], table = partial(changed, "outliers"), []
        show_heading(samples, "shape", *VALUES, "outliers in bf16", "outliers / in bf16")
        for shape in self.shapes:
            kernels = dict.fromkeys(changes, self.kernel(shape, self.best(shape)))
            kernels["ours in bf16"] = self.kernel(shape, self.best(shape, BF16_VARIANTS))
            table.append(ranked_means(kernels, shape, self.reference, self.backend, samples, changes))
            self.backend.release()
            show_row(shape.name, table[-1])
        show_row("geomean", geometric_means(table))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", default="all")
    parser.add_argument("--samples", type=int, default=100, help="for the first table; 0 leaves it out")
    parser.add_argument("--other-samples", type=int, default=30, help="for the second; 0 leaves it out")
    parser.add_argument("--workspace", type=Path, default=ROOT)
    parser.add_argument("--tuned-on", metavar="DEVICE", help="whose bests to take; default: this GPU's")
    args = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("this needs a CUDA GPU")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(args, Path(folder))
        if args.samples:
            bench.against_peers(args.samples)
        if args.other_samples:
            bench.on_other_values(args.other_samples)


if __name__ == "__main__":
    main()
