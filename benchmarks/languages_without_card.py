"""How many of other people's CuTe DSL and Helion files have a kernel compiled without the card.

Each file goes through `harness check --gpu` on its first test, unedited and one at a time. The files are the
CuTe DSL versions in github.com/binga/gpumode-qrv2, and the starters in github.com/gpu-mode/reference-kernels.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

_KERNELS = re.compile(r"@(?:cute|helion)\.kernel\b[^@]*?def (\w+)")


def files(qr: Path, upstream: Path) -> Iterator[tuple[str, Path, Path, str]]:
    """Each with its group, its problem and its GPU."""
    problems = upstream / "problems"
    for group, folder, gpu in (("helion", "helion", "B200_Nebius"), ("starters", "nvidia", "B200")):
        for path in sorted((problems / folder).glob("*/*.py")):
            yield group, path, path.parent, gpu
    for path in sorted(qr.glob("solutions/*/submission.py")):
        yield "qr", path, problems / "linalg/qr_v2", "B200"


def outcome(path: Path, problem: Path, gpu: str, workspace: str) -> tuple[str, str]:
    options = ["--gpu", gpu, "--target", "emulate", "--shape", "T1", "--workspace", workspace, "--json"]
    command = [sys.executable, "-m", "harness", "check", str(path), "--problem", str(problem), *options]
    done = subprocess.run(command, capture_output=True, text=True)
    if not (cases := (result := json.loads(done.stdout or "{}")).get("cases")):
        return "error", done.stderr.strip()[-300:]
    case = cases[0]
    if case["status"] not in ("ok", "compiled", "not_emulated"):
        return "blocked", case["message"]
    names = _KERNELS.findall(path.read_text(encoding="utf-8"))
    if any(kernel["kernel"].removeprefix("_helion_") in names for kernel in case["kernels"]):
        rules = {objection["rule"] for objection in result["objections"] if objection["blocks"]}
        return "compiled", f"(the judge's own rules refuse it: {', '.join(sorted(rules))})" if rules else ""
    return "not compiled", case["message"] or f"the first test never calls {', '.join(case['unseen'])}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("qr", type=Path)
    parser.add_argument("upstream", type=Path)
    parser.add_argument("--groups", nargs="+", default=["helion", "starters", "qr"])
    args = parser.parse_args()
    results: dict[str, list[str]] = {}
    with tempfile.TemporaryDirectory() as workspace:
        Path(workspace, "submissions").mkdir()
        for group, path, problem, gpu in files(args.qr.resolve(), args.upstream.resolve()):
            text = path.read_text(encoding="utf-8")
            if group in args.groups and _KERNELS.search(text) and "def custom_kernel" in text:
                started = time.monotonic()
                result, cause = outcome(path, problem, gpu, workspace)
                results.setdefault(group, []).append(result)
                seconds = time.monotonic() - started
                print(
                    f"{path.parent.name}/{path.name}: {result} in {seconds:.0f} s  {cause[:400]}", flush=True
                )
    for group, found in results.items():
        print(
            f"{group}: {found.count('compiled')} of {len(found)} compiled, {found.count('blocked')} blocked"
        )


if __name__ == "__main__":
    main()
