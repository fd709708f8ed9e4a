"""Do `history` and `report` cope with 10,000 variants and a million rows?

The workspace is that of history.py, ten times as large, and so is the method: `history` must answer within
10 s, by the median of the runs that follow a first one, which fills the workspace's cache. No run may take
over 1 GB, the first included. The report must be under 20 MB. It also times `history` after one more search,
for which there is no bar. It needs no GPU, and takes about a quarter of an hour.
"""

import argparse
import os
import random
import shutil
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from common import PROBLEM
from history import ROWS_PER_RUN, make_workspace, measure, run_rows

from harness.project import Project

LIMIT_S, LIMIT_MB, LIMIT_REPORT_MB = 10.0, 1_000, 20


def search_once_more(root: Path) -> str:
    project = Project.open(root, PROBLEM)
    variant = project.variant(project.registry.names[-1])
    project.index.store.append(run_rows(project, variant, 2.0, random.Random(1)))
    return project.index.store.run


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variants", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="make the workspace here, or reuse it")
    args = parser.parse_args()
    os.environ.pop("HARNESS_CACHE", None)
    # Another process does the heavy work, or a command would inherit this one's peak memory.
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, max_tasks_per_child=1) as other:
        root, page = (args.keep or Path(scratch)).resolve() / str(args.variants), Path(scratch, "report.html")
        if not root.exists():
            other.submit(make_workspace, root, args.variants).result()
        shutil.rmtree(root / ".harness", ignore_errors=True)
        print(f"{args.variants:,} variants, {args.variants * ROWS_PER_RUN:,} rows", flush=True)

        def timed(label: str, *words: str) -> tuple[float, float]:
            seconds, megabytes, cpu_s = measure(root, list(words))
            print(f"  {label:28} {seconds:6.1f} s (CPU {cpu_s:.1f} s) {megabytes:5.0f} MB", flush=True)
            return seconds, megabytes

        first = timed("history, with no cache", "history")
        later = [timed("history", "history") for _ in range(args.repeats)]
        run = other.submit(search_once_more, root).result()
        timed("history, after a search", "history")
        for path in root.glob(f"results/trials/{run}-*"):
            path.unlink()
        timed("report", "report", "--output", str(page))
        report_mb = page.stat().st_size / 1e6
    seconds, megabytes = statistics.median(one[0] for one in later), max(one[1] for one in (first, *later))
    print(f"history takes {seconds:.1f} s and at most {megabytes:.0f} MB; the report is {report_mb:.1f} MB")
    return 0 if seconds < LIMIT_S and megabytes < LIMIT_MB and report_mb < LIMIT_REPORT_MB else 1


if __name__ == "__main__":
    sys.exit(main())
