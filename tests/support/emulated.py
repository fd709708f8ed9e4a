"""Running HIP under the gfx950 emulator within the test's own process, which is quicker than a command."""

import contextlib
import functools
import sys
import tempfile
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest import mock

import pytest
from torch.utils import cpp_extension

from harness.errors import UserError
from harness.records import Device, Timing
from harness.toolchains.cuda.nvcc import find_nvcc
from harness.toolchains.gfx950.toolchain import find_clang
from harness.worker.cardless.emulation import Emulation


def _has(find):
    try:
        return bool(find())
    except UserError:
        return False


needs_clang = pytest.mark.skipif(not _has(find_clang), reason="needs clang-22 and lld-22")
needs_nvcc = pytest.mark.skipif(not _has(find_nvcc), reason="needs nvcc")


@functools.cache
def _scratch():
    return tempfile.TemporaryDirectory(prefix="emulated ")


def shared_cache():
    """One for all tests, so that the emulator's runtime is compiled once."""
    return Path(_scratch().name)


def new_emulation():
    problem = SimpleNamespace(timing=Timing(), files={}, paths={})
    setup = SimpleNamespace(
        problem=problem, cache=shared_cache(), device=Device("emulate", "", "gfx950", "cpu", {})
    )
    return Emulation(setup, shared_cache(), contextlib.nullcontext)


def load_emulated(source):
    """Imports a rendered file. Call its functions through `emulation.watched`; its kernels' resources
    are in `emulation.findings.kernels`."""
    emulation, module = new_emulation(), ModuleType("submission")

    def load_inline(name, cpp_sources, cuda_sources=None, **options):
        given = {"name": name, "cpp_sources": cpp_sources, "cuda_sources": cuda_sources, **options}
        return emulation.load_inline(given, Path(tempfile.mkdtemp(dir=shared_cache()), f"{name}.so"))

    with (
        mock.patch.object(cpp_extension, "load_inline", load_inline),
        mock.patch.dict("os.environ"),
        mock.patch.object(sys, "meta_path", [emulation.libraries, *sys.meta_path]),
        emulation.importing(vars(module)),
    ):
        exec(compile(source, "submission.py", "exec"), vars(module))
    for name in [name for name in sys.modules if name.partition(".")[0] in emulation.libraries.imported]:
        del sys.modules[name]  # other tests must find it missing
    return module, emulation


def hip_kernel(body="out[i] = 2 * x[i] + y[i];", top="", header="", python=""):
    """A HIP variant of the toy problem. `body` runs in 128 threads a block, whether or not `i < n`."""
    return f'''\
{header}
import ctypes
import torch
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <hip/hip_runtime.h>
{top}
__global__ void axpy(const float* x, const float* y, float* out, int n) {{
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  {body}
}}
extern "C" void launch(const float* x, const float* y, float* out, int n) {{
  axpy<<<(n + 127) / 128, 128>>>(x, y, out, n);
}}
"""
LIBRARY = ctypes.CDLL(load_inline("toy", "", SOURCE, no_implicit_headers=True, is_python_module=False))


def custom_kernel(data):
    assert data[0].is_cuda and data[0].device.type == "cuda"
    out = torch.empty(data[0].shape, device="cuda")
    LIBRARY.launch(*(ctypes.c_void_p(one.data_ptr()) for one in (*data, out)), out.numel())
    torch.cuda.synchronize()
    {python}
    return out
'''
