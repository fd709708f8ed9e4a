"""How many planted faults are kept from being a best, beside how many the board's own tests catch. On a CPU.

Each problem has a sound kernel, which also waits, and is the best to beat. A fault is an edit of it that
also drops the wait, and is wrong on some input that the problem's generator makes with listed arguments. It
goes through `try`, or with `as_knob` through `tune`, as the faster value of a knob, where coming near the
tolerance is a fault too. It counts as caught only if it was found wrong and is not the best, so that a race
lost to noise catches nothing. A control is such an edit that is sound, and must be kept. The board's tests
are each test and benchmark once, on its own seed.

Each file in `planted/` besides `kit.py` is a set of `EDITS`, and is reported apart. It exits with 1 if a set
has under 95% caught, or a control is refused.
"""

import argparse
import importlib
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import common  # noqa: F401  (it puts this checkout on the path)
import pyarrow.parquet
import torch
import yaml
from planted.kit import CONTROL, Edit, Problem

from harness import Session

SETS = sorted({path.stem for path in Path(__file__).with_name("planted").glob("*.py")} - {"kit", "__init__"})
LEAST_CAUGHT = 0.95
WAIT = "time.sleep(0.003)"


def file_of(problem: Problem, body: str, top: str = "") -> str:
    """A variant whose `custom_kernel` has this body."""
    lines = [top, "import random, time, torch", problem.kernel, "sound = kernel", body]
    return "\n".join(lines) + "\n"


def slow(problem: Problem) -> str:
    return file_of(problem, f"def custom_kernel(data):\n    {WAIT}\n    return sound(*data)")


def edited(edit: Edit) -> str:
    entry = "def custom_kernel(data):\n"
    if edit.as_knob:
        entry += f"    if not FAST:\n        {WAIT}\n        return sound(*data)\n"
    top = "FAST = 0  # tune: 0, 1" * edit.as_knob
    return file_of(edit.problem, f"{edit.kernel}\n{entry}    return kernel(*data)", top)


def board_catches(edit: Edit) -> bool:
    reference: dict[str, Any] = {}
    variant: dict[str, Any] = {}
    exec(edit.problem.reference, reference)
    exec(edited(edit).replace("FAST = 0", "FAST = 1"), variant)
    for case in edit.problem.tests + edit.problem.benchmarks:
        output = variant["custom_kernel"](reference["generate_input"](**case))
        if not reference["check_implementation"](reference["generate_input"](**case), output)[0]:
            return True
    return False


def outcomes(problem: Problem, edits: list[Edit], root: Path) -> dict[Edit, str]:
    """`kept`, `refused`, or `lost` if it was neither. Every edit starts from the same history."""
    folder, variant = root / "configs" / problem.name, root / "submissions" / problem.name / "mine.py"
    for path in (folder, variant.parent):
        path.mkdir(parents=True)
    files = [
        {"name": "submission.py", "source": "@SUBMISSION@"},
        {"name": "reference.py", "source": "reference.py"},
    ]
    task = {"files": files, "tests": problem.tests, "benchmarks": problem.benchmarks}
    (folder / "task.yml").write_text(yaml.safe_dump(task))
    (folder / "harness.yml").write_text("timing: {flush_mib: 1, samples: 30}\n")
    (folder / "reference.py").write_text(problem.reference)
    found = {}
    with Session(root, target="cpu", jobs=1) as session:
        variant.write_text(slow(problem))
        if not session.try_("mine").shapes["S1"].kept:
            sys.exit(f"the sound kernel of {problem.name} was not kept")
        shutil.copytree(root / "results", root / "history")
        for edit in edits:
            shutil.rmtree(root / "results")
            shutil.copytree(root / "history", root / "results")
            variant.write_text(edited(edit))
            if edit.as_knob:
                best = session.tune("mine", "S1", sampler="grid", trials=2).shapes["S1"].best
                is_kept = bool(best and best.config.get("FAST"))
            else:
                is_kept = session.try_("mine").shapes["S1"].kept
            causes = wrong_answers(root)
            found[edit] = "kept" if is_kept else "refused" if causes else "lost"
            board = "fails" if board_catches(edit) else "passes"
            cause = "".join(causes[:1]).partition("\n")[0][:90]
            print(
                f"{edit.kind:16}{problem.name:10}{edit.name:46}{board} the tests; {found[edit]}  {cause}",
                flush=True,
            )
    return found


def wrong_answers(root: Path) -> list[str]:
    rows = pyarrow.parquet.read_table(root / "results" / "trials", columns=["status", "message"]).to_pylist()
    return [row["message"] for row in rows if row["status"] == "wrong"]


def report(name: str, found: dict[Edit, str]) -> bool:
    faults = [edit for edit in found if edit.kind != CONTROL]
    controls = [outcome for edit, outcome in found.items() if edit.kind == CONTROL]
    caught, by_board = sum(found[edit] == "refused" for edit in faults), sum(map(board_catches, faults))
    print(
        f"{name}: of {len(faults)} faults of {len({edit.kind for edit in faults})} kinds, {caught} are kept "
        f"from being a best, and the board's tests catch {by_board}. Of {len(controls)} controls, "
        f"{controls.count('refused')} are refused and {controls.count('kept')} kept.\n"
    )
    return caught >= LEAST_CAUGHT * len(faults) and "refused" not in controls


def run_set(name: str, word: str) -> bool:
    by_problem, found = defaultdict(list), dict[Edit, str]()
    for edit in importlib.import_module(f"planted.{name}").EDITS:
        if word in f"{edit.kind} {edit.problem.name} {edit.name}":
            by_problem[edit.problem].append(edit)
    for problem, edits in by_problem.items():
        with tempfile.TemporaryDirectory() as root:
            found |= outcomes(problem, edits, Path(root))
    return report(name, found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--only", default="", metavar="WORD", help="in an edit's kind, problem or name")
    args = parser.parse_args()
    torch.set_num_threads(1)
    holds = [run_set(name, args.only) for name in args.sets]
    sys.exit(not all(holds))
