"""Reading inline assembly. tests/toolchains/hip/sound.hip runs it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.toolchains.gfx950.assembly import Instruction, Source, UnknownAssembly, read_assembly

BUILTINS = {"v_mov_b32", "v_max_f32", "v_add_u32", "mfma_scale_f32_16x16x128_f8f6f4", "s_barrier"}


def constant(value):
    return Source(None, 0, value)


def test_a_scaled_matrix_instruction_gets_its_formats_and_scale_bytes():
    modifiers = "op_sel:[1,0,0] op_sel_hi:[0,1,0] cbsz:4 blgp:2"
    text = f"v_mfma_scale_f32_16x16x128_f8f6f4 $0, $1, $2, $0, $3, $4 {modifiers}"
    (read,) = read_assembly(text, BUILTINS)
    operands = Source(1), Source(2), Source(0)
    assert read.sources == (*operands, *map(constant, (4, 2, 1)), Source(3), constant(2), Source(4))


@settings(derandomize=True, max_examples=50)
@given(
    st.sampled_from(["\\0A", "\\0A\\09", " \\0A  ", " ; why\\0A", "\\0As_waitcnt vmcnt(0) lgkmcnt(0)\\0A"]),
    st.sampled_from([", ", ",", " , "]),
    st.integers(-(2**31), 2**32 - 1),
)
def test_spacing_comments_and_waits_change_nothing(between, comma, number):
    lines = [f"v_mov_b32_e32 $0{comma}{number}", f"v_max_f32 $1{comma}-$|$0$|{comma}1.0", "s_barrier", ""]
    assert list(read_assembly(between.join(lines), BUILTINS)) == [
        Instruction("v_mov_b32", 0, (constant(number % 2**32),)),
        Instruction("v_max_f32", 1, (Source(0, 2**31 - 1, 2**31), constant(0x3F800000))),
        Instruction("s_barrier", None, ()),
    ]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("s_memrealtime $0", "the instruction s_memrealtime"),
        ("v_mov_b32 v3, $0", "the operand `v3`"),
        ("v_add_u32 $0, -$1, $2", "the operand `-%1`"),
        ("v_max_f32 $0, $1, $2 row_shr:1", "the modifier row_shr"),
        ("v_max_f32 $0, $1, $2 clamp", "clamp"),
        ("v_max_f32 $0, $1, $2 quad_perm:[1,0,3,2]", "quad_perm|operand"),
    ],
)
def test_what_would_be_misread_is_refused(text, named):
    with pytest.raises(UnknownAssembly, match=named):
        list(read_assembly(text, BUILTINS))
