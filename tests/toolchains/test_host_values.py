"""A number that only host code reads leaves the source, so that two values of it share one build."""

import ctypes
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import pytest

from harness.toolchains.host_values import with_host_values_apart
from harness.worker.building.builds import Builds

KERNEL = "__global__ void k(int n) { int own = 7; use(READ, own); }\n"


@pytest.mark.parametrize(
    ("source", "is_apart"),
    [
        ("void f() { int threads = 64; k<<<n, threads>>>(2); }", True),
        ("void f(int n) { const int t = 64; const int blocks = n / t; k<<<blocks, t>>>(2); }", True),
        ("#define THREADS 64 // a block\nvoid f() { k<<<n, THREADS>>>(2); }", True),
        ("static const int kThreads = 64;\nvoid f() { k<<<n, kThreads>>>(2); }", True),
        ("void f(int n) { k<<<n, 64>>>(2); }", True),
        ("#define READ 64\nvoid f() { k<<<n, READ>>>(2); }", False),
        ("#define T 64\n#define READ (2 * T)", False),
        ("const int t = 64;\nconst int READ = t / 2;", False),
        ("void f() { const int t = 64; const int warps = t / 32; g<warps><<<n, t>>>(); }", False),
        ("void f() { constexpr int t = 64; k<<<n, t>>>(2); }", False),
        ("void f() { const int t = 64; float sums[t]; }", False),
        ("#define T 64\n#if T > 32\n#endif", False),
        ("#define T 64\n__global__ __launch_bounds__(T) void g() {}", False),
        ("#define T 64\n#if 1 && \\\n T > 32\n#endif", False),
        ('#define T 64\n#include "reads_it.h"', False),
        ('#include "any.h"\n#define T 64', True),
        ("#define S(x) #x\n#define X(x) S(x)\n#define T 64\nvoid f() { compile(X(T)); }", False),
        ("__device__ int limit = 64;", False),
    ],
)
def test_two_values_give_one_source_only_if_the_host_alone_reads_them(source, is_apart):
    (first, values), (second, _) = (
        with_host_values_apart(f"{source}\n{KERNEL}".replace("64", number)) for number in ("64", "1024")
    )
    assert (first == second, list(values.values())) == (is_apart, ["64"] * is_apart)
    assert first.endswith(KERNEL)


def test_the_program_gets_its_values_and_keeps_its_line_numbers(tmp_path):
    source = """// µ
    #define A 40
    static const int b = 3;
    int main() { int c = 20; return A + b + c + __LINE__; }"""
    text, values = with_host_values_apart(source)
    assert len(values) == 3
    subprocess.run(["c++", "-xc++", "-", "-o", tmp_path / "sum"], input=text.encode(), check=True)
    assert subprocess.run([tmp_path / "sum"], env={**os.environ, **values}).returncode == 67


def test_extensions_that_are_built_at_once_keep_their_own_values(tmp_path):
    """Only a torch with CUDA could link a real one, so the host's compiler builds the source."""
    both_built = threading.Barrier(2)

    def build(folder, quickly):
        subprocess.run(
            ["c++", "-shared", "-fPIC", "-xc++", "cuda.cu", "-o", "toy.so"], cwd=folder, check=True
        )
        both_built.wait(30)

    def loaded(number):
        (folder := tmp_path / str(number)).mkdir()
        source = f'#include <ATen/ATen.h>\nextern "C" int get() {{ int chosen = {number}; return chosen; }}'
        (folder / "cuda.cu").write_text(source)
        assert builds._build_lightly(folder)
        return ctypes.CDLL(folder / "toy.so").get()

    builds = Builds.__new__(Builds)
    vars(builds).update(_folder=tmp_path, _may_stand_in=False, _cache=SimpleNamespace(build=build), extra={})
    with mock.patch(
        "harness.worker.building.builds.with_fewer_headers", lambda text: text.partition("\n")[2]
    ):
        assert list(ThreadPoolExecutor(2).map(loaded, (3, 5))) == [3, 5]
    assert "kHostValue0" in (tmp_path / "3" / "cuda.cu").read_text()
