"""JIT compilers work off the run clock, whenever they are imported."""

import importlib
import operator
import subprocess
import sys
from pathlib import Path

import pytest
from toy import Toy, python_kernel

from harness.worker.building.jit import JIT_COMPILERS

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("three_rounds")]

SLOW_COMPILER = """\
import time

def build_module(fails):
    time.sleep(0 if fails else 1.5)
    if fails:
        raise KeyError("no such tile")
"""


@pytest.mark.parametrize("module", [name for name in JIT_COMPILERS if not name.startswith(("aiter", "tvm"))])
def test_the_installed_compilers_have_the_watched_functions(module: str) -> None:
    pytest.importorskip(module.partition(".")[0])
    for place in JIT_COMPILERS[module]:
        assert callable(operator.attrgetter(place)(importlib.import_module(module)))


FIRST_LAUNCH = """
import sys, torch
from unittest import mock
from harness.worker.process.server import start_triton
start_triton()
before = set(sys.modules)
import triton
from triton.backends.compiler import GPUTarget

@triton.jit
def kernel(x):
    triton.language.store(x, 1.0)

card = mock.Mock(get_current_target=lambda: GPUTarget("cuda", 90, 32))
triton.runtime.driver.set_active(card)
kernel.warmup(torch.ones(1), grid=(1,))
print([name for name in sys.modules.keys() - before if name.startswith("triton")])
"""


def test_a_worker_forked_with_triton_imports_no_more_of_it_at_the_first_launch(tmp_path, monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    (script := tmp_path / "launch.py").write_text(FIRST_LAUNCH)
    assert subprocess.check_output([sys.executable, script], text=True) == "[]\n"


def test_a_compiler_first_imported_within_a_call_is_watched(toy: Toy, tmp_path: Path) -> None:
    (package := tmp_path / "site" / "aiter" / "jit").mkdir(parents=True)
    for folder in (package, package.parent):
        (folder / "__init__.py").touch()
    (package / "core.py").write_text(SLOW_COMPILER)
    top = f"# Requires: cpu\nimport sys\nsys.path.insert(0, {str(tmp_path / 'site')!r})\nbuilt = []"
    autotuner = """
        from aiter.jit.core import build_module
        if not built:
            try:
                build_module(fails=True)
            except KeyError:
                built.append(build_module(fails=False))
        return 2 * x + y
    """
    toy.add("autotuned", python_kernel(autotuner, top))
    toy.add("broken", python_kernel("from aiter.jit.core import build_module\nbuild_module(True)", top))
    hiding = autotuner.replace("build_module(fails=False)", "None")
    toy.add("hiding", python_kernel(hiding, top))
    toy.tune("--trials", "3", "--timeout", "1s")
    assert set(toy.rows(variant="autotuned").status) == {"ok"}
    assert set(toy.rows(variant="broken").status) == {"compile_error"}
    (hidden,) = toy.rows(variant="hiding").itertuples()
    assert hidden.status == "compile_error" and "no such tile" in hidden.message


def test_a_failure_of_torch_compile_that_the_file_catches_is_its_failure(toy: Toy) -> None:
    body = """
        try:
            return torch.compile(lambda: 2 * x + y, backend=lambda graph, inputs: 1 / 0)()
        except Exception:
            return 2 * x + y
    """
    toy.add("hiding", python_kernel(body))
    (case,) = toy.run("check", "hiding", "--shape", "S1", "--target", "cpu", "--json").json["cases"]
    assert case["status"] == "compile_error" and "ZeroDivisionError" in case["message"]


@pytest.mark.parametrize(("sizes", "status"), [([300], "compile_error"), ([300, 100], "ok")])
def test_a_triton_kernel_that_does_not_fit_is_not_hidden_by_a_fallback(toy: Toy, sizes, status) -> None:
    pytest.importorskip("triton")
    top = """# Requires: cpu
from unittest import mock
from triton.compiler import compiler

def launch(shared):  # Triton's own loading, on a mock of a card with 200 bytes of shared memory
    kernel = object.__new__(compiler.CompiledKernel)
    metadata = mock.Mock(shared=shared, tmem_size=None, num_warps=1)
    vars(kernel).update(name="axpy", module=None, _run=None, src=None, kernel=None, metadata=metadata)
    kernel.hash = kernel.metadata_group = kernel.function = None
    card = mock.Mock()
    card.active.utils.load_binary.return_value = 1, 1, 1, 0, 1024
    card.active.get_current_target().warp_size = 32
    with mock.patch.multiple(compiler, driver=card, max_shared_mem=lambda _: 200):
        kernel[1, 1, 1], kernel.run
"""
    body = f"""
        for shared in {sizes}:
            try:
                launch(shared)
            except compiler.OutOfResources:
                pass
        return 2 * x + y
    """
    toy.add("hiding", python_kernel(body, top))
    (case,) = toy.run("check", "hiding", "--shape", "S1", "--target", "cpu", "--json").json["cases"]
    assert case["status"] == status and ("out of resource" in case["message"]) == (status != "ok"), case
