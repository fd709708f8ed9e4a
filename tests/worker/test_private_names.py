"""The names within other libraries that a worker replaces or uses. An upgrade may take any of them away."""

import importlib
import pkgutil

import pytest

from harness.worker.building.jit import JIT_COMPILERS
from harness.worker.process.server import TRITON_START_UP

pytestmark = pytest.mark.slow

NEEDED = [
    "ctypes:_dlopen",
    "torch.utils.cpp_extension:_run_ninja_build",
    "torch.utils.cpp_extension:_import_module_from_library",
    "torch.utils.cpp_extension:get_compiler_abi_compatibility_and_version",
    "torch.utils._python_dispatch:TorchDispatchMode",
    "torch.cuda:_lazy_init",
    "torch._C:_DisableTorchDispatch",
    "torch._C:DispatchKeySet",
    "torch._C:_CudaEventBase",
    "torch._inductor.cudagraph_trees:get_manager",
    "torch._ops:OpOverload.redispatch",
    "triton.runtime.jit:JITFunction.run",
]
COMPILERS = [f"{module}:{name}" for module, names in JIT_COMPILERS.items() for name in names]


@pytest.mark.parametrize("name", [*NEEDED, *COMPILERS, *TRITON_START_UP])
def test_it_is_still_there(name):
    library = name.partition(":")[0].partition(".")[0]
    pytest.importorskip("tilelang" if library == "tvm" else library)  # which brings its own tvm
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        version = getattr(importlib.import_module(library), "__version__", "")
        cost = (
            "workers break" if name in NEEDED else "its compiler would run on the clock, holding the device"
        )
        pytest.fail(f"{library} {version} has no {name}, so {cost}; find its new name for harness/worker/")
