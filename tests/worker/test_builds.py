"""The build cache, through the real `load_inline`: what is compiled, and whose code then runs."""

import json
import os
from pathlib import Path

import pytest
import torch
from emulated import needs_nvcc
from toy import cpp_kernel, python_kernel

from harness.worker.building.compiler_cache import CompilerCache

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("three_rounds")]

# It stands in for torch's header, which takes a minute to compile, and binds through Python's own API.
BINDING = """
#include <Python.h>
extern "C" int tile();
static PyObject* call(PyObject*, PyObject*) { return PyLong_FromLong(tile()); }
static PyMethodDef methods[] = {{"tile", call, METH_NOARGS, nullptr}, {}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "toy", nullptr, -1, methods};
#define INIT(name) PyInit_##name
#define PYBIND11_MODULE(name, m) PyMODINIT_FUNC INIT(name)()
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { return PyModule_Create(&definition); }
"""
# With no GPU toolkit to build `cuda_sources`, the kernel's source joins the build as a second C++ file.
WITH_A_BINDING = f'''\
import os
from torch.utils import cpp_extension

TILE = 1  # tune: 1..3
jit_compile = cpp_extension._jit_compile


def with_the_kernel(name, sources, *args, **kwargs):
    kernel = os.path.join(os.path.dirname(sources[0]), "kernel.cpp")
    with open(kernel, "w") as file:
        file.write('extern "C" int tile() {{ return %d; }}' % TILE)
    return jit_compile(name, [*sources, kernel], *args, **kwargs)


cpp_extension._jit_compile = with_the_kernel
MODULE = cpp_extension.load_inline(f"toy_{{TILE}}", r"""{BINDING}""", no_implicit_headers=True)
cpp_extension._jit_compile = jit_compile


def custom_kernel(data):
    assert MODULE.tile() == TILE
    return 2 * data[0] + data[1]
'''


def test_one_source_on_two_shapes_and_a_rerun_is_one_build(toy):
    toy.add("built", cpp_kernel())
    toy.wrap_compiler()
    for _ in range(2):
        assert toy.tune(shape="all").status == 0
    assert toy.rows(stage="confirm").groupby(["run", "shape"]).ngroups == 4
    assert len(toy.compiles()) == 1


def test_files_that_share_an_extension_name_each_run_their_own_code(toy):
    toy.add("a_right", cpp_kernel())
    toy.add("b_wrong", cpp_kernel("out[i] = 3 * x[i] + y[i];"))
    toy.add("c_knob", cpp_kernel("out[i] = SCALE * x[i] + y[i];", "#define SCALE 2  // tune: 2, 4"))
    assert toy.tune("--jobs", "2").status == 0
    rows = toy.rows()
    assert set(zip(rows.variant, rows.config, rows.status, strict=True)) == {
        ("a_right", "{}", "ok"),
        ("b_wrong", "{}", "wrong"),
        ("c_knob", '{"SCALE": 2}', "ok"),
        ("c_knob", '{"SCALE": 4}', "wrong"),
    }


def test_a_binding_is_compiled_once_for_all_configurations(toy):
    toy.add("bound", WITH_A_BINDING)
    toy.wrap_compiler()
    assert toy.tune().status == 0
    assert set(toy.rows().status) == {"ok"}, list(toy.rows().message)
    compiles = "\n".join(toy.compiles())
    assert (compiles.count("/main.cpp"), compiles.count("/kernel.cpp")) == (1, 3)


def test_an_edit_to_a_header_outside_the_variant_is_compiled(toy):
    header = toy.folder / "scale.h"
    toy.add("built", cpp_kernel("out[i] = SCALE * x[i] + y[i];", f"#include <{header}>"))
    for scale, status in (("2", 0), ("2.5f", 1)):
        header.write_text(f"#define SCALE {scale}\n")
        assert toy.tune().status == status
    assert toy.rows().status.iloc[-1] == "wrong"


def test_configurations_that_abort_or_do_not_compile_spare_the_rest(toy):
    top = """
        #include <stdlib.h>
        #define MODE 1  // tune: 1..4
        static_assert(MODE != 2, "no such mode");
    """
    toy.add("modes", cpp_kernel("if (MODE == 3) abort(); out[i] = 2 * x[i] + y[i];", top))
    assert toy.tune("--sampler", "grid").status == 0
    rows = toy.rows(stage="screen")
    assert list(rows.status) == ["ok", "compile_error", "crash", "ok"]
    assert "no such mode" in rows.message.iloc[1]
    assert "SIGABRT" in rows.message.iloc[2]


def test_half_an_output_fails_after_a_right_one_in_the_same_process(toy):
    kernel = cpp_kernel("if (i < n / PART) out[i] = 2 * x[i] + y[i];", "#define PART 1  // tune: 1, 2")
    toy.add("partial", kernel)
    toy.tune()
    rows = toy.rows(stage="screen")
    assert list(rows.status) == ["ok", "wrong"]
    assert "512 of 1024" in rows.message.iloc[1]


WITH_TORCHS_TYPES = '''\
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#define STEP 1  // tune: 1, 2, 3
static_assert(STEP != 3, "no such step");
torch::Tensor axpy(torch::Tensor x, torch::Tensor y) {
  auto out = torch::empty_like(x);
  for (int i = 0; i < x.size(0); i += STEP)
    out.data_ptr<float>()[i] = 2 * x.data_ptr<float>()[i] + y.data_ptr<float>()[i];
  return out;
}
"""
MODULE = load_inline("toy", SOURCE, functions=["axpy"])


def custom_kernel(data):
    return MODULE.axpy(*data)
'''
# The real headers take a minute, so the compiler only says that it was asked for them.
REFUSE_THE_REAL_HEADERS = """for word; do
  case $word in *.cpp) grep -q '<torch/extension' "$word" && echo "error: the real headers" && exit 1; esac
done"""


def test_screening_does_without_torchs_headers_and_confirming_has_them(toy):
    toy.add("typed", WITH_TORCHS_TYPES)
    toy.wrap_compiler(REFUSE_THE_REAL_HEADERS)
    toy.tune("--sampler", "grid")
    screened = toy.rows(stage="screen")
    assert list(screened.status) == ["ok", "wrong", "compile_error"], list(screened.message)
    assert "no such step" in screened.message.iloc[2]
    assert set(toy.rows(stage="confirm").message) == {"error: the real headers"}


@pytest.mark.slow
def test_an_operator_that_the_stand_in_lacks_is_screened_with_its_own_header_alone(toy):
    toy.add(
        "typed", WITH_TORCHS_TYPES.replace("  return out;", "  return -torch::neg(out).clamp_min_(-1e30);")
    )
    toy.wrap_compiler(REFUSE_THE_REAL_HEADERS)
    toy.tune("--trials", "1")
    [screened] = toy.rows(stage="screen").itertuples()
    assert screened.status == "ok", screened.message
    assert '"stand_in"' in screened.extra and "stand_in_timed" not in screened.extra


REFUSE_FEWER_HEADERS = """for word; do
  case $word in *.cpp) grep -q 'tensor_only' "$word" && echo "error: fewer headers" && exit 1; esac
done
"""


@pytest.mark.parametrize("beyond", ["out = torch::matmul(x, y);", "void absent(at::Tensor); absent(x);"])
def test_screening_falls_back_to_the_real_headers(toy, beyond):
    toy.add("typed", WITH_TORCHS_TYPES.replace("  return out;", f"  {beyond} return out;"))
    toy.wrap_compiler(REFUSE_FEWER_HEADERS + REFUSE_THE_REAL_HEADERS)
    toy.tune("--trials", "1")
    assert list(toy.rows(stage="screen").message) == ["error: the real headers"]


AS_AN_OPERATOR = '''\
import os, torch
from torch.utils import cpp_extension

SOURCE = r"""
__global__ void never_launched(float* x) { *x = 1; }
void axpy(const at::Tensor& x, const at::Tensor& y, at::Tensor& out) {
  out.zero_();
  for (int i = 0; i < x.size(0); i++)
    out.data_ptr<float>()[i] += 2 * x.data_ptr<float>()[i] + y.data_ptr<float>()[i];
}
TORCH_LIBRARY(toy, m) {
  m.def("axpy(Tensor x, Tensor y, Tensor(a!) out) -> ()");
  m.impl("axpy", &axpy);
}
"""
cpp_extension.CUDA_HOME, os.environ["TORCH_CUDA_ARCH_LIST"] = TOOLKIT, "9.0"  # for a torch without CUDA
cpp_extension.load_inline("toy", "", SOURCE, is_python_module=False)


def custom_kernel(data):
    torch.ops.toy.axpy(*data, out := torch.empty_like(data[0]))
    return out
'''


@needs_nvcc
def test_a_cuda_source_is_screened_with_the_stand_in(toy):
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    if not (toolkit / "lib64" / "libcudart.so").exists():
        pytest.skip("needs a whole CUDA toolkit")
    toy.add("typed", "# Requires: cpu\n" + AS_AN_OPERATOR.replace("TOOLKIT", repr(str(toolkit))))
    toy.wrap_compiler(REFUSE_THE_REAL_HEADERS)
    toy.env["LD_LIBRARY_PATH"] = str(toolkit / "lib64")
    (spoilt := toy.folder / "torch" / "types.h").parent.mkdir()  # so that confirming fails at once
    spoilt.write_text("#include <the real headers>")
    toy.env["NVCC_PREPEND_FLAGS"] = f"-I{toy.folder}"
    toy.tune()
    assert list(toy.rows(stage="screen").status) == ["ok"], list(toy.rows().message)


@needs_nvcc
def test_screening_leaves_out_cudas_unused_headers_and_gets_the_same_machine_code(tmp_path):
    def built(source, quickly):
        (tmp_path / "cuda.cu").write_text(source)
        cache = CompilerCache(tmp_path / "cache" / "builds", {})
        cache.build(tmp_path, quickly)
        return (tmp_path / "k.cubin").read_bytes(), any("bessel" in path for path in cache.files_read)

    rule = "rule nvcc\n  command = nvcc -std=c++17 -cubin -MD -MF $out.d $in -o $out\n"
    (tmp_path / "build.ninja").write_text(f"{rule}build k.cubin: nvcc cuda.cu\n")
    source = "__global__ void k(float* x) { *x = max(sqrtf(*x), abs(x[1])); }"
    (quick, quick_read_all), (exact, exact_read_all) = built(source, True), built(source, False)
    assert quick == exact and exact_read_all and not quick_read_all
    (tmp_path / "own.h").write_text("float most() { return std::numeric_limits<float>::max(); }")
    assert built(f'#include "own.h"\n{source}', True)[1]
    assert built(f"#include <cuda/std/cstdint>\n{source}", True)[1]  # a library is not tried without them


def test_a_failure_with_the_stand_in_is_checked_without_it_until_the_variant_has_passed(toy):
    toy.add("typed", WITH_TORCHS_TYPES.replace("  return out;", "  TORCH_CHECK(false); return out;"))
    toy.wrap_compiler(REFUSE_FEWER_HEADERS + REFUSE_THE_REAL_HEADERS)
    toy.tune("--trials", "1")
    assert list(toy.rows(stage="screen").message) == ["error: the real headers"]


WGMMA = """
from torch.utils.cpp_extension import load_inline
KERNEL = '__global__ void k() { asm("wgmma.fence.sync.aligned;"); }'
MODULE = '''#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "hopper"};
PyMODINIT_FUNC PyInit_hopper() { return PyModule_Create(&definition); }'''
load_inline("hopper", MODULE, KERNEL, no_implicit_headers=True)
"""


@pytest.mark.gpu
def test_wgmma_builds_on_an_h100_without_a_flag_as_at_the_judge(toy):
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs Hopper")
    toy.add("hopper", python_kernel(top=WGMMA))
    result = toy.run("check", "hopper", "--target", "cuda", "--shape", "S1")
    assert result.status == 0, result.out + result.err


def test_the_stand_in_is_on_record_and_reads_sizes_and_pointers_without_python(toy):
    counted = """
    calls = []
    sys.setprofile(lambda *event: calls.append(event[1]))
    out = MODULE.axpy(*data)
    sys.setprofile(None)
    assert len(calls) < 500, len(calls)
    return out
    """
    text = WITH_TORCHS_TYPES.replace("    return MODULE.axpy(*data)", counted).replace("1, 2, 3", "1, 3")
    toy.add("typed", f"import sys\n{text}")
    toy.wrap_compiler(REFUSE_THE_REAL_HEADERS)
    toy.tune("--trials", "1")
    (row,) = toy.rows(stage="screen").itertuples()
    assert row.status == "ok", row.message
    assert {"stand_in", "stand_in_timed"} <= json.loads(row.extra).keys()


def with_tries(tries):
    """`tries` may call `build`, and sets LIBRARY. The source compiles only with -DSCALE=2."""
    head, _, rest = cpp_kernel("out[i] = SCALE * x[i] + y[i];").partition("LIBRARY = ")
    build = "lambda name, *flags: ctypes.CDLL(load_inline(name, SOURCE, extra_cflags=list(flags), **BARE))"
    kernel = rest.partition("\n")[2].replace(
        "    out =", "    if not LIBRARY:\n        return 2 * data[0] + data[1]\n    out ="
    )
    bare = "dict(no_implicit_headers=True, is_python_module=False)"
    return f"{head}LIBRARY, BARE = None, {bare}\nbuild = {build}\n{tries}\n{kernel}"


def test_a_failed_build_that_the_file_catches_is_its_failure_unless_it_is_made_good(toy):
    tries = {
        "hidden": "try:\n    LIBRARY = build('a')\nexcept Exception:\n    pass",
        "flags": "for n in 0, 1:\n    try: LIBRARY = build(f'a{n}', *['-DSCALE=2'] * n)\n    except: pass",
        "another": "try: build('a')\nexcept: pass\nSOURCE += ' '\nLIBRARY = build('b', '-DSCALE=2')",
    }
    for name, text in tries.items():
        toy.add(name, with_tries(text))
    toy.tune()
    rows = toy.rows(stage="screen").set_index("variant")
    assert dict(rows.status) == {"hidden": "compile_error", "flags": "ok", "another": "compile_error"}
    said = rows.message["hidden"]
    assert said.startswith("hidden.py:8:") and "SCALE" in said and "LIBRARY = build('a')" in said


@pytest.mark.parametrize("harm", ["deleted", "damaged", "full"])
def test_a_disturbed_cache_costs_only_a_rebuild(toy, harm):
    toy.add("built", cpp_kernel())
    builds = Path(toy.env["HARNESS_CACHE"], "builds")
    toy.wrap_compiler()
    script = Path(toy.env["CXX"])
    before_linking = {
        "deleted": f"rm -r '{builds}'",
        "damaged": "true",
        "full": f"for lock in '{builds}'/*.lock; do mkdir \"${{lock%.lock}}.so\"; done",
    }[harm]
    script.write_text(script.read_text().replace("esac", f";; *' -shared '*) {before_linking}\nesac"))
    assert toy.run("check", "built", "--shape", "S1", "--target", "cpu").status == 0
    for path in builds.glob("*.so") if harm == "damaged" else ():
        status = path.stat()
        path.write_bytes(bytes(status.st_size))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert toy.run("check", "built", "--shape", "S1", "--target", "cpu").status == 0
