"""Whether `harness profile` names a planted fault first. It needs an NVIDIA GPU, nvcc and ncu.

One transpose is built seven ways: clean, and with each of six faults. All are profiled in one call of the
command's own code, so that they share its workers and build together. It passes if the first advice misses
at most one fault, and the clean kernel gets none.
"""

import argparse
import shutil
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from common import ROOT

from harness.cli.commands.profile import show
from harness.cli.output import Output
from harness.profiler.ncu import REPORTS
from harness.profiler.profiling import SUMMARY
from harness.profiler.variants import profile
from harness.project import Project
from harness.records import Shape
from harness.targets.held import HeldTarget
from harness.targets.recorder import Observer
from harness.targets.table import TargetOptions

# In the order of transpose.cu. Each fault has the name of the rule that should find it.
CASES = ("clean", "uncoalesced", "bank_conflicts", "spills", "few_blocks", "host_sync", "launches")


class Stopwatch(Observer):
    def __init__(self) -> None:
        self._started = time.monotonic()

    def note(self, text: str) -> None:
        print(f"{time.monotonic() - self._started:5.1f} s  {text}", flush=True)

    def begin(self, activity: str, shape: Shape | None = None) -> None:
        self.note(activity)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; default: all")
    parser.add_argument("--save", type=Path, metavar="DIR", help="keep each summary and ncu's report there")
    parser.add_argument("--jobs", type=int, help="processes at once")
    parser.add_argument("--full", action="store_true", help="print each whole profile")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}")
    cases, watch = args.cases or CASES, Stopwatch()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(shutil.copytree(ROOT / "tests" / "profiler" / "planted", Path(folder, "planted")))
        clean = root / "submissions" / "transpose" / "transpose.py"
        for case in cases:
            text = clean.read_text().replace("FAULT = 0", f"FAULT = {CASES.index(case)}")
            clean.with_stem(case).write_text(text)
        with closing(HeldTarget(TargetOptions("cuda", args.jobs), watch.note)) as held:
            result = profile(Project.open(root, None), cases, held, None, {}, watch)
        if args.full:
            show(Output(as_json=False), result)
        right, has_failed = set(), not result.passed
        for one in result.shapes["S1"].variants:
            if not one.profile or not one.folder:
                print(f"{one.variant}: {one.status}: {one.message}")
                continue
            found, first = one.profile, next(iter(one.profile.advice), None)
            floor = f"{found.floor.floor_us:.1f}" if found.floor else "unknown"
            rules = ", ".join(f"{advice.rule} {advice.gain_us}" for advice in found.advice) or "no advice"
            print(f"{one.variant}: {found.total_us:.1f} µs, floor {floor}, bound by {found.bound}; {rules}")
            said = [first.action, first.evidence, *(line.place for line in first.lines)] if first else []
            for line in [*said, *found.missing]:
                print(f"    {line}")
            right |= {one.variant} & {first.rule if first else "clean"}
            if args.save:
                args.save.mkdir(parents=True, exist_ok=True)
                for kept in (one.folder / SUMMARY, *one.folder.glob(REPORTS)):
                    shutil.copy(kept, args.save / f"{one.variant}{kept.suffix}")
    faults = set(cases) - {"clean"}
    false_alarm = "clean" in set(cases) - right
    watch.note(f"on {result.device}, the first advice names {len(faults & right)} of {len(faults)} faults")
    print("The clean kernel got a false alarm, or failed.\n" * false_alarm, end="")
    return int(has_failed or false_alarm or len(faults - right) > 1)


if __name__ == "__main__":
    sys.exit(main())
