"""Does a search give a confirmed answer on other people's files, in the time asked? It needs a Hopper GPU.

FOLDER holds the repositories of ENTRIES, each as OWNER-NAME, and gpu-mode's reference-kernels. This RUNS the
files, so read them first. Each is tuned with `--discover`, from an empty workspace and cold caches. `S2` is
`python tune.py --shape S2` on the shipped variants, with no results. A rate is the trials that passed, over
the time that screening took. Every line of each command goes to LOGS, a new folder, with its time.
The results and the caches are left there too.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from common import ROOT, finalists, scratch_workspace


class Entry(NamedTuple):
    file: str
    problem: str
    shape: str
    seconds: int
    rename: tuple[str, str] = ("", "")


TRIMUL = "davidberard98-gpumode-trimul/impl.py"
CHOLESKY = "robobryce-gpumode/problems/linalg/cholesky_py/submissions/triton_cholesky32.py"
VECTORADD = "NitishNaineni-gpumode/pmpp_v2/vectoradd_py/submission.py"  # by its build_submission.py H100
OTHER_TRIMUL = "arseniivanov-trimul/triton_h100.py"
IN_FLOAT32 = ("    return final_out\n", "    return final_out.float()\n")
NEW_NAME = ("tl._experimental_make_tensor_descriptor", "tl.make_tensor_descriptor")
ENTRIES = {
    "qr": Entry("binga-gpumode-qrv2/submission.py", "linalg/qr_v2", "S3", 240),
    "trimul": Entry(TRIMUL, "bioml/trimul", "S1", 180, NEW_NAME),
    "trimul-broken": Entry(TRIMUL, "bioml/trimul", "S1", 180),
    "cholesky": Entry(CHOLESKY, "linalg/cholesky_py", "S1", 60),
    "vectoradd": Entry(VECTORADD, "pmpp_v2/vectoradd_py", "S5", 90),
    "other-trimul": Entry(OTHER_TRIMUL, "bioml/trimul", "S6", 120),
    "other-trimul-mended": Entry(OTHER_TRIMUL, "bioml/trimul", "S6", 120, IN_FLOAT32),
}


def tune(workspace: Path, log: Path, most_s: float, *words: object) -> tuple[Any, float]:
    """Its JSON document and its seconds. After `most_s` it is interrupted, as by Ctrl-C."""
    caches = ("HARNESS_CACHE", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR")
    (cold := log.resolve().with_suffix("")).mkdir()
    environment = {**os.environ, **{name: str(cold / name) for name in caches}}
    command = [sys.executable, ROOT / "tune.py", *words, "--workspace", workspace, "--json"]
    started, document = time.monotonic(), log.with_suffix(".json")
    with log.open("a") as lines, document.open("w") as output:
        tuner = subprocess.Popen(
            list(map(str, command)), env=environment, stdout=output, stderr=subprocess.PIPE, text=True
        )
        (alarm := threading.Timer(most_s, tuner.send_signal, [signal.SIGINT])).start()
        for line in tuner.stderr or ():
            print(f"{time.monotonic() - started:6.1f} {line}", end="", file=lines, flush=True)
        tuner.wait()
        alarm.cancel()
    return json.loads(document.read_text() or "{}"), time.monotonic() - started


def report(name: str, document: Any, seconds: float) -> None:
    print(f"{name}: {seconds:.0f} s on {document.get('device')} {document.get('error') or ''}")
    for shape in document.get("shapes", {}).values():
        verified, screening_s = shape["statuses"].get("ok", 0), shape["screening_s"]
        rate = 60 * verified / (screening_s or 1)
        print(f"  {shape['statuses']} in {screening_s:.0f} s, {rate:.0f} verified a minute; {shape['gain']}")
        for line in finalists(shape):
            print(f"  {line}")
    sys.stdout.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("logs", type=Path, metavar="LOGS")
    parser.add_argument("--only", nargs="+", choices=[*ENTRIES, "S2"], default=[*ENTRIES, "S2"])
    parser.add_argument(
        "--most", type=float, default=330, help="seconds, after which a search is interrupted"
    )
    args = parser.parse_args()
    args.logs.mkdir(parents=True, exist_ok=True)
    for name in args.only:
        with scratch_workspace() as workspace:
            words: tuple[object, ...] = ("--shape", "S2")
            if entry := ENTRIES.get(name):
                source = (args.folder / entry.file).read_text()
                (file := workspace / "entry.py").write_text(source.replace(*entry.rename))
                problem = args.folder.resolve() / "reference-kernels" / "problems" / entry.problem
                words = ("--variant", file, "--discover", "--problem", problem, "--shape", entry.shape)
                words += ("--time", entry.seconds)
            report(name, *tune(workspace, args.logs / f"{name}.log", args.most, *words))
            if stored := [*workspace.glob("results/**/*.parquet")]:
                pd.concat(map(pd.read_parquet, stored)).to_parquet(args.logs / f"{name}.parquet")


if __name__ == "__main__":
    main()
