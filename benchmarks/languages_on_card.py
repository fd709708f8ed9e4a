"""Do a Helion kernel and an NVRTC kernel tune to a confirmed best? It exits with 1 if either does not.

Each is a vector add with poor settings and no marks, and goes through `tune --discover` from cold caches.
"""

import argparse
import json
import subprocess
import sys
import time

from common import ROOT, scratch_workspace

HELION = """\
import helion
import helion.language as hl


@helion.kernel(config=helion.Config(block_sizes=[128], num_warps=1), static_shapes=True)
def add(left, right, out):
    for tile in hl.tile(left.size(0)):
        out[tile] = left[tile] + right[tile]


def custom_kernel(data):
    add(*(tensor.view(-1) for tensor in data))
    return data[2]
"""
NVRTC = '''\
import torch

THREADS = 32
ITEMS_PER_THREAD = 1
SOURCE = r"""
extern "C" __global__ void add(
    const unsigned short* __restrict__ left, const unsigned short* __restrict__ right,
    unsigned short* __restrict__ out, int count) {
#pragma unroll
  for (int item = 0; item < ITEMS; ++item) {
    const int i = (blockIdx.x * ITEMS + item) * blockDim.x + threadIdx.x;
    if (i < count) asm("add.rn.f16 %0, %1, %2;" : "=h"(out[i]) : "h"(left[i]), "h"(right[i]));
  }
}
"""
torch.zeros(1, device="cuda")  # loading a module needs a context
add = torch.cuda._compile_kernel(SOURCE, "add", nvcc_options=[f"-DITEMS={ITEMS_PER_THREAD}"])


def custom_kernel(data):
    count, per_block = data[2].numel(), THREADS * ITEMS_PER_THREAD
    add(grid=((count + per_block - 1) // per_block, 1, 1), block=(THREADS, 1, 1), args=[*data, count])
    return data[2]
'''
STEPS = {"nvrtc": (NVRTC, 20), "helion": (HELION, 45)}  # with the seconds of each search
_SPARE_S = 25


def run(step: str, gpu: str | None) -> bool:
    source, seconds = STEPS[step]
    words = ["check", "v900", "--gpu", gpu] if gpu else ["tune", "--variant", "v900", "--discover"]
    words += ["--problem", "vectoradd_v2", "--shape", "S3", "--json", *["--time", f"{seconds}s"] * (not gpu)]
    with scratch_workspace() as workspace:
        (workspace / "submissions/vectoradd_v2/v900.py").write_text(source)
        command = [sys.executable, "-m", "harness", *words, "--workspace", str(workspace)]
        started = time.monotonic()
        # An interrupted search still prints what it has.
        limit = ["timeout", "--signal=INT", "--kill-after=10", str(seconds + _SPARE_S)]
        done = subprocess.run([*limit, *command], cwd=ROOT, capture_output=True, text=True)
    print(f"{step}: exit status {done.returncode} after {time.monotonic() - started:.0f} s", flush=True)
    result = json.loads(done.stdout or "{}")
    found = result.get("shapes", {}).get("S3", {})
    for key in ("trials", "statuses", "as_written", "best", "gain"):
        print(f"  {key}: {found.get(key)}")
    passed = result.get("cases", [{}])[0].get("status") == "compiled" if gpu else bool(found.get("confirmed"))
    print(
        done.stderr[-1500:] if passed else f"FAILED\n{done.stdout[-4000:]}\n{done.stderr[-6000:]}", flush=True
    )
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", nargs="+", choices=list(STEPS), default=list(STEPS))
    parser.add_argument("--without-card", metavar="GPU", help="only compile each for this GPU")
    args = parser.parse_args()
    passes = [run(step, args.without_card) for step in args.steps]
    sys.exit(not all(passes))


if __name__ == "__main__":
    main()
