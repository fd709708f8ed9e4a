"""The gfx950 emulator on small kernels: planted faults are caught, and sound kernels give their answers."""

import ctypes
import functools
import re
from pathlib import Path

import pytest
import torch
from emulated import needs_clang, new_emulation, shared_cache

from harness.toolchains.errors import Fault, NotEmulated, Rejected
from harness.toolchains.gfx950.build import Builder
from harness.toolchains.gfx950.toolchain import find_clang

pytestmark = [pytest.mark.slow, needs_clang]
SOURCES = Path(__file__).with_name("hip")
LANES = torch.arange(64, dtype=torch.int32)
FP4 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


@functools.cache
def library(name):
    source = (SOURCES / f"{name}.hip").read_text()
    given = {
        "name": name,
        "cuda_sources": source,
        "extra_include_paths": [SOURCES],
        "is_python_module": False,
    }
    return ctypes.CDLL(new_emulation().load_inline(given, shared_cache() / f"{name}.so"))


def outputs(source, name, values=None, size=1024):
    """One for each call, and each call has another order of waves."""
    values = torch.arange(size, dtype=torch.int32) if values is None else values

    def launch(data):
        out = torch.zeros(size, dtype=torch.int32, device="cuda")
        getattr(library(source), name)(ctypes.c_void_p(data[0].data_ptr()), ctypes.c_void_p(out.data_ptr()))
        return out

    library(source)
    kernel = new_emulation().watched(launch)
    while True:
        yield kernel((values,))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (
            "read_past_end",
            r"global read of 4 bytes at offset 1024 of data\[0\].* has 1024 bytes, in thread 255 .*\n"
            r"  at kernels.hip:4: .*from\[index\].*\n  from kernels.hip:6: .*fetch\(in, T \+ 1\)",
        ),
        ("read_before_start", r"global read of 4 bytes at offset -4 of data\[0\]"),
        (
            "write_past_end",
            r"global write .* offset 1024 of a tensor of int32 \(256,\).*workgroup \(1, 0, 0\)",
        ),
        ("vector_straddles_end", "read of 16 bytes at offset 1016"),
        ("null_pointer", "far from any tensor"),
        ("lds_into_neighbour", "out-of-bounds LDS write .* offset 256 of `first`"),
        ("dynamic_lds_past_end", "LDS write .* of dynamic LDS, which has 128 bytes"),
        ("unwritten_lds", r"unwritten LDS at offset 400 of `tile`.*\n.*out\[T\] = tile\[T\]"),
        ("lds_of_another_workgroup", r"unwritten LDS.*workgroup \(1, 0, 0\)"),
        ("no_barrier_after_write", r"missing barrier: an LDS read.*\n.*T % 64.*\n.*write:\n.*tile\[T\] = in"),
        ("no_barrier_before_reuse", "missing barrier"),
        ("barrier_in_half_a_wave", r"divergent barrier: only 32 of 64.*\n.*T < 32"),
        ("barrier_in_one_wave", "divergent barrier: .* skipped, in wave 1"),
        ("barrier_in_uneven_loop", "divergent barrier: waves wait at different barriers"),
        ("matrix_in_half_a_wave", "matrix instruction is reached by only 32"),
        ("trap", "trapped"),
        ("fails_an_assertion", r"trapped, in thread 40 .*\n.*assert\(in"),
        ("too_much_lds", "200000 bytes of LDS"),
        ("too_many_threads", "128 threads in a workgroup, but allows 64"),
    ],
)
def test_a_planted_fault_is_caught(name, message):
    with pytest.raises(Fault, match=message):
        next(outputs("faults", name, size=256))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("assembly", r"inline assembly with the instruction v_bcnt_u32_b32\n.*v_bcnt"),
        ("unknown_builtin", r"llvm.amdgcn.s.memtime\n.*__builtin_amdgcn_s_memtime"),
        ("fp8_matrix", "FP8"),
        ("waits_for_a_workgroup", "waits for another"),
    ],
)
def test_what_cannot_be_emulated_is_named(name, message):
    with pytest.raises(NotEmulated, match=message):
        next(outputs("faults", name, size=256))


EXCHANGED = [
    *(lane ^ 5 for lane in range(64)),
    *(lane + 3 * (lane % 16 < 13) for lane in range(64)),
    *(lane - 2 * (lane >= 2) for lane in range(64)),
    *(lane // 8 * 8 + 3 for lane in range(64)),
    *((lane - 1) % 64 for lane in range(64)),
    *[9] * 64 + [0] * 20 + [20] * 44,
    *(lane ^ 16 for lane in range(64)),
    *(lane ^ 1 for lane in range(64)),
    *(lane - 2 if lane % 16 >= 2 and lane < 48 else -1 for lane in range(64)),
]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("coordinates", range(360)),
        ("both_kinds_of_lds", range(254, -1, -2)),
        ("lockstep_needs_no_barrier", [thread ^ 63 for thread in range(128)]),
        ("early_return", [*range(99, -1, -1), *[-1] * 92]),
        ("meets_after_uneven_loops", [3 * (64 + 1000 * votes) + 10 for votes in (0, 48, 80, 96)] * 16),
        ("flag_between_waves", [7] * 64),
        ("exchanges", EXCHANGED),
        ("atomics", [600, 99, torch.tensor(150.0).view(torch.int32).item(), 42]),
        ("buffers", range(10)),
        ("unaligned_vector", range(5)),
        ("assembly_not_reached", [min(lane, 5) for lane in range(64)]),
        ("private_array", [lane * lane for lane in range(64)]),
        ("plain_cpp", [2 * (3, 1, 4, 1, 5)[lane % 5] + 8 for lane in range(64)]),
        (
            "assembly",
            [value for lane in range(64) for value in (max(lane, 9), 3 * lane + 1, lane ^ 1, 0x40003F80)],
        ),
        ("straight_into_lds", [*range(255, -1, -1), *range(96), *[0] * 32]),
        ("lds_by_number", range(63, -1, -1)),
        ("arguments", [107 - 3 * lane for lane in range(64)]),
    ],
)
def test_a_sound_kernel_is_right_in_every_order(name, expected):
    for out, _ in zip(outputs("sound", name), range(4), strict=False):
        assert out.tolist() == [*expected, *[0] * (1024 - len(expected))]


def test_each_call_has_another_order_of_waves_and_workgroups():
    orders = [out[:16].tolist() for out, _ in zip(outputs("sound", "last_writer"), range(4), strict=False)]
    assert orders[:2] == [list(range(16)), list(range(15, -1, -1))]
    assert len(set(map(tuple, orders))) == 4


def test_fp4_conversions_round_ties_to_even_and_keep_the_other_bytes():
    values = torch.arange(-64, 64) / 8
    distances = (values.abs()[:, None] - FP4[:8]).abs() + torch.arange(8) % 2 * 1e-3
    codes = distances.argmin(1) + 8 * (values < 0)
    out = next(outputs("sound", "fp4_conversions", values * 4))
    pairs = (codes[0::2] + 16 * codes[1::2]).tolist()
    assert out[256:320].view(torch.uint8).reshape(64, 4).tolist() == [
        [255, pair, pair, 255] for pair in pairs
    ]
    assert torch.equal(out[:256], (4 * FP4[codes]).repeat(2).view(torch.int32))


def assert_product(name, words, a, b):
    """`a` and `b` hold a row of values for each lane."""
    side = int(re.search(r"_(\d+)x", name)[1])
    a, b = (torch.cat(operand.float().split(side), dim=1) for operand in (a, b))
    sums = next(outputs("sound", name, words)).view(torch.float32)[: side * side].reshape(64, -1)
    lane, index = LANES[:, None], torch.arange(sums.shape[1])
    assert torch.equal(sums, (1 + a @ b.T)[8 * (index // 4) + 4 * (lane // side) + index % 4, lane % side])


@pytest.mark.parametrize("form", ["16x16x128_f8f6f4", "32x32x64_f8f6f4", "16x16x128_in_assembly"])
def test_scaled_matrix_instructions_take_the_chosen_scale_byte(form):
    torch.manual_seed(0)
    codes, scales = torch.randint(16, (2, 64, 32)), torch.randint(125, 129, (2, 64, 4))
    words = torch.cat([(codes[..., 0::2] + 16 * codes[..., 1::2]).flatten(), scales.flatten()]).byte()
    a, b = (FP4[codes[side]] * 2.0 ** (scales[side, :, [byte]] - 127) for side, byte in enumerate((1, 3)))
    assert_product(f"mfma_scale_f32_{form}", words, a, b)


@pytest.mark.parametrize(
    "form", ["16x16x32_bf16", "32x32x16_bf16", "16x16x16bf16_1k", "32x32x8bf16_1k", "16x16x32_f16"]
)
def test_plain_matrix_instructions(form):
    torch.manual_seed(0)
    values = torch.randint(-8, 8, (2, 64, 8)).to(torch.bfloat16 if "bf16" in form else torch.float16)
    assert_product(f"mfma_f32_{form}", values, *values[..., : 4 if form.endswith("1k") else 8])


def test_maths_is_about_as_accurate_as_a_float():
    x = torch.cat([torch.linspace(-4, 4, 60), torch.tensor([1e-6, -1e-3, 0.19, 20])])
    functions = [torch.tanh, torch.erf, torch.expm1, lambda x: x.abs().log1p(), lambda x: x**3, torch.sin]
    got = next(outputs("sound", "maths", x)).view(torch.float32)[: 64 * len(functions)]
    torch.testing.assert_close(got, torch.cat([one(x) for one in functions]), rtol=3e-6, atol=0)


def test_the_narrow_floats_round_as_torchs_do():
    x = torch.randn(64, generator=torch.Generator().manual_seed(0)) * 50
    half, brain = x.half(), x.bfloat16()
    expected = [half * half, half.float() * 0.1, brain + brain * brain, brain, brain / 3, half - 1]
    got = next(outputs("sound", "narrow_floats", x)).view(torch.float32)[: 64 * len(expected)]
    assert torch.equal(got, torch.cat([one.float() for one in expected]))


def compiled(source):
    return Builder(find_clang(), shared_cache()).compile(source)


def test_resources_and_the_isa_are_those_of_gfx950():
    result = compiled("""
        __global__ void light(float* x) { __shared__ float s[256]; s[threadIdx.x] = *x; *x = s[int(x[1])]; }
        __global__ void heavy(volatile float* x) {
          float held[160];
          _Pragma("unroll") for (int i = 0; i < 160; i++) held[i] = x[i];
          _Pragma("unroll") for (int i = 0; i < 160; i++) x[i] = held[i];
        }""")
    light, heavy = result.kernels
    assert (light.kernel, light.lds_bytes, light.occupancy, light.spills) == ("light", 1024, 8, False)
    assert heavy.spills and heavy.vgpr_spills and light.vgprs < heavy.vgprs
    assert "ds_write_b32" in result.isa.read_text()


@pytest.mark.parametrize(
    ("source", "verdict", "message"),
    [
        ("__global__ void k(int* x) { *x = typo; }", Rejected, "kernels.hip:1:.*'typo'"),
        ("__global__ void k(int* x) { *x = __builtin_amdgcn_typo(); }", Rejected, "__builtin_amdgcn_typo"),
        ("__global__ void k(int* x) { __shared__ int s[50000]; s[*x] = 1; *x = s[9]; }", Rejected, "exceeds"),
        ("__device__ int f(); __global__ void k(int* x) { *x = f(); }", Rejected, "undefined"),
        ("#include <hip/hip_fp8.h>\n__hip_fp8_e4m3 x;", NotEmulated, "the header hip/hip_fp8.h"),
        ("#include <hip/hip_fp8.h>\nint x = (1;", Rejected, "kernels.hip:2:.*expected"),
        ('#include "mine.h"', NotEmulated, "the header mine.h"),
        ("__global__ void k(float* x) { *x = __fmul_rz(1, *x); }", NotEmulated, "__fmul_rz"),
        ("__global__ void k(float* x) { *x = lgammaf(*x); }", NotEmulated, "lgammaf"),
        ("__global__ void k(float4* x) { x[0] = -x[1]; }", NotEmulated, "our stand-in"),
        ("void f() { hipGraph_t graph; }", NotEmulated, "hipGraph_t"),
    ],
)
def test_only_the_sources_own_errors_count_against_it(source, verdict, message):
    with pytest.raises(verdict, match=message):
        compiled(source)
