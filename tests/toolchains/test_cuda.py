"""Compiling CUDA without the card: what it reports, whom it blames, and the stand-in's machine code."""

import pytest
from emulated import needs_nvcc, shared_cache

from benchmarks.fast_builds import machine_code
from harness.toolchains.cuda.build import Builder
from harness.toolchains.cuda.nvcc import find_nvcc
from harness.toolchains.cuda.resources import occupancy
from harness.toolchains.errors import NotEmulated, Rejected
from harness.toolchains.extension import extension_of


def builder(arch="sm_90", is_the_judges_version=False):
    return Builder(find_nvcc(), shared_cache(), arch, is_the_judges_version)


def extension(source, host="", **options):
    return extension_of({"name": "toy", "cuda_sources": source, "cpp_sources": host, **options})


@pytest.mark.parametrize(
    ("arch", "figures", "warps"),
    [
        ("sm_90", (32,), 64),
        ("sm_90", (33,), 48),
        ("sm_90", (255,), 8),
        ("sm_89", (16,), 48),
        ("sm_90", (64, 100_000, 4), 8),
        ("sm_80", (32, 0, 1), 32),
    ],
)
def test_occupancy(arch, figures, warps):
    assert occupancy(arch, *figures) == warps


@needs_nvcc
@pytest.mark.slow
def test_each_kernels_resources_are_reported():
    source = """
        namespace mine { template <int N> __global__ void light(float* x) {
          __shared__ float s[N]; s[threadIdx.x] = *x; __syncthreads(); *x = s[int(x[1])]; } }
        template __global__ void mine::light<256>(float*);
        __global__ void __launch_bounds__(1024) heavy(volatile float* x) {
          float held[100];
          _Pragma("unroll") for (int i = 0; i < 100; i++) held[i] = x[i];
          _Pragma("unroll") for (int i = 0; i < 100; i++) x[i] = held[i];
        }"""
    compiled = builder("sm_80").compile(extension(source))
    heavy, light = sorted(compiled.kernels, key=lambda one: one.kernel)
    assert (light.kernel, light.shared_bytes, light.occupancy, light.spills) == ("light", 1024, 64, False)
    assert (heavy.kernel, heavy.registers, heavy.occupancy, heavy.spills) == ("heavy", 64, 32, True)
    assert ".target sm_80" in compiled.isa.read_text()


@needs_nvcc
@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "host", "verdict", "message"),
    [
        ("\n__global__ void k(int* x) { *x = typo; }", "", Rejected, r'kernels.cu\(2\).*"typo"'),
        ('__global__ void k() { asm("wgmma.fence.sync.aligned;"); }', "", Rejected, "not supported on"),
        ("void f(int) {}", "void f(long); void g() { f(1); }", Rejected, r"f\(long\) is declared"),
        ("", "int broken(", Rejected, "main.cpp:1"),
        ("#include <no_such_library.h>", "", NotEmulated, "the header no_such_library.h"),
        ("__global__ void k(int* x) { *x = __new_intrinsic(); }", "", NotEmulated, "the judge's compiler"),
    ],
)
def test_only_the_sources_own_errors_count_against_it(source, host, verdict, message):
    with pytest.raises(verdict, match=message):
        builder().compile(extension(source, host, no_implicit_headers=True))


@needs_nvcc
@pytest.mark.slow
def test_a_source_must_compile_for_every_architecture_that_it_names():
    source, own = (
        '__global__ void k() { asm("wgmma.fence.sync.aligned;"); }',
        "-gencode=arch=compute_90a,code=sm_90a",
    )
    assert builder().compile(extension(source, extra_cuda_cflags=[own], no_implicit_headers=True)).kernels
    both = [own, "-gencode=arch=compute_80,code=sm_80"]
    with pytest.raises(Rejected, match="sm_80"):
        builder().compile(extension(source, extra_cuda_cflags=both, no_implicit_headers=True))


@needs_nvcc
@pytest.mark.slow
def test_the_stand_in_gives_the_machine_code_of_torchs_own_headers():
    source = """
        template <typename T> __global__ void mix(const T* x, T* out, float scale, int n) {
          const int i = blockIdx.x * blockDim.x + threadIdx.x;
          if (i < n) { T sum = x[i] * scale + x[i + 1] / 3; sum += x[i] * x[i] - 0.5; out[i] = sum; }
        }
        __global__ void plain(const __half* x, float* out) { *out = std::max(__half2float(*x), fabsf(*out)); }
        at::Tensor launch(const at::Tensor& x) {
          auto out = at::empty_like(x);
          AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.scalar_type(), "mix", [&] {
            mix<<<1, 64>>>(x.data_ptr<scalar_t>(), out.data_ptr<scalar_t>(), 2, x.numel());
          });
          mix<at::BFloat16><<<1, 64>>>(x.data_ptr<at::BFloat16>(), out.data_ptr<at::BFloat16>(), 2, 1);
          return out;
        }"""
    built = extension(source)
    light, real = (machine_code(builder().build(built, "", kind).cubin) for kind in ("stand-in", "fewer"))
    assert len(set(real)) == 5 and light == real
