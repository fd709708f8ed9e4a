"""The Triton and Gluon variants: compiled without a GPU, interpreted where Triton can, and run on Hopper."""

import os
import random
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from mxfp4 import assert_matches_golden, golden_files, load_kernel, load_module, problem, reference, registry
from test_cuda_variants import ODD_SHAPES, label, needs_hopper, on_gpu, random_input

pytestmark = pytest.mark.slow

triton = pytest.importorskip("triton")

HOPPER, GFX950 = ("cuda", 90, 32), ("hip", "gfx950", 64)
SPLIT_S2 = {"SPLIT": 7}


@pytest.fixture
def compiled_for(monkeypatch, tmp_path):
    """Has every launch compile for a card that is not there, and stop short of running."""
    from triton.backends.compiler import GPUTarget
    from triton.runtime import driver
    from triton.runtime.jit import JITFunction

    def compile_variant(target, name, config):
        card = SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda _: 0,
            get_current_target=lambda: GPUTarget(*target),
        )
        kernels, run = [], JITFunction.run
        monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
        monkeypatch.setattr(driver, "_active", card)
        monkeypatch.setattr(
            JITFunction,
            "run",
            lambda *args, **options: kernels.append(run(*args, **options | {"warmup": True})),
        )
        load_kernel(name, "S2", config, tmp_path)(random_input(16, 64, 7168))
        return kernels

    return compile_variant


def test_on_hopper_the_product_is_widened_to_bf16(compiled_for):
    multiply, add_parts = compiled_for(HOPPER, "v012", SPLIT_S2)
    assert "bf16.bf16" in multiply.asm["ptx"] and add_parts.asm["cubin"]


@pytest.mark.parametrize(
    ("config", "instruction"), [({}, "16x16x128"), ({"MFMA_SIDE": 32, "BLOCK_M": 32}, "32x32x64")], ids=label
)
def test_on_gfx950_it_is_the_scaled_instruction(compiled_for, config, instruction):
    (multiply,) = compiled_for(GFX950, "v013", config)
    assert f"v_mfma_scale_f32_{instruction}_f8f6f4" in multiply.asm["amdgcn"]
    assert "; ScratchSize: 0" in multiply.asm["amdgcn"]


def test_the_gates_keep_their_memory_order(compiled_for):
    (kernel,) = compiled_for(HOPPER, "v014", {})
    ptx = kernel.asm["ptx"]
    assert all(order in ptx for order in ("gpu.acq_rel.add", "gpu.release.exch", "gpu.acquire", "mma.sync"))


def test_the_quantiser_gives_the_references_bytes(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    import triton.language as tl

    module = load_module("v012", "S1", {}, tmp_path)

    @triton.jit
    def encode(values, largest, codes, scales, scale_byte: tl.constexpr, fp4_code: tl.constexpr):
        places = tl.program_id(0) * 4096 + tl.arange(0, 4096)
        byte = scale_byte(tl.load(largest + places))
        tl.store(scales + places, byte)
        tl.store(codes + places, fp4_code(tl.load(values + places), byte))

    generator = torch.Generator().manual_seed(0)
    sizes = 2.0 ** torch.randint(-130, 120, (1024, 1), generator=generator).double()
    a = (torch.randn(1024, 32, generator=generator) * sizes).bfloat16()
    largest = a.float().abs().amax(1, keepdim=True).repeat(1, 32)
    codes, scales = (torch.empty(a.shape, dtype=torch.uint8) for _ in range(2))
    encode[(8,)](a.float(), largest, codes, scales, module.scale_byte, module.fp4_code)
    expected_codes, expected_scales = reference.quantise(a)
    assert torch.equal(codes[:, ::2] | codes[:, 1::2] << 4, expected_codes)
    assert torch.equal(scales[:, :1], expected_scales)


def sampled(name, shape):
    return name, shape.name, registry.find(name).space(shape).sample(random.Random(0))


@needs_hopper
@pytest.mark.parametrize(
    ("name", "shape", "config"),
    [
        ("v012", "S2", SPLIT_S2),
        ("v014", "S2", {}),
        *(sampled(name, problem.shapes[4]) for name in ("v012", "v014")),
    ],
    ids=label,
)
def test_it_is_right_on_golden_vectors_and_odd_shapes(name, shape, config, tmp_path):
    kernel = load_kernel(name, shape, config, tmp_path)
    for path in golden_files():
        assert_matches_golden(kernel, path, "cuda")
    for case in ODD_SHAPES:
        data = random_input(*case)
        assert torch.equal(kernel(on_gpu(data)).cpu(), reference.ref_kernel(data))


@needs_hopper
def test_the_gates_hold_for_ten_thousand_calls_with_changing_inputs(tmp_path):
    kernel = load_kernel("v014", "S6", {}, tmp_path)
    inputs = [reference.generate_input(**problem.shapes[5].args | {"seed": seed}) for seed in range(7)]
    answers = list(map(reference.ref_kernel, inputs))
    wrong = torch.zeros((), dtype=torch.int64, device="cuda")
    for call in range(10_000):
        wrong += (kernel(inputs[call % 7]) != answers[call % 7]).sum()
    assert wrong.item() == 0


@pytest.mark.parametrize("config", [{}, {"SPLIT": 2, "BLOCK_K": 128, "BLOCK_N": 32}], ids=label)
def test_the_interpreted_product_matches_the_golden_vectors(config, tmp_path, monkeypatch):
    from triton.runtime.interpreter import InterpreterBuilder

    if not hasattr(InterpreterBuilder, "create_dot_scaled") or not golden_files():
        pytest.skip("needs the golden vectors, and a Triton whose interpreter has dot_scaled (3.9)")
    script = f"""
import pathlib, torch
from mxfp4 import golden_case, golden_files, load_kernel
kernel = load_kernel("v012", "S2", {config!r}, pathlib.Path({str(tmp_path)!r}))
for path in golden_files():
    data, expected = golden_case(path)
    # One step of bf16: the interpreter cuts a float32 short, where a GPU rounds it.
    torch.testing.assert_close(kernel(data), expected, rtol=2**-7, atol=0.01)
"""
    monkeypatch.setenv("TRITON_INTERPRET", "1")  # its own library reads this when it is imported
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:3000]
