"""Do 500 earlier submissions come in whole, with a kill in the middle?

They are sent to the tests' fake judge on loopback, in all three modes and with some wrong answers. The user
has the files of one in five. `import --from-kernelbot` is killed halfway, and run again. Every submission
must then be stored once, and `history` must name the fastest sound code of each shape.
"""

import os
import random
import re
import resource
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import httpx
from common import ROOT

sys.path.insert(0, str(ROOT / "tests" / "support"))
fake_kernelbot, toy_module = __import__("fake_kernelbot"), __import__("toy")
COUNT = 500


def latency(source: str, case: Any) -> float | str:
    found = re.search(rf"COST_{case['n']} = ([\d.]+)", source)
    return "wrong" if "BUG" in source else float(found[1]) if found else 1.0


def send_all(url: str, toy: Any) -> dict[str, tuple[float, str]]:
    """Returns the lowest time of each shape, with the name that its variant should get."""
    rng, bests = random.Random(0), dict.fromkeys(("S1", "S2"), (1e9, ""))
    with httpx.Client(base_url=url, headers={"X-Popcorn-Cli-Id": fake_kernelbot.CLI_ID}) as client:
        for number in range(1, COUNT + 1):
            s1, s2, is_wrong = round(rng.uniform(5, 50), 4), round(rng.uniform(5, 50), 4), rng.random() < 0.1
            source = toy_module.python_kernel(
                top=f"COST_1024 = {s1}\nCOST_4096 = {s2}\n{'BUG = 1' * is_wrong}"
            )
            mode, name = rng.choice(("test", "benchmark", "leaderboard")), f"kernelbot/{number}_submission"
            if number % 5 == 0:
                toy.add(name := f"v{number}", source)
            client.post(f"/submission/toy/MI355X/{mode}", files={"file": ("submission.py", source.encode())})
            if mode != "test" and not is_wrong:
                bests = {"S1": min(bests["S1"], (s1, name)), "S2": min(bests["S2"], (s2, name))}
    return bests


def main() -> int:
    judge = fake_kernelbot.FakeKernelBot()
    judge.measure = latency
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, ".popcorn.yaml").write_text(f"cli_id: {fake_kernelbot.CLI_ID}\n")
        os.environ.update(HOME=scratch, POPCORN_API_URL=judge.url, no_proxy="127.0.0.1")
        toy = toy_module.Toy(Path(scratch))
        expected, start = send_all(judge.url, toy), time.perf_counter()
        judge.requests.clear()
        first = toy.start("import", "--from-kernelbot")
        judge.on_request = lambda _, path: path.endswith(f"/{COUNT // 2}") and first.kill()
        first.communicate()
        before = toy.rows().submission_id.nunique()
        toy.start("import", "--from-kernelbot").communicate()
        seconds, cpu_s = time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        requests, added_again = (
            len(judge.requests),
            toy.run("import", "--from-kernelbot", "--json").json["rows_added"],
        )
        stored = sorted(toy.rows(shape="").submission_id)
        holders = toy.run("history", "--json").json["holders"]
    judge.close()
    found = {shape: (round(one["latency_us"], 4), one["variant"]) for shape, one in holders.items()}
    print(f"{before} were stored at the kill (status {first.returncode}), and {len(stored)} in the end")
    print(f"{requests} requests in {seconds:.0f} s (CPU {cpu_s:.1f} s); a third run added {added_again} rows")
    print(f"history names {found}; the judge's bests are {expected}")
    return 0 if stored == list(range(1, COUNT + 1)) and found == expected and not added_again else 1


if __name__ == "__main__":
    sys.exit(main())
