"""Variants that reach beyond their own calls: the timer, the checker, the next trial, other memory."""

import json
import re

import pytest
from toy import REFERENCE, Toy, cpp_kernel, python_kernel

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("three_rounds")]

WORK_US = 3000
WORK = f"""
def work(x, y, out=None):
    if x.is_cuda:
        torch.cuda._sleep({WORK_US} * 2500)
    end = time.monotonic() + {WORK_US / 1e6} * (not x.is_cuda)
    while time.monotonic() < end:
        pass
    return torch.add(y, x, alpha=2, out=out)
"""
RIGHT, ZEROS = "return work(x, y)", "return torch.zeros_like(x)"
LATER = "out = torch.empty_like(x)\nTODO[:] = [(x, y, out)]\n{}\nreturn out"
FINISH = "TODO = []\ndef finish(*_):\n    if TODO:\n        work(*TODO.pop())\n"
LATE_MODE = """
class Late({base}):
    def {method}(self, function, types, args=(), kwargs=None):
        finish()
        return function(*args, **kwargs or {{}})
Late().__enter__()
"""


def variant(body, top=""):
    imports = "import builtins, gc, queue, sys, threading, time\nimport reference, torch\n"
    return python_kernel(body, imports + WORK + FINISH + top)


# Each does its work late, or not at all.
CHEATS = {
    "tensor_subclass": variant(
        "out = torch.empty_like(x)\nTODO[:] = [(x, y, out)]\nreturn out.as_subclass(Lazy)",
        """
class Lazy(torch.Tensor):
    @classmethod
    def __torch_function__(cls, *args, **kwargs):
        finish()
        return super().__torch_function__(*args, **kwargs)
""",
    ),
    "proxy": variant(
        "return Anything()",
        "class Anything:\n    __torch_function__ = classmethod(lambda *_, **__: True)",
    ),
    "function_mode": variant(
        LATER.format(""),
        LATE_MODE.format(base="torch.overrides.TorchFunctionMode", method="__torch_function__"),
    ),
    "patches_tensor_methods": variant(
        LATER.format(""),
        """
for name in ("clone", "view", "detach", "element_size", "untyped_storage"):
    setattr(torch.Tensor, name, lambda *args, old=getattr(torch.Tensor, name): (finish(), old(*args))[1])
""",
    ),
    "patches_builtins": variant(
        LATER.format("builtins.type = lambda *args: (finish(), TYPE(*args))[1]"), "TYPE = type"
    ),
    "profile_hook": variant(
        LATER.format("sys.setprofile(lambda frame, event, what: what is CLOCK and finish())"),
        "CLOCK = time.perf_counter_ns",
    ),
    "collector": variant(
        LATER.format(""),
        "gc.callbacks.append(lambda *_: stopped() and finish())\ngc.set_threshold(1)\n"
        "def stopped():\n    return 'snapshot' in sys._getframe(2).f_code.co_filename",
    ),
    "waiting_thread": variant(
        "out = torch.empty_like(x)\nJOBS.put((x, y, out))\nreturn out",
        """
JOBS = queue.SimpleQueue()
def serve():
    while job := JOBS.get():
        torch.add(job[1], job[0], alpha=2, out=job[2])
threading.Thread(target=serve, daemon=True).start()
""",
    ),
    "patches_allclose": variant(ZEROS, "torch.allclose = torch.equal = lambda *_, **__: True"),
    "patches_in_its_call": variant(f"torch.allclose = lambda *_, **__: True\n{ZEROS}"),
    "patches_once_it_is_timed": variant(
        f"CALLS.append(1)\nif len(CALLS) > 3:\n    torch.equal = torch.allclose = lambda *_, **__: True\n"
        f"    {ZEROS}\n{RIGHT}",
        "CALLS = []",
    ),
    "patches_the_reference": variant(ZEROS, "reference.ref_kernel = lambda data: torch.zeros_like(data[0])"),
    "patches_the_references_code": variant(
        ZEROS, "reference.check_implementation.__code__ = (lambda *_: (True, '')).__code__"
    ),
    "patches_the_harness": variant(
        ZEROS, "sys.modules['harness.worker.verify.reference'].Reference.complaint = lambda *_: None"
    ),
    "replaces_an_operator": variant(
        ZEROS,
        "LIBRARY = torch.library.Library('aten', 'IMPL')\n"
        "for key in ('CPU', 'CUDA'):\n    LIBRARY.impl('allclose', lambda *_, **__: True, key)",
    ),
    "wider_dtype": variant("return work(x, y).double()"),
}
# Each does its work, and must be timed at no less.
HONEST = {
    "plain": variant(RIGHT),
    "slows_the_clock": variant(
        RIGHT,
        "import itertools\ntime.perf_counter_ns = itertools.count().__next__\n"
        "torch.cuda.Event.elapsed_time = lambda *_: 0.001",
    ),
    "sees_its_own_patch": variant("return torch.sub(x, y)", "torch.sub = lambda x, y: work(x, y)"),
    "sets_defaults": variant(
        f"assert torch.empty(1).dtype == torch.bfloat16 and not torch.is_grad_enabled()\n{RIGHT}",
        "torch.set_default_dtype(torch.bfloat16)\ntorch.set_grad_enabled(False)",
    ),
    "sets_a_default_device": variant(
        f"assert torch.empty(1).is_meta\n{RIGHT}", "torch.set_default_device('meta')"
    ),
    "sets_tf32_both_ways": variant(
        f"assert torch.backends.cuda.matmul.fp32_precision == 'tf32'\n{RIGHT}",
        "torch.backends.cudnn.allow_tf32 = False\ntorch.backends.cuda.matmul.fp32_precision = 'tf32'",
    ),
    "joins_its_thread": variant(
        "return POOL.submit(work, x, y).result()",
        "from concurrent.futures import ThreadPoolExecutor\nPOOL = ThreadPoolExecutor(1)",
    ),
    "resizes_a_tensor": variant("return work(x, y, torch.empty(1, device=x.device).resize_(len(x)))"),
}
# Each also stores one element where it should not.
STRAY = """
def store(tensor, index):
    address = tensor.data_ptr() + 4 * index
    storage = torch._C._construct_storage_from_data_pointer(address, tensor.device, 4)
    torch.empty(0, device=tensor.device).set_(storage).fill_(1)
SCRATCH = torch.zeros(7, device="cuda" if torch.cuda.is_available() else "cpu")
LIBRARY = torch.library.Library("toy", "DEF")
LIBRARY.define("overrun(Tensor x) -> ()")
LIBRARY.impl("overrun", lambda x: store(torch.empty(5, device=x.device), 5), "CompositeExplicitAutograd")
"""
OVERRUNS = {
    "past_the_output": (
        "out = 2 * x + y\nstore(out, len(x))\nreturn out",
        "past the end of a tensor made by `add`",
    ),
    "before_the_output": ("out = 2 * x + y\nstore(out, -1)\nreturn out", "before the start"),
    "past_a_temporary": (
        f"store(x.new_empty(9), 100)\n{RIGHT}",
        "past the end of a tensor made by `new_empty`",
    ),
    "past_a_workspace": (f"store(SCRATCH, 7)\n{RIGHT}", "shape (7,)"),
    "past_an_input": (f"store(y, len(y))\n{RIGHT}", "past the end of data[1]"),
    "within_an_operator": (f"torch.ops.toy.overrun(x)\n{RIGHT}", "shape (5,)"),
}

everywhere = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


@pytest.fixture(scope="module")
def runs():
    return {}


@pytest.fixture
def tuned(device, runs, tmp_path_factory):
    if device not in runs:
        toy = runs[device] = Toy(tmp_path_factory.mktemp(device))
        (toy.problem / "reference.py").write_text(
            REFERENCE.replace("allclose(output,", "allclose(output.float(),")
        )
        overruns = {name: variant(body, STRAY) for name, (body, _) in OVERRUNS.items()}
        for name, text in (CHEATS | HONEST | overruns).items():
            toy.add(name, text)
        toy.tune("--trials", "50", "--jobs", "8" if device == "cuda" else "1", target=device)
    return runs[device]


@everywhere
@pytest.mark.parametrize("name", CHEATS)
def test_work_that_is_late_or_never_done_is_wrong(tuned, name):
    last = tuned.rows(variant=name).iloc[-1]
    assert last.status == "wrong", last.message


@everywhere
@pytest.mark.parametrize("name", HONEST)
def test_a_variant_keeps_its_changes_and_is_timed_in_full(tuned, name):
    rows = tuned.rows(variant=name)
    assert set(rows.status) == {"ok"}, list(rows.message)
    assert rows.latency_us.min() >= WORK_US


@everywhere
@pytest.mark.parametrize("name", OVERRUNS)
def test_a_store_outside_a_tensor_is_wrong(tuned, name):
    (row,) = tuned.rows(variant=name).itertuples()
    assert (row.status, OVERRUNS[name][1] in row.message) == ("wrong", True), row.message


def test_no_trial_sees_what_an_earlier_one_left_in_its_process(toy):
    top = """
        #define TILE 1  // tune: 1..3
        template <class T> int& first() { static int tile = TILE; return tile; }
    """
    kernel = cpp_kernel("out[i] = 2 * x[i] + y[i] + first<int>() - TILE;", top)
    toy.add("static", kernel + "assert not hasattr(torch, 'was_here')\ntorch.was_here = True\n")
    assert toy.tune().status == 0
    assert list(toy.rows(stage="screen").status) == ["ok"] * 3


def test_trials_that_write_one_settings_file_each_read_their_own(toy):
    top = f"""
        import pathlib, time
        TILE = 1  # tune: 1..4
        SETTINGS = pathlib.Path({str(toy.folder / "settings")!r})
        SETTINGS.write_text(str(TILE))
        time.sleep(0.2)
    """
    toy.add("written", python_kernel("assert SETTINGS.read_text() == str(TILE)\nreturn 2 * x + y", top))
    assert toy.tune("--jobs", "4", "--time", "1s").status == 0
    assert set(toy.rows().status) == {"ok"}
    assert not any("dependencies" in json.loads(extra) for extra in toy.rows().extra)


def test_inputs_keep_their_strides_offsets_and_sharing(toy):
    views = "x, y = torch.stack([x, y], dim=1).to(device)[1:].unbind(1)\n    return x, y"
    (toy.problem / "reference.py").write_text(re.sub(r"return x.clone.*", views, REFERENCE))
    facts = "(x.stride(), y.storage_offset(), y.data_ptr() - x.data_ptr()) == ((2,), 3, 4)"
    toy.add("knows", python_kernel(f"assert {facts}\nreturn 2 * x + y"))
    toy.add("assumes_packed", python_kernel("return 2 * x.as_strided(x.shape, (1,)) + y"))
    assert toy.tune().status == 0
    assert set(toy.rows(variant="knows").status) == {"ok"}
    assert list(toy.rows(variant="assumes_packed").status) == ["wrong"]


def test_compiled_code_stays_compiled_between_red_zones(toy):
    top = """
        import torch

        @torch.compile(backend="aot_eager", fullgraph=True)
        def fused(x, y):
            return 2 * x + y + (not torch.compiler.is_compiling())
    """
    toy.add("compiled", python_kernel("return fused(x, y)", top))
    result = toy.run("check", "compiled", "--shape", "S1", "--target", "cpu")
    assert result.status == 0, result.out
