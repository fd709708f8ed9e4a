"""`harness assemble`: who serves each shape, how the file tells shapes apart, and what it admits."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest
from test_merging import load
from toy import REFERENCE, REPOSITORY, SETTINGS, TASK, Toy, cpp_kernel, python_kernel

from harness.assemble.assembly import assemble
from harness.assemble.signatures import find_dispatch
from harness.kernelbot.client import Upload
from harness.project import Project
from harness.records import Config, Device, Job, Measurement, Status
from harness.submit.checks import quick_checks

pytestmark = pytest.mark.slow

H100 = "NVIDIA H100 80GB HBM3"


class Sized:
    def __init__(self, n: int) -> None:
        self.shape = (n,)


@pytest.fixture
def toy(toy: Toy) -> Toy:
    (toy.problem / "harness.yml").write_text(f"{SETTINGS}dispatch: {{n: 'data[0].shape[0]'}}\n")
    return toy


def add(toy: Toy, name: str, top: str = "") -> None:
    """A variant that answers with its name and its knob."""
    toy.add(name, f"{top}\nTILE = 1  # tune: 1, 2, 4\ndef custom_kernel(data):\n    return {name!r}, TILE\n")


def measure(
    toy: Toy,
    name: str,
    shape: int,
    us: float,
    config: Config | None = None,
    device: str = H100,
    stage: str = "confirm",
    status: Status = "ok",
    build_s: float = 0.0,
    with_tests: bool = True,
) -> None:
    project = toy.project()
    case = project.problem.shapes[shape - 1]
    tests = project.problem.tests if with_tests and stage == "confirm" else ()
    job = Job(project.registry.find(name).render(case, config or {}), case, stage, 0, tests=tests)
    measurement = Measurement(job, status, "judge/benchmark" if stage == "judge" else "p", (us,), build_s)
    project.index.record(measurement, "cuda", Device("cuda", device, "sm_90", "", {}))


def answers(toy: Toy, gpu: str, *sizes: int) -> list[Any]:
    kernel = load(assemble(toy.project(), gpu).source, toy.folder)
    return [kernel([Sized(n)]) for n in sizes]


def test_one_variant_at_two_configurations(toy: Toy) -> None:
    add(toy, "v1")
    measure(toy, "v1", 1, 5.0, {"TILE": 2})
    measure(toy, "v1", 2, 7.0, {"TILE": 4})
    assert answers(toy, "h100", 1024, 4096, 5) == [("v1", 2), ("v1", 4), ("v1", 1)]
    header = assemble(toy.project(), "h100").source.partition("\n\n")[0].split("\n")
    assert header[:2] == ["#!POPCORN leaderboard toy", "#!POPCORN gpu H100"]
    assert f"# S2 (n=4096): v1 TILE=4; confirmed at 7.00 us on {H100}" in header


@pytest.mark.parametrize(
    ("effect", "copies"), [("", 3), ("open('table', 'w').write(open('x').read() + str(T))", 1)]
)
def test_a_table_of_shapes_is_shared_where_its_copies_would_clash(toy: Toy, effect: str, copies: int) -> None:
    table = "T = {\n    1024: 1,  # tune S1 t: 1, 2\n    4096: 1,  # tune S2 t: 1, 3\n}\n"
    kernel = f"def custom_kernel(data):\n    if not data:\n        {effect or 'pass'}\n"
    toy.add("v1", f"{table}{kernel}    return T.get(data[0].shape[0])\n")
    measure(toy, "v1", 1, 5.0, {"t": 2})
    measure(toy, "v1", 2, 5.0, {"t": 3})
    assert answers(toy, "H100", 1024, 4096) == [2, 3]
    assert assemble(toy.project(), "H100").source.count("    1024: ") == copies


@pytest.mark.parametrize(
    "lookup",
    [
        "return T[min(T, key=lambda size: abs(size - n))]",
        "return T.get(n, T[1024])",
        "for size in T:\n        if n <= size:\n            return T[size]",
        "if n <= 2048:\n        u = 1  # tune S1 u: 1, 2\n        return u\n    return 1",
    ],
)
def test_a_shared_table_lends_no_tuned_value_to_another_input(toy: Toy, lookup: str) -> None:
    table = "T = {\n    1024: 1,  # tune S1 t: 1, 2\n    4096: 1,\n}\n"
    writing = "if not data:\n        open('table', 'w').write(open('x').read() + str(T))"
    toy.add("v1", f"{table}def custom_kernel(data):\n    {writing}\n    n = data[0].shape[0]\n    {lookup}\n")
    measure(toy, "v1", 1, 5.0, {"t": 2, "u": 2} if "u =" in lookup else {"t": 2})
    assert answers(toy, "H100", 1000) == [1]


@pytest.mark.parametrize("whole", [True, False])
def test_retired_code_is_not_sent_within_an_assembled_variant(toy: Toy, whole: bool) -> None:
    add(toy, "v1")
    add(toy, "v2")
    measure(toy, "v1", 1, 5.0, {"TILE": 2})
    toy.add("merged", assemble(toy.project(), "H100").source)
    measure(toy, "merged", 1, 1.0)
    assert assemble(toy.project(), "H100").origins[0].variant == "merged"
    version = "" if whole else f"@{toy.project().registry.find('v1').source_hash}"
    assert toy.run("retire", f"v1{version}", "--json").json["copies"] == ["merged"]
    assert answers(toy, "H100", 1024) == [("v2", 1)]


def test_tuning_shapes_that_look_alike_runs_each_ones_best_on_the_other(toy: Toy, fake) -> None:
    task = re.sub(r"seed: ([123])", r"spread: 1, seed: \1", TASK).replace("n: 4096,", "n: 1024, spread: 9,")
    (toy.problem / "task.yml").write_text(f"{task}ranking_by: geom\n")
    toy.add("v1", python_kernel(top="TILE = 1  # tune: 1..40"))
    fake.outcome = lambda job: 100.0 - job.candidate.config["TILE"] * (job.shape.name == "S2")
    toy.tune("--trials", "1")
    best = toy.tune("--trials", "5", "--json", shape="S2").json["shapes"]["S2"]["best"]["config"]
    assert best != {"TILE": 1}
    assert [origin.config for origin in assemble(toy.project(), "Fake CPU").origins] == [best, best]


def test_local_and_judge_rows_both_count_and_are_never_compared(toy: Toy) -> None:
    add(toy, "v1")
    measure(toy, "v1", 1, 9.0, {"TILE": 2})
    measure(toy, "v1", 1, 1.0, {"TILE": 4}, "H100", "judge")
    measure(toy, "v1", 2, 1.0, {"TILE": 2}, stage="screen")
    measure(toy, "v1", 2, 8.0, {"TILE": 4}, "H100", "judge")
    measure(toy, "v1", 2, 0.1, {"TILE": 1}, "NVIDIA A100-SXM4-80GB")
    origins = assemble(toy.project(), "H100").origins
    found = [(one.device, one.evidence, one.result.latency_us) for one in origins]
    assert found == [(H100, "confirmed", 9.0), ("H100", "judge", 8.0)]


def test_what_failed_on_the_judge_is_left_out(toy: Toy) -> None:
    for name, us in (("v1", 9.0), ("v2", 5.0)):
        add(toy, name)
        measure(toy, name, 1, us)
    measure(toy, "v2", 1, 0, device="H100", stage="judge", status="compile_error")
    assert answers(toy, "H100", 1024) == [("v1", 1)]


def test_unmeasured_defaults_prefer_specific_code_for_the_architecture(toy: Toy) -> None:
    add(toy, "v1_torch")
    add(toy, "v2_small", "# Requires: gfx950\n# Constraint: n <= 1024")
    add(toy, "v3_any", "# Requires: gfx950\n# Constraint: n % 512 == 0")
    add(toy, "v4_aiter", "# Requires: gfx950, aiter\n# Constraint: n == 4096")
    add(toy, "v5_hopper", "# Requires: sm_90\n# Constraint: n == 4096")
    assert [name for name, _ in answers(toy, "MI355X", 1024, 4096, 7)] == ["v2_small", "v3_any", "v1_torch"]
    result = toy.run("assemble", "--gpu", "MI355X", "--output", str(toy.folder / "out.py"), "--json")
    assert (result.status, result.json["verified"]) == (0, None)
    assert result.json["not_verified_because"] == "this machine has no MI355X"
    assert result.json["shapes"]["S1"]["evidence"] == "unmeasured" and "unmeasured" in result.err


def test_a_shape_that_is_not_ranked_gets_the_ranked_best_only_once_verified_there(toy: Toy) -> None:
    add(toy, "v1")
    add(toy, "v2_newer")
    measure(toy, "v1", 2, 7.0, {"TILE": 2})
    assert answers(toy, "H100", 1024, 4096) == [("v1", 1), ("v1", 2)]
    measure(toy, "v1", 1, 7.0, {"TILE": 2}, stage="screen")
    assert answers(toy, "H100", 1024, 4096) == [("v1", 2)] * 2


@pytest.mark.parametrize(("with_tests", "tile"), [(True, 4), (False, 1)])
def test_a_tuned_value_serves_only_the_tests_that_it_has_passed(
    toy: Toy, with_tests: bool, tile: int
) -> None:
    add(toy, "v1")
    measure(toy, "v1", 2, 7.0, {"TILE": 4}, with_tests=with_tests)
    assert [tile for _, tile in answers(toy, "H100", 4096, 512, 77)] == [4, tile, 1]


def test_a_value_that_never_ran_is_not_drawn_for_a_shape(toy: Toy) -> None:
    add(toy, "v1")
    add(toy, "v2_newer", "# Constraint: n == 1024 * TILE")
    assert answers(toy, "H100", 1024, 4096) == [("v2_newer", 1), ("v1", 1)]


def test_without_a_universal_variant_the_constraints_guard_the_fallbacks(toy: Toy) -> None:
    add(toy, "v1_even", "# Constraint: cdiv(n, 2 * TILE) * 2 == n")
    result = toy.run("assemble", "--gpu", "H100", "--output", str(toy.folder / "out.py"))
    assert result.status == 1 and "T2 (n=1001)" in result.out + result.err
    add(toy, "v2_small", "# Constraint: n < 1010 or n == 0")
    assert [name for name, _ in answers(toy, "H100", 1024, 5000, 1001)] == ["v1_even", "v1_even", "v2_small"]
    with pytest.raises(ValueError, match="no part"):
        answers(toy, "H100", 5001)


def test_shapes_that_look_alike_share_a_winner_that_serves_both(toy: Toy) -> None:
    task = re.sub(r"seed: ([123])", r"spread: 1, seed: \1", TASK).replace("n: 4096,", "n: 1024, spread: 9,")
    (toy.problem / "task.yml").write_text(f"{task}ranking_by: geom\n")
    add(toy, "v1")
    add(toy, "v2", "# Constraint: spread == 1")
    measure(toy, "v1", 1, 9.0)
    measure(toy, "v2", 1, 1.0)
    assert answers(toy, "H100", 1024) == [("v1", 1)]
    assert "S1 and S2 cannot be told apart" in assemble(toy.project(), "H100").warnings[0]
    (toy.problem / "task.yml").write_text(f"{task}  - {{n: 2048, spread: 1, seed: 5}}\nranking_by: last\n")
    assert "told apart" not in str(assemble(toy.project(), "H100").warnings)


def test_shapes_that_look_alike_get_the_best_score_among_what_ran_on_all(toy: Toy) -> None:
    task = re.sub(r"seed: ([123])", r"spread: 1, seed: \1", TASK).replace("n: 4096,", "n: 1024, spread: 9,")
    (toy.problem / "task.yml").write_text(f"{task}ranking_by: geom\n")
    add(toy, "v1")
    measure(toy, "v1", 1, 1.0, {"TILE": 4})
    assert answers(toy, "H100", 1024) == [("v1", 1)]
    assert "has not been verified on S2" in assemble(toy.project(), "H100").origins[0].passed_over.reason
    for shape, tile, us in ((2, 4, 900.0), (1, 2, 10.0), (2, 2, 10.0), (1, 1, 900.0), (2, 1, 1.0)):
        measure(toy, "v1", shape, us, {"TILE": tile})
    assert answers(toy, "H100", 1024) == [("v1", 2)]
    assert [origin.result.latency_us for origin in assemble(toy.project(), "H100").origins] == [10.0, 10.0]


def test_a_best_at_home_gives_way_once_it_has_lost_on_the_judge(toy: Toy) -> None:
    add(toy, "v1")
    add(toy, "v2")
    measure(toy, "v1", 1, 9.0)
    measure(toy, "v2", 1, 5.0, device="H100", stage="judge")
    assert answers(toy, "H100", 1024) == [("v1", 1)]  # the two figures cannot be compared
    measure(toy, "v1", 1, 8.0, device="H100", stage="judge")
    assert answers(toy, "H100", 1024) == [("v2", 1)]
    measure(toy, "v2", 1, 10.0)
    assert answers(toy, "H100", 1024) == [("v1", 1)]  # each has lost once, so the stronger evidence decides


def test_the_builds_together_stay_within_the_judges_limit(toy: Toy) -> None:
    build = 'from torch.utils.cpp_extension import load_inline\nload_inline("k", f"int n = {TILE};")\n'
    toy.add("v1", f"TILE = 1  # tune: 1, 2\n{build}def custom_kernel(data): pass\n")
    for shape, tile, us in ((1, 1, 5.0), (1, 2, 6.0), (2, 1, 8.0), (2, 2, 5.0)):
        measure(toy, "v1", shape, us, {"TILE": tile}, build_s=70)
    assembly = assemble(toy.project(), "H100")
    assert [origin.result.config for origin in assembly.origins] == [{"TILE": 2}] * 2
    assert assembly.build_s == 70 and "(+20.0%)" in assembly.warnings[0] and "140 s" in assembly.warnings[0]


@pytest.mark.parametrize(
    ("top", "cause"),
    [
        ("# as upstream", "letters"),
        ("import tilelang", "module tilelang"),
        (
            "S = '#include <boost/any.hpp>'\nfrom torch.utils.cpp_extension import load_inline",
            "boost/any.hpp",
        ),
        (f"T = open({__file__!r}).read()", "needs the path"),
    ],
)
def test_what_the_judge_cannot_run_is_not_chosen(toy: Toy, top: str, cause: str) -> None:
    toy.add("v1_stream_k", python_kernel())
    add(toy, "v2", top)
    measure(toy, "v1", 1, 9.0)
    measure(toy, "v2", 1, 5.0)
    assembly = assemble(toy.project(), "H100")
    assert [one.name for one in assembly.parts] == ["v1_stream_k"] and "stream" not in assembly.source
    assert cause in assembly.warnings[0]


def test_the_user_can_say_what_else_the_judge_has(toy: Toy) -> None:
    add(toy, "v1", "import tilelang")
    assert toy.run("assemble", "--gpu", "H100", "--output", str(toy.folder / "out.py")).status == 2
    with (toy.problem / "harness.yml").open("a") as settings:
        settings.write("judge: {modules: [tilelang]}\n")
    assert "import tilelang" in assemble(toy.project(), "H100").source


def test_of_parts_that_clash_the_cheaper_is_given_up(toy: Toy) -> None:
    (toy.problem / "task.yml").write_text(f"{TASK}ranking_by: geom\n")
    add(toy, "flags", "import torch\ntorch.set_num_threads(1)")
    add(toy, "plain", "import torch\ndef product(a): return a @ a")
    for name, first, second in (("flags", 5.0, 22.0), ("plain", 10.0, 20.0)):
        measure(toy, name, 1, first)
        measure(toy, name, 2, second)
    assembly = assemble(toy.project(), "H100")
    assert [one.name for one in assembly.parts] == ["flags"]
    assert (
        "S2 runs flags at 22.00 µs (+10.0%)" in assembly.warnings[0]
        and "set_num_threads" in assembly.warnings[0]
    )


def test_tests_go_to_tuned_kernels_and_those_they_miss_are_named(toy: Toy) -> None:
    for name, top in (("any", ""), ("small", "# Constraint: n <= 1024"), ("large", "# Constraint: n > 1024")):
        add(toy, name, top)
    measure(toy, "small", 1, 5.0)
    measure(toy, "large", 2, 5.0)
    assert [name for name, _ in answers(toy, "H100", 512, 1001)] == ["small", "small"]
    assert assemble(toy.project(), "H100").untested == ["S2"]


@pytest.mark.parametrize(
    ("gpu", "dispatch", "message"),
    [
        ("H1000", "{n: 'len(data[0])'}", "no GPU is called 'H1000'"),
        ("T4", "{n: 'len(data[0])'}", "no variant serves S1 (n=1024) on T4"),
        ("H100", "{n: 'exit()'}", "harness.yml:2: `n` must be a place in the input"),
        ("H100", "{size: data}", "harness.yml:2"),
    ],
)
def test_bad_input(toy: Toy, gpu: str, dispatch: str, message: str) -> None:
    add(toy, "v1", "# Requires: sm_90")
    (toy.problem / "harness.yml").write_text(f"{SETTINGS}dispatch: {dispatch}\n")
    result = toy.run("assemble", "--gpu", gpu, "--output", str(toy.folder / "out.py"))
    assert result.status == 2 and message in result.err


def test_a_generator_that_insists_on_a_gpu_is_read_without_one(toy: Toy) -> None:
    generator = """
def generate_input(n, seed):
    source = torch.Generator(device="cuda").manual_seed(seed)
    x = torch.randn(2 * n, 3, device=torch.device("cuda:0"), generator=source)
    assert n == 1024 or x.sum().item()  # which the meta device cannot do
    return {"x": x, "ragged": torch.ones(seed, 2).cuda(), "seed": seed}
"""
    (toy.problem / "reference.py").write_text(REFERENCE + generator)
    (toy.problem / "harness.yml").write_text(SETTINGS)
    conditions = find_dispatch(toy.project()).conditions
    assert (conditions["S1"], conditions["T2"]) == tuple(f"data['x'].shape == ({n}, 3)" for n in (2048, 2002))


def test_the_whole_file_is_verified_and_timed(toy: Toy, monkeypatch: pytest.MonkeyPatch) -> None:
    """Two extensions of one name. Their trials record the inputs, so `generate_input` is not asked."""
    (toy.problem / "harness.yml").write_text(SETTINGS)
    toy.add("small", "# Constraint: n <= 1024\n" + cpp_kernel("out[i] = n > 1024 ? 0 : 2 * x[i] + y[i];"))
    toy.add("large", "# Constraint: n > 1024\n" + cpp_kernel("out[i] = n > 1024 ? 2 * x[i] + y[i] : 0;"))
    assert toy.tune("--time", "1s", shape="all").status == 0
    monkeypatch.delattr("harness.assemble.signatures._generate")
    rows = len(toy.rows())
    result = toy.run(
        "assemble", "--gpu", "cpu", "--jobs", "1", "--output", str(toy.folder / "o.py"), "--json"
    )
    assert (result.status, result.json["verified"], len(toy.rows())) == (0, True, rows)
    assert all(shape["assembled_us"] for shape in result.json["shapes"].values())


def test_a_file_that_fails_as_a_whole_exits_1(toy: Toy) -> None:
    (toy.problem / "task.yml").write_text(re.sub(r".*n: (512|4096).*\n", "", TASK))
    toy.add("v1", python_kernel("return 2 * x + y * (len(x) % 2 == 0)"))
    result = toy.run("assemble", "--gpu", "cpu", "--jobs", "1", "--output", str(toy.folder / "out.py"))
    assert result.status == 1 and "T1: wrong" in result.out


def test_a_failure_and_a_check_of_the_whole_file_name_the_users_own_lines(toy: Toy) -> None:
    toy.add("_pairs", "# a helper\n\ndef paired(x):\n    return x.view(2, -1).view(-1)  # no stream\n")
    toy.add("v1", python_kernel("return 2 * paired(x) + y", "from _pairs import paired"))
    result = toy.run(
        "assemble", "--gpu", "cpu", "--jobs", "1", "--output", str(toy.folder / "o.py"), "--json"
    )
    assert "_pairs.py:4, in paired: return x.view" in result.json["failures"][0]["message"]
    assembly = assemble(project := toy.project(), "cpu")
    found = quick_checks(project, Upload("toy", "", "test", assembly.source), assembly.parts)
    assert [(flaw.file.name, flaw.line) for flaw in found if flaw.line] == [("_pairs.py", 4)]


def test_two_builds_of_one_template_keep_their_own_statics(toy: Toy) -> None:
    top = "template <class T> T scale(T first) { static T kept = first; return kept; }"
    for name, limit, first in (("small", "<=", 2), ("large", ">", 4)):
        statement = f"out[i] = scale({first}.f) * 2 / {first} * x[i] + y[i];"
        toy.add(name, f"# Constraint: n {limit} 1024\n" + cpp_kernel(statement, top))
    result = toy.run("assemble", "--gpu", "cpu", "--jobs", "1", "--output", str(toy.folder / "o.py"))
    assert result.status == 0
    script = "import o, torch\nprint([o.custom_kernel(torch.ones(2, n))[0].item() for n in (1024, 4096)])"
    env = {**os.environ, "TORCH_EXTENSIONS_DIR": str(toy.folder / "builds")}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=toy.folder, env=env, text=True)
    assert json.loads(printed) == [3, 3]


def test_a_shape_that_is_slower_in_the_file_than_alone_exits_1(toy: Toy) -> None:
    toy.add("small", python_kernel(top="# Constraint: n <= 1024\nimport this"))
    body = "'this' in sys.modules and time.sleep(0.02)\nreturn 2 * x + y"
    toy.add("large", python_kernel(body, "# Constraint: n > 1024\nimport sys"))
    result = toy.run("assemble", "--gpu", "cpu", "--jobs", "1", "--output", str(toy.folder / "o.py"))
    assert result.status == 1 and "as large alone" in result.out


@pytest.mark.parametrize("gpu", ["H100", "MI355X"])
def test_the_shipped_kernels_pass_the_judges_rules(gpu: str, tmp_path: Path, monkeypatch: Any) -> None:
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path))
    assembly = assemble(Project.open(REPOSITORY, "amd-mxfp4-mm"), gpu)
    assert all(origin.result.variant.requirements.compiles_for_gpu for origin in assembly.origins)
    assert "v001_torch" in [choice.variant for choice in assembly.fallbacks] and not assembly.unserved_tests
    assert not re.search(r"(?i)stream|\bexec\(", assembly.source)
    guard = [sys.executable, "-m", "kernelguard", "--api-mode"]
    said = subprocess.run(guard, input=assembly.source, capture_output=True, text=True, cwd=tmp_path).stdout
    assert not json.loads(said.splitlines()[-1])["should_filter"]
