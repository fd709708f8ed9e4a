"""How often `harness compare --run` is right on a Hopper GPU, on S2.

The twin is the split-K kernel with an unused constant, so no hash can settle the matter. The slow one
waits for --cycles before it adds up its parts; the mean change that is printed shows what that plants.
"""

import argparse
import statistics
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed

from common import PROBLEM, harness, planted, scratch_workspace, wait

from harness.project import Project


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cycles", type=int, default=360)
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--time", default="1m", help="limit of each comparison")
    parser.add_argument("--at-once", type=int, default=1, help="comparisons that take turns on the GPU")
    parser.add_argument("--only", choices=("twin", "slow"))
    args = parser.parse_args()
    additions = {"twin": "[[maybe_unused]] constexpr int kTwin = 1;", "slow": wait(args.cycles)}
    with scratch_workspace() as workspace:
        original = Project.open(workspace, PROBLEM).registry.find("v003")
        for name in [args.only] if args.only else additions:
            source = planted(original.source, additions[name])
            original.path.with_stem(name).write_text(source)
            words = ("compare", original.name, name, "--shape", "S2", "--run", "--time", args.time)
            findings = []
            with ThreadPoolExecutor(args.at_once) as threads:
                runs = [threads.submit(harness, workspace, *words) for _ in range(args.repeats)]
                for run in as_completed(runs):
                    document = run.result()
                    findings.append(found := document["shapes"]["S2"])
                    print(f"  {found['verdict']}, {found['change']:+.1%}, from {found['basis']}", flush=True)
            verdicts = dict(Counter(finding["verdict"] for finding in findings))
            change = statistics.fmean(finding["change"] for finding in findings)
            print(f"{name} on {document['device']}: {verdicts}, mean change {change:+.1%}", flush=True)


if __name__ == "__main__":
    main()
