"""How quickly and surely `harness try` judges a one-line edit of the split-K kernel, on S2 and a Hopper GPU.

The best to beat is that kernel, at its tuned values, with a wait of --cycles before it adds up its parts. An
edit either adds an unused constant, which changes nothing that a hash could tell, or also takes the wait out.
The mean change that is printed shows what the wait plants. Every edit is new code, and starts from the same
history. The first --commands edits of each kind go through the command line, and the rest
share a `Session`, as the saves of `--watch` do. It exits with 1 if a check fails.
"""

import argparse
import os
import shutil
import statistics
import sys
import time
from pathlib import Path
from typing import Any

from common import PROBLEM, ROOT, harness, planted, scratch_workspace, wait

from harness import Session
from harness.project import Project
from harness.results.ranking import best_of
from harness.search.trying import DEFAULT_TRIALS

MOST_S, MOST_KEPT_IN_VAIN, MOST_MISSED = 20.0, 0.1, 0.1


def tuned_source() -> str:
    project = Project.open(ROOT, PROBLEM)
    variant, shape = project.variant("v003"), project.problem.shapes[1]
    device = project.index.of_variant(variant.name)[-1].device
    tuned = best_of(project.index, device, shape, variant)
    assert tuned
    return variant.render(shape, tuned.config).source


def main(args: argparse.Namespace, workspace: Path, session: Session) -> bool:
    source, results, history = tuned_source(), workspace / "results", workspace / "history"
    delay = wait(args.cycles)

    def attempt(line: str, by_command: bool, trials: int = DEFAULT_TRIALS) -> tuple[Any, float]:
        session.add("edited", planted(source, line), replace=True)
        started = time.monotonic()
        if by_command:
            answer = harness(workspace, "try", "edited", "--shape", "S2", "--trials", trials)
        else:
            answer = session.try_("edited", "S2", trials).to_json()
        return answer["shapes"]["S2"], time.monotonic() - started

    first, seconds = attempt(delay, by_command=args.commands > 0, trials=0)
    print(f"the best to beat: {first['latency_us']:.2f} µs, after {seconds:.1f} s", flush=True)
    shutil.copytree(results, history)
    found: dict[str, list[tuple[Any, float]]] = {"nothing": [], "gain": []}
    for number in range(args.repeats):
        for kind, line in (("nothing", delay), ("gain", "")):
            shutil.rmtree(results)
            shutil.copytree(history, results)
            by_command = number < args.commands
            shape, seconds = attempt(f"{line} [[maybe_unused]] constexpr int kEdit = {number};", by_command)
            found[kind].append((shape, seconds))
            print(
                f"{kind}, by {'command' if by_command else 'session'}: {shape['verdict']}, "
                f"{shape['change']:+.1%} from {shape['basis']}, in {seconds:.1f} s"
                f"{', kept' * shape['kept']}{', with other knobs' * (shape['config'] != first['config'])}",
                flush=True,
            )
    kept = {kind: sum(shape["kept"] for shape, _ in own) for kind, own in found.items()}
    for kind, own in found.items():
        change, seconds = (
            statistics.fmean(shape["change"] for shape, _ in own),
            statistics.median(s for _, s in own),
        )
        print(
            f"{kind}: kept {kept[kind]} of {args.repeats}, mean change {change:+.1%}, median {seconds:.1f} s"
        )
    is_quick = all(seconds < MOST_S for own in found.values() for _, seconds in own)
    missed = args.repeats - kept["gain"]
    return (
        is_quick
        and kept["nothing"] <= MOST_KEPT_IN_VAIN * args.repeats
        and missed <= MOST_MISSED * args.repeats
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cycles", type=int, default=400)
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--commands", type=int, default=10)
    with scratch_workspace() as folder, Session(folder, PROBLEM) as opened:
        os.environ["HARNESS_CACHE"] = str(folder / ".harness" / "cache")
        sys.exit(not main(parser.parse_args(), folder, opened))
