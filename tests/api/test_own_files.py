"""Someone's own file in a new workspace: which problem it gets, and that it is their code that is sent."""

import pytest
from toy import REPOSITORY

import harness
from harness.api.which_problem import SHIPPED_DEFAULT
from harness.assemble.assembly import assemble
from harness.project import Project
from harness.search.selection import baseline_of


def kernel(inputs, top=""):
    return f"{top}\nBLOCK = 64\n\n\ndef custom_kernel(given):\n    {inputs} = given\n    return BLOCK\n"


@pytest.fixture
def root(tmp_path):
    return harness.init(tmp_path / "work", empty=True).root


def problem_of(root, text):
    (root / "mine.py").write_text(text)
    return harness.Session(root).new("copy", root / "mine.py").path.parent.name


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (kernel("A, B, B_q, B_shuffle, B_scale_sh"), "amd-mxfp4-mm"),
        (kernel("(\n        A, _, _, _, scales,\n    )"), "amd-mxfp4-mm"),
        (kernel("x", "#!POPCORN leaderboard sort_v2"), "sort_v2"),
    ],
)
def test_a_file_gets_the_problem_that_fits(root, text, problem):
    assert problem_of(root, text) == problem


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (kernel("a, b, c"), "It may be for matmul_v2, vectoradd_v2;"),
        (kernel("x"), "It may be for amd-mxfp4-mm, grayscale_v2"),
        (kernel("q, kv, starts, ends, config"), "Which problem is it for?"),
        (kernel("x, mask, weights, config"), "No problem here has 4 inputs"),
        (kernel("x", "#!POPCORN leaderboard qr_v2"), "harness pull qr_v2"),
    ],
)
def test_any_other_file_gets_one_question(root, text, said):
    with pytest.raises(harness.UserError, match="--problem NAME") as raised:
        problem_of(root, text)
    assert said in str(raised.value)


def test_a_default_that_the_user_chose_settles_it(root):
    assert (REPOSITORY / "configs" / "harness.yml").read_text() == SHIPPED_DEFAULT
    (root / "configs" / "harness.yml").write_text("problem: matmul_v2\n")
    assert problem_of(root, kernel("a, b, c")) == "matmul_v2"


def test_an_empty_workspace_has_each_baseline(root):
    for task in root.glob("configs/*/task.yml"):
        registry = Project.open(root, task.parent.name).registry
        assert registry.names == [baseline_of(registry, pytest.fail).name]


@pytest.mark.slow
@pytest.mark.parametrize("empty", [False, True])
def test_our_variants_give_way_to_the_users(tmp_path, empty):
    root = harness.init(tmp_path / "work", empty=empty).root

    def sent():
        assembly = assemble(Project.open(root, "matmul_v2"), "H100")
        return [origin.variant for origin in assembly.origins], " ".join(assembly.warnings).lower()

    ours = sent()[0]
    mine = root / "submissions" / "matmul_v2" / "mine.py"
    mine.write_text(kernel("a, b, c"))
    names, warnings = sent()
    assert set(names) == {"mine"} and "tilelang" not in warnings
    mine.write_text(kernel("a, b, c", "# Constraint: m == 128"))
    assert sent()[0][-1] == ours[-1]  # which theirs does not serve
