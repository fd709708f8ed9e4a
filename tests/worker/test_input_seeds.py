"""Which seeds a kernel's inputs come from. Here each input carries its seed, and the kernel notes it."""

import pytest
from toy import REFERENCE, python_kernel

pytestmark = pytest.mark.slow

NOTING = """
    with open(os.environ["SEEDS"], "a") as log:
        print(len(x), data[2], file=log)
    return 2 * x + y
"""
NEAR = 2000  # the judge's public run moves a seed by up to 1,300


@pytest.fixture
def seeded(toy, monkeypatch):
    for module in ("screening", "confirming"):
        monkeypatch.setattr(f"harness.search.{module}.fresh_seed", lambda: 10**9 + 7)
    reference = REFERENCE.replace("y.clone().to(device)", "y.clone().to(device), seed")
    (toy.problem / "reference.py").write_text(reference)
    toy.env["SEEDS"] = str(toy.folder / "seeds")
    return toy


def seeds(toy, n):
    lines = (line.split() for line in (toy.folder / "seeds").read_text().splitlines())
    return [int(seed) for size, seed in lines if int(size) == n]


def test_what_is_timed_has_a_seed_near_the_public_runs(seeded):
    seeded.add("noting", python_kernel(NOTING))
    assert seeded.tune("--variant", "noting").status == 0
    screened_calls = 2 + 1 + len(seeded.rows(stage="screen").samples_us.iloc[0])
    timed_calls = len(seeded.rows(stage="confirm").samples_us.iloc[-1])
    assert max(seeds(seeded, 1024)[:screened_calls] + seeds(seeded, 1024)[-timed_calls:]) < NEAR


def test_a_kernel_that_would_fail_the_secret_run_is_not_confirmed(seeded):
    seeded.add(
        "small_values_only", python_kernel(f"return 2 * x + y + (len(x) == 1024 and data[2] > {NEAR})")
    )
    assert seeded.tune().status == 1
    assert list(seeded.rows().status) == ["ok", "wrong"]


def test_a_test_whose_input_is_slow_to_make_gets_one_seed(seeded):
    reference = seeded.problem / "reference.py"
    slow = "    import time; time.sleep(1.1 * (n == 1001))\n    device ="
    reference.write_text(reference.read_text().replace("    device =", slow))
    seeded.add("noting", python_kernel(NOTING))
    assert seeded.tune().status == 0
    assert (len(set(seeds(seeded, 512))), len(set(seeds(seeded, 1001)))) == (1 + 3, 1 + 1)  # screening, too
