"""Helpers for testing MXFP4 kernels: the reference, aiter's golden vectors, and rendered variants."""

import importlib.util
import os
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from harness.problems.folder import load_problem, select_shapes
from harness.variants.registry import Registry
from harness.workspace import Workspace

ROOT = Path(__file__).resolve().parents[2]
PROBLEM_FOLDER = ROOT / "configs" / "amd-mxfp4-mm"
GOLDEN_FOLDER = ROOT.parent / "shared" / "mxfp4" / "golden"


def _import_file(name, path, **visible):
    """Imports a file that may import the `visible` modules, without leaving their common names taken."""
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    hidden = {key: sys.modules.pop(key) for key in visible if key in sys.modules}
    sys.modules.update({name: module, **visible})
    try:
        spec.loader.exec_module(module)
    finally:
        for key in visible:
            del sys.modules[key]
        sys.modules.update(hidden)
    return module


_task = _import_file("mxfp4_task", PROBLEM_FOLDER / "task.py")
reference = _import_file("mxfp4_reference", PROBLEM_FOLDER / "reference.py", task=_task)
problem = load_problem(PROBLEM_FOLDER)
registry = Registry(Workspace(ROOT), problem)


def golden_files():
    """The files that hold a product. They are not in the repository, so there may be none."""
    return [path for path in sorted(GOLDEN_FOLDER.glob("*.npz")) if not path.stem.endswith("quant_only")]


def golden_arrays(path):
    """A file's arrays as tensors, with bit patterns viewed as bfloat16."""
    with np.load(path) as arrays:
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    return {
        name.removesuffix("_bits"): tensor.view(torch.bfloat16) if name.endswith("_bits") else tensor
        for name, tensor in tensors.items()
    }


def golden_case(path, device="cpu"):
    """The input tuple, with NaN in the padding of the scales, and the expected output."""
    arrays = {name: tensor.to(device) for name, tensor in golden_arrays(path).items()}
    scales = arrays["b_scale_sh"].masked_fill(~arrays["b_scale_sh_valid"], reference.NAN_SCALE)
    data = (
        arrays["a_bf16"],
        arrays["b_bf16"],
        arrays["b_q"].view(torch.float4_e2m1fn_x2),
        arrays["b_shuffle"].view(torch.float4_e2m1fn_x2),
        scales.view(torch.float8_e8m0fnu),
    )
    return data, arrays["c_bf16"]


def assert_matches_golden(custom_kernel, path, device="cpu"):
    """Exactly on normal data, whose sums are exact in float32; otherwise to the judge's tolerance."""
    data, expected = golden_case(path, device)
    tolerance = 0 if path.stem.startswith("randn") else reference.TOLERANCE
    torch.testing.assert_close(custom_kernel(data), expected, rtol=tolerance, atol=tolerance)


def load_module(variant_name, shape_name, config, tmp_path):
    """Renders a variant into `tmp_path`, and imports and builds it there. Omitted knobs take defaults."""
    (shape,) = select_shapes(problem, shape_name)
    candidate = registry.find(variant_name).render(shape, config)
    path = tmp_path / f"candidate_{candidate.hash}.py"
    path.write_text(candidate.source, encoding="utf-8")
    # torch looks for ninja on PATH, and the virtual environment need not be activated.
    search_path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    with mock.patch.dict(os.environ, TORCH_EXTENSIONS_DIR=str(tmp_path / "build"), PATH=search_path):
        return _import_file(path.stem, path, task=_task, reference=reference)


def load_kernel(variant_name, shape_name, config, tmp_path):
    return load_module(variant_name, shape_name, config, tmp_path).custom_kernel
