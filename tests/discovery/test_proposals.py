"""What discovery finds in a file, and what it leaves alone."""

import ast
import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from toy import REPOSITORY
from variant_files import PROBLEM, S1, S2, SAVED_AS, fuzz, load, outcome, run_source, soup

from harness.discovery.copies import copy_files
from harness.discovery.proposal import MOST_KNOBS_A_SHAPE, propose
from harness.errors import UserError
from harness.project import Project
from harness.source.text import PythonText, normalised_source
from harness.variants.variant import load_variant

TRITON = """\
import triton
import triton.language as tl

@triton.jit
def add(x, n, BLOCK: tl.constexpr):
    tl.store(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), 0)
"""


def code_of(variant):
    return normalised_source(PythonText(variant.source, variant.path))


def marked(folder, text, siblings=None, problem=PROBLEM):
    original = load(folder, text, siblings)
    variant = propose(original, problem).marked
    assert code_of(variant) == code_of(original)
    return variant


@pytest.mark.parametrize(("stride", "is_a_knob"), [("tl.num_programs(0)", True), ("132", False)])
def test_a_bare_grid_size_is_a_knob_if_the_kernel_reads_it(tmp_path, stride, is_a_knob):
    text = (
        TRITON.replace("tl.arange(0, BLOCK)", stride) + "def custom_kernel(x):\n    add[(132,)](x, 1, 64)\n"
    )
    assert ("grid" in marked(tmp_path, text).knobs_for(S1)) == is_a_knob


def kernel(body, top=""):
    lines = "".join(f"    {line}\n" for line in body.split("\n"))
    return f"{top}\ndef custom_kernel(data):\n    m, k = data\n{lines}"


def cuda(source, python="return data"):
    return kernel(python, f'SRC = r"""\n#include <cuda_runtime.h>\n{source}\n"""')


def ties(variant):
    return sorted((knob.name, knob.default, knob.shape or "") for knob in variant.knobs)


@pytest.mark.parametrize(
    ("body", "name", "offered"),
    [
        ("BLOCK_N = 64\nreturn f(BLOCK_N)", "BLOCK_N", [16, 32, 64, 128, 256]),
        ("return f(num_warps=4)", "num_warps", [1, 2, 4, 8, 16]),
        ("return f({'num_stages': 2, 'seed': 1})", "num_stages", [1, 2, 3, 4]),
        ("return f({'NUM_KSPLIT': 1})", "NUM_KSPLIT", [1, 2, 3, 4, 6, 8, 12, 16]),  # 768 has the factor 3
        ("return f(BLOCK_M=32)", "BLOCK_M", [16, 32, 64]),  # m is at most 64
        ("return f(cache_modifier=None)", "cache_modifier", ["None", ".cg"]),
        ("sk = 2\nreturn f(split_k=sk)", "sk", [1, 2, 3, 4, 6, 8, 12, 16]),
        ("a, b = 7, 2\nreturn f(a, waves_per_eu=b)", "b", [0, 1, 2, 3, 4]),
        ("return f(['-O3', '-DUNROLL=4'])", "UNROLL", [f"-DUNROLL={n}" for n in (1, 2, 4, 8, 16)]),
        ("return f(block=(256, 1, 1))", "block", [64, 128, 256, 512, 1024]),
    ],
)
def test_python_knobs(tmp_path, body, name, offered):
    [knob] = marked(tmp_path, kernel(body)).knobs
    assert (knob.name, list(knob.values)) == (name, offered)


@pytest.mark.parametrize(
    "body",
    [
        "return f(SCALE_GROUP_SIZE=32, group_size=32, QUANT_BLOCK=32, WARP_SIZE=32, wave_size=64)",
        "return f(atol=1, EXP_MASK=255, HEAD_DIM=128, NUM_BINS=256, page_size=16, k=512, USE_FP8=True)",
        "BLOCK = 32\nreturn mxfp4(data, BLOCK)",
        "TILE = 16\nreturn f(scale_block=TILE)",
        "BLOCK_N = 64\nreturn data",
        "stages = 1\nstages += 1\nreturn stages",
        "return config.get('NUM_KSPLIT', 1)",
        "return f'{g(BLOCK_N=64)}'",
        "return f(BLOCK_N=64) + \\\n  1",
        "return f(BLOCK_N=64, text='''\n''')",
        "if m > 1000:\n    return f(BLOCK_N=64)",
    ],
)
def test_python_that_is_left_alone(tmp_path, body):
    assert marked(tmp_path, kernel(body, "def unused():\n    return f(num_warps=4)")).knobs == ()


def offered_and_listed(folder, text):
    proposal = propose(load(folder, text), PROBLEM)
    listed = [(setting.name, text.split("\n")[setting.line - 1]) for setting in proposal.unmarked]
    assert all(name in line for name, line in listed)
    return {knob.name: list(knob.values) for knob in proposal.marked.knobs}, [name for name, _ in listed]


@pytest.mark.parametrize(
    ("setting", "body"),
    [
        ("USE_STABLE_SOFTMAX = True", "if X:\n  data = data - data.max()"),
        ("USE_FP8 = 0", "return f(data, X)"),
        ("USE_DOUBLE = False", "return f(data) if X else f(data + 0)"),
        ("careful = True", "if not X:\n  return data"),
        ("TILE_MODE = 2", "if X == 1:\n  return data"),
        ("ALGORITHM = 'exact'", "if X in ('fast', 'rough'):\n  return data"),
        ("USE_LDS = False", "return f(data.half()) if X else f(data)"),
        ("USE_LDS = False", "return load_fp16(data) if X else load(data)"),
        ("USE_TMA = False", "return f(data, allow_tf32=True) if X else f(data, allow_tf32=False)"),
        ("USE_TMA = False", "return f(data, input_precision='tf32x3' if X else 'ieee')"),
        ("USE_LDS = False", "return f(data, torch.float16) if X else f(data)"),
        ("USE_PREFETCH = True", "return library(data, X)"),
        ("REFINE_STAGES = 3", "for i in range(1, X + 1):\n  data = f(data, i)"),
        ("ROWS_PER_BLOCK = 4", "def solve(n):\n  while g() < n: pass\nsolve(X)"),
    ],
)
def test_python_that_may_change_the_answer_is_listed_and_not_varied(tmp_path, setting, body):
    name = setting.split()[0]
    assert offered_and_listed(tmp_path, kernel(body.replace("X", name), setting)) == ({}, [name])


@pytest.mark.parametrize(
    ("setting", "body"),
    [
        ("#define USE_KAHAN 1", "\n#if X\nc = (t - s) - y;\n#endif\n"),
        ("constexpr bool ENABLE_BOUNDS = true;", "if (X && i >= n) return;"),
        ("#define USE_BARRIER 1", "if (X) __syncthreads();"),
        ("constexpr int kMode = 2;", "if constexpr (X == 1) g(); else h();"),
        ("#define USE_SMEM 0", "if (X) { __shared__ half t[8]; }"),
        ("#define NEWTON_STAGES 3", "for (int i = 0; i < X; i++) g();"),
    ],
)
def test_c_that_may_change_the_answer_is_listed_and_not_varied(tmp_path, setting, body):
    name = setting.replace(" =", "").split()[-2]
    text = cuda(f"{setting}\nvoid f() {{ {body.replace('X', name)} }}")
    assert offered_and_listed(tmp_path, text) == ({}, [name])


@pytest.mark.parametrize(
    "name", ["NEWTON_STEPS", "STEPS", "BLOCK_SWEEPS", "PANEL_PASSES", "SAMPLES_PER_BLOCK"]
)
def test_a_solvers_count_is_no_size(tmp_path, name):
    assert marked(tmp_path, kernel(f"return solve(data, {name})", f"{name} = 4")).knobs == ()


@pytest.mark.parametrize("name", ["ITERS", "REPEAT", "NUM_CHUNKS", "Q"])
def test_a_factor_of_a_grids_divisor_is_a_knob_whatever_its_name(tmp_path, name):
    top = f"{TRITON}WIDE = 512\n{name} = 1\nSPAN = WIDE * {name}"
    body = f"add[(triton.cdiv(len(data), SPAN),)](data, {name}, WIDE, **options)"
    offered, _ = offered_and_listed(tmp_path, kernel(body, top))
    assert offered == {"WIDE": [128, 256, 512, 1024, 2048], name: [1, 2, 3, 4]}
    source = f"#define {name} 2\n#define S (64 * {name})\nvoid f(int n) {{ g<<<(n + S - 1) / S, t>>>(); }}"
    assert offered_and_listed(tmp_path, cuda(source))[0] == {name: [1, 2, 3, 4, 8]}


def test_a_panels_width_is_a_knob_and_a_sampling_step_is_not(tmp_path):
    top = "def factor(a, nb):\n  for j in range(0, len(a), nb):\n    f(a[j : j + nb])\nEVERY = 16\n"
    body = "factor(data, 16)\nreturn max(data[i] for i in range(0, len(data), EVERY))"
    assert offered_and_listed(tmp_path, kernel(body, top))[0] == {"nb": [4, 8, 16, 32, 64]}
    source = (
        "#define NB 32\nvoid f(int n) { int nb = NB; for (int j = 0; j < n; j += nb) g<<<1, 32>>>(j, NB); }"
    )
    offered, _ = offered_and_listed(tmp_path, cuda(source))
    assert (offered["NB"], offered["threads"][0]) == ([8, 16, 32, 64, 128], 32)


@pytest.mark.parametrize(
    ("name", "body", "values"),
    [
        ("FAN", "return f(data, X)", [2, 4, 7]),
        ("FAN", "for _ in range(X, 0, -1):\n  data = f(data, X)", None),
        ("FAN", "return data[:X].sum() / X", None),
        ("FAN", "return f(data) if X == 4 else g(data)", None),
        ("NEWTON_STEPS", "return solve(data, X)", None),
        ("ITERS", "return solve(data, X)", None),
        ("SCALE_GROUP", "return f(data, X)", None),
    ],
)
def test_what_other_versions_vary_is_a_knob_unless_it_may_change_the_answer(toy, name, body, values):
    shared = "".join(f"def helper_{letter}(a, b):\n    return a + b\n" for letter in "abcdefgh")
    for value in (2, 7, 4):
        toy.add(f"v{value}", kernel(body.replace("X", name), f"{shared}{name} = {value}\nSAME = 3\nf(SAME)"))
    knobs = toy.run("knobs", "v4", "--json").json["knobs"]
    assert {knob["name"]: knob["values"] for knob in knobs} == ({name: values} if values else {})


def test_a_switch_that_only_moves_data_is_varied(tmp_path):
    source = "#define USE_LDG 1\nfloat f(float* x) { return USE_LDG ? __ldg(x) : *x; }"
    text = "USE_TMA = True\nUSE_KAHAN = True  # tune: False\n_READY = False\n_READY = True\n" + cuda(
        source, "if _READY and USE_KAHAN:\n  return desc.load(data) if USE_TMA else tl.load(data)"
    )
    offered = {"USE_TMA": [False, True], "USE_KAHAN": [False, True], "USE_LDG": [0, 1]}
    assert offered_and_listed(tmp_path, text) == (offered, [])


def test_a_block_that_the_reference_defines_is_left_alone(tmp_path):
    text = kernel("return f(BLOCK=128, BLOCK_N=128)")
    problem = replace(PROBLEM, files={"reference.py": "block_shape = (128, 128)"})
    assert ties(marked(tmp_path, text, problem=problem)) == [("BLOCK_N", 128, "")]


@pytest.mark.parametrize(
    ("top", "body"),
    [
        ("T = {(4, 512): {'BN': 32}, (64, 768): {'BN': 64}, (8, 8): {'BN': 16}}", "return T[m, k]"),
        ("T = {(304, 512, 4): dict(BN=32), (304, 768, 64): dict(BN=64)}", "return T[304, k, m]"),
        ("T = {512: ('a', 32), 768: ('b', 64)}", "name, BN = T.get(k, ('c', 16))\nreturn name, BN"),
        (
            "T = {'K=512': {'M_LEQ_8': {'BN': 32}, 'M_LEQ_64': {'BN': 16}}, "
            "'K=768': {'M_LEQ_8': {'BN': 16}, 'any': {'BN': 64}}}",
            "return T",
        ),
        ("", "BN = 32 if m <= 16 else 64\nreturn BN"),
        (
            "",
            "work = m * k\nif work < 4096 and ready():\n    return 0\nif not work > 4096:\n"
            "    return f(BN=32)\nreturn f(BN=64)",
        ),
        (
            "A = {'BN': 32}\nB = {'BN': 64}\ndef pick(K):\n    if K == 512: return A\n    return B",
            "return pick(k)",
        ),
    ],
)
def test_tables_and_branches_are_tied_to_their_shapes(tmp_path, top, body):
    assert ties(marked(tmp_path, kernel(body, top))) == [("BN", 32, "S1"), ("BN", 64, "S2")]


def test_a_name_that_only_looks_like_an_argument_ties_nothing(tmp_path):
    variant = marked(tmp_path, kernel("k = k // 2\nreturn f(BN=32) if k == 256 else f(BN=64)"))
    assert ties(variant) == [("BN", 32, ""), ("BN_2", 64, "")]
    assert "f(BN=16) if k == 256 else f(BN=128)" in variant.render(S1, {"BN": 16, "BN_2": 128}).source


def test_a_triton_launch_gains_options_and_keeps_its_grid_in_step(tmp_path):
    variant = marked(tmp_path, kernel("add[((k + 255) // 256,)](data, k, BLOCK=256)", TRITON))
    assert list(variant.space(S1).domains) == ["BLOCK", "num_warps"]
    source = variant.render(S1, {"BLOCK": 512, "num_warps": 8}).source
    assert "add[((k + 511) // 512,)](data, k, BLOCK=512, num_warps=8)" in source


def test_a_constant_that_divides_a_grid_is_a_block_size(tmp_path):
    variant = marked(
        tmp_path,
        kernel("add[(triton.cdiv(k, W),)](data, k, W, **options)", "def add(x, n, B): pass\nW = 256"),
    )
    assert ties(variant) == [("W", 256, "")]


@pytest.mark.parametrize(
    ("top", "configs", "count"),
    [
        ("", "[Config({'BLOCK': 64}), Config({'BLOCK': 128}, num_warps=8)]", 2),
        ("SIZES = [1, 2, 4]", "[Config({'BLOCK': b}, w) for b in SIZES for w in (2, 4) if b * w < 16]", 5),
        ("def all():\n  c = []\n  for b in range(3):\n    c.append(Config(b))\n  return c", "all()", 3),
    ],
)
def test_an_autotuners_list_becomes_one_choice(tmp_path, top, configs, count):
    stand_ins = "Config = lambda *a, **k: (a, k)\nautotune = lambda configs, key: lambda f: configs"
    text = kernel(
        "return add[1](data)", f"{stand_ins}\n{top}\n@autotune({configs}, key=['n'])\ndef add(x): pass"
    )
    proposal = propose(load(tmp_path, text), PROBLEM)
    assert proposal.marked.space(S1).domains == {"config": (*range(count), "None")}
    assert proposal.constraints == ["config is not None"]
    chosen = [run_source(proposal.marked.render(S1, {"config": one}).source)["add"] for one in range(count)]
    assert chosen == [[one] for one in run_source(text)["add"]]


C_KERNEL = """
#define WAVE_SIZE 64
#define UNUSED_TILE 8
#define NUM_WAVES 4  // naïve
#define THREADS 256
constexpr int kScaleBlock = 32, kStages = 2;
template <int BM, int UNROLL = 4>
__global__ void __launch_bounds__(256, 2) gemm(float* x, int m) {
  __shared__ float tile[kStages][NUM_WAVES * WAVE_SIZE * kScaleBlock];
  int stages = 1;
#pragma unroll 2
  for (int i = 0; i < BM * UNROLL; i += blockDim.x, ++stages) x[i] = 0;
}
void run(float* x, int m) {
  if (m <= 16) gemm<16><<<(m + 255) / 256, THREADS>>>(x, m);
  else gemm<64><<<1, THREADS>>>(x, m);
}
"""


def test_c_knobs(tmp_path):
    variant = marked(tmp_path, cuda(C_KERNEL))
    assert ties(variant) == [
        ("BM", 16, "S1"),
        ("BM", 64, "S2"),
        ("NUM_WAVES", 4, ""),
        ("UNROLL", 4, ""),
        ("kStages", 2, ""),
        ("min_blocks", 2, ""),
        ("unroll", 2, ""),
    ]
    source = variant.render(S1, {"NUM_WAVES": 8, "BM": 32}).source
    for expected in ("THREADS 512 ", "__launch_bounds__(512, 2)", "gemm<32><<<(m + 511) / 512,", "gemm<64>"):
        assert expected in source


@pytest.mark.parametrize(
    "python",
    [
        "BLOCK = 256\nreturn launch((k + BLOCK - 1) // BLOCK, BLOCK)",
        "return f(grid=((k + 255) // 256, 1, 1), block=(256, 1, 1))",
        "return twice((1,), (256,), data)",
        "return module.run(data, 256)",
    ],
)
def test_python_agrees_with_the_c_that_it_launches(tmp_path, python):
    source = "#define BLOCK 256\n__global__ void twice(float* x) { x[blockIdx.x * BLOCK] = 2; }\n"
    variant = marked(
        tmp_path, cuda(f"{source}void run(float* x, int threads) {{ start(twice, x); }}", python)
    )
    assert ties(variant) == [("BLOCK", 256, "")]
    assert code_of(load(tmp_path, variant.render(S1, {"BLOCK": 128}).source)) == code_of(variant).replace(
        "256", "128"
    ).replace("255", "127")


def test_a_librarys_setting_does_not_follow_the_c_by_chance(tmp_path):
    source = "#define BLOCK_N 64\n__global__ void f(float* x) { x[BLOCK_N] = 2; }"
    variant = marked(tmp_path, cuda(source, "return gemm(config={'BLOCK_N': 64})"))
    assert ties(variant) == [("BLOCK_N", 64, ""), ("BLOCK_N_2", 64, "")]


@pytest.mark.parametrize(
    "source",
    [
        "__global__ void f(float* x) { x[threadIdx.x & 63] = 0; }\nvoid run() { f<<<1, 64>>>(0); }",
        "#define TILE_N 16\n__global__ void f() { __builtin_amdgcn_mfma_f32_16x16x32_bf16(TILE_N); }",
        "constexpr int kPassSteps = 2;\nvoid f() { int order[kPassSteps] = {1, 0}; }",
        "#if A\n#define USE_WIDE 1\n#else\n#define USE_WIDE 0\n#endif\nint f() { return USE_WIDE; }",
        "#define F(x) \\\n  int threads = 256; \\\n  g(threads)\nvoid f() { F(1); }",
        "/* #define TILE 16 */\nconstexpr int TILE_K = 64; /* open\n*/\nint f() { return TILE + TILE_K; }",
    ],
)
def test_c_that_is_left_alone(tmp_path, source):
    assert marked(tmp_path, cuda(source)).knobs == ()


def test_a_launch_with_bare_numbers(tmp_path):
    source = """
__global__ void sum(float* x) { x[blockIdx.x * 256 + threadIdx.x] = gridDim.x; }
void run(float* x, int n) {
  int blocks = (n + 255) / 256;
  if (blocks > 1024) blocks = 1024;
  hipLaunchKernelGGL(sum, dim3(blocks), dim3(256), 0, 0, x);
}"""
    variant = marked(tmp_path, cuda(source))
    rendered = code_of(load(tmp_path, variant.render(S1, {"threads": 128, "blocks": 512}).source))
    assert rendered == code_of(variant).replace("256", "128").replace("255", "127").replace("1024", "512")


def test_each_branchs_launch_follows_its_own_template_arguments(tmp_path):
    source = """
template <int BLOCK_M, int NUM_WARPS> __global__ void f() { g(BLOCK_M, NUM_WARPS); }
#define RUN(SIZE, STAGES) h<SIZE, STAGES>()
void run(int m) {
  if (m < 8) {
    dim3 grid(m / 16);
    f<16, 4><<<grid, 4 * WARP_SIZE>>>();
  } else {
    dim3 grid(m / 16);
    f<16, 2><<<grid, 2 * WARP_SIZE>>>();
    RUN(512, 3);
  }
}"""
    variant = marked(tmp_path, cuda(source))
    assert variant.space(S2).default == {"BLOCK_M": 16, "NUM_WARPS": 2, "STAGES": 3}
    rendered = variant.render(S2, {"BLOCK_M": 32, "NUM_WARPS": 8}).source
    for expected in ("grid(m / 16)", "f<16, 4><<<grid, 4 *", "grid(m / 32)", "f<32, 8><<<grid, 8 *"):
        assert expected in rendered


def test_a_macros_calls_are_a_table(tmp_path):
    source = (
        "#define RUN(K_, STAGES) if (k == K_) h<STAGES>();\nvoid run(int k) {\nRUN(512, 2)\nRUN(768, 3)\n}"
    )
    assert ties(marked(tmp_path, cuda(source))) == [("STAGES", 2, "S1"), ("STAGES", 3, "S2")]


def test_limits_that_the_c_states_become_constraints(tmp_path):
    source = """
constexpr int kWarpsM = 2, kWarpsK = 2, kThreads = 32 * kWarpsM * kWarpsK;
template <int kWarpsM> struct Other { static_assert(kWarpsM == 2); };
__global__ void __launch_bounds__(kThreads) f() { static_assert(512 % kThreads == 0, "whole"); }"""
    constraints = propose(load(tmp_path, cuda(source)), PROBLEM).constraints
    assert constraints == ["512 % (32 * kWarpsM * kWarpsK) == 0", "32 * kWarpsM * kWarpsK <= 1024"]


@pytest.mark.parametrize(
    "written",
    [
        'f"""\n#define TILE 16\nint f() {{ return TILE + {1 + 2}; }}\n"""',
        '("#define TILE 16\\n"\n "extern \\"C\\" int f() { return TILE; }\\n")',
        '"""\n#define TILE 16\nint f() { printf("é\\\\n"); return TILE; }\n"""',
    ],
)
def test_c_in_any_kind_of_string(tmp_path, written):
    variant = marked(tmp_path, kernel("return SRC", f"SRC = {written}"))
    source = run_source(variant.render(S1, {"TILE": 32}).source)["SRC"]
    assert (
        source.strip().split("\n")[0].startswith("#define TILE 32 ")
        and "return TILE" in source.split("\n", 1)[1]
    )


def test_marks_that_it_has_are_kept_and_headers_are_a_last_resort(tmp_path):
    siblings = {"k.h": "#define TILE 16\n"}
    source = '#include "k.h"\nint f() { return TILE; }'
    assert ties(marked(tmp_path, cuda(source), siblings)) == [("TILE", 16, "")]
    variant = marked(tmp_path, cuda(source, "f(BN=32)  # tune: 7\nreturn f(BN=64)"), siblings)
    assert ties(variant) == [("BN", 32, ""), ("BN_2", 64, "")] and variant.knobs[0].values == (7, 32)


def test_a_long_list_of_settings_gives_whole_rows_first(tmp_path):
    rows = "dict(BM=16, BN=64, num_warps=4, num_stages=2),\n" * 40
    domains = marked(tmp_path, kernel("return ROWS", f"ROWS = [\n{rows}]")).space(S2).domains
    assert len(domains) == MOST_KNOBS_A_SHAPE and {"num_stages", "num_stages_2"} <= domains.keys()


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_gives_the_same_knobs_however_it_was_saved(tmp_path, form):
    text = cuda(C_KERNEL, "größe = 'µ'; return f(BLOCK_K=128, cache_modifier='.cg')")
    clean = marked(tmp_path, text)
    clean.path.write_bytes(SAVED_AS[form](text))
    saved = propose(load_variant("v1", clean.path, PROBLEM), PROBLEM).marked
    assert [(one.name, one.line, one.values) for one in saved.knobs] == [
        (one.name, one.line, one.values) for one in clean.knobs
    ]


def test_every_shipped_variant_can_be_marked():
    for name in ("amd-mxfp4-mm", "matmul_v2"):
        project = Project.open(REPOSITORY, name)
        for variant in project.registry.variants():
            found = propose(variant, project.problem).marked
            assert code_of(found) == code_of(variant) and len(found.knobs) >= len(variant.knobs)


C_PIECES = (
    *(
        "#define TILE 16\n",
        "constexpr int kWarps = 4",
        "int threads = 128",
        "#pragma unroll 4\n",
        "dim3 block(",
    ),
    *(
        "void f(int split) {",
        "template <int BM>",
        "f<32>",
        "<<<",
        ">>>",
        "(n + 127) / 128",
        "static_assert(",
        "if (m < 8)",
    ),
    *(
        "TILE",
        "kWarps",
        "threads",
        "128",
        " * ",
        "blockIdx.x",
        "__launch_bounds__(",
        "?",
        ":",
        "[",
        "]",
        " = ",
    ),
    *(";", ",", "(", ")", "{", "}", "\n", "\\\n", "//", "/*", "*/", "é", "'"),
)
NAMES = st.sampled_from(["BM", "num_warps", "sk", "split_k", "cache_modifier", "grid", "S1"])
EXPRESSIONS = st.recursive(
    st.sampled_from(["4", "64", "-8", "0x20", "None", "'.cg'", "'8'", "m", "True"]) | NAMES,
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            [
                *("({1}, {2})", "{{'{0}': {1},\n 512: {2}}}", "f({1}, {0}={2})", "({1} if m < 8 else {2})"),
                *("add[{1},]({2})", "cdiv({1}, {2})", "(({1} + 63) // 64)", "[{1}][0]", "{0}.get({1}, {2})"),
            ]
        ),
        NAMES,
        inner,
        inner,
    ),
    max_leaves=8,
)


def check_marks(folder, text):
    original = outcome(lambda: load(folder, text))
    if not isinstance(original, UserError):
        variant = (proposal := propose(original, PROBLEM)).marked
        [copy] = copy_files(proposal, PROBLEM, folder / "copy.py").values()
        assert load(folder, copy).text == original.source
        for shape in (S1, S2):
            config = variant.space(shape).sample(random.Random(0))
            rendered = variant.render(shape, config).source
            ast.parse(rendered)
            assert variant.can_give(normalised_source(PythonText(rendered, variant.path)))
            assert load(folder, rendered).complete(shape, {}) == config


@pytest.mark.slow
@fuzz
@given(soup(*C_PIECES), soup(*C_PIECES))
def test_any_c_is_marked_without_a_change_of_code(tmp_path, outside, inside):
    source = f"{outside}\nvoid g() {{ {inside} h(TILE, kWarps, threads); }}"
    check_marks(tmp_path, cuda(source.encode(errors="replace").decode()))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@fuzz
@given(NAMES, EXPRESSIONS, EXPRESSIONS)
def test_any_python_is_marked_without_a_change_of_code(tmp_path, name, first, second):
    check_marks(tmp_path, kernel(f"{name} = {first}\nreturn f({name}, {second})", TRITON))
