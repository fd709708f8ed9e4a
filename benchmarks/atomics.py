"""Whether `harness profile` first names contended atomics, at their line. It needs an NVIDIA GPU and ncu.

A histogram makes one global atomic for each byte, on the shape where nine bytes in ten have one value.
"""

import sys

from common import harness, scratch_workspace

KERNEL = """\
import triton
import triton.language as tl


@triton.jit
def count_bytes(values, counts, length, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    found = tl.load(values + places, mask=places < length, other=0).to(tl.int32)
    tl.atomic_add(counts + found, 1, mask=places < length, sem="relaxed")


def custom_kernel(data):
    values, counts = data
    count_bytes[(triton.cdiv(len(values), 1024),)](values, counts.zero_(), len(values), 1024)
    return counts
"""


def main() -> int:
    with scratch_workspace() as workspace:
        (workspace / "submissions" / "histogram_v2" / "v099_atomics.py").write_text(KERNEL)
        result = harness(workspace, "profile", "v099_atomics", "--problem", "histogram_v2", "--shape", "S4")
    profile = result["shapes"]["S4"]["variants"][0]["profile"]
    print(f"{result['device']}: {profile['latency_us']} µs, bound by {profile['bound']}")
    for record in (*profile["kernels"], *profile["advice"], *profile["missing"]):
        print(record)
    first = profile["advice"][0] if profile["advice"] else {"rule": None, "lines": []}
    is_right = first["rule"] == "atomics" and any("tl.atomic_add" in line["text"] for line in first["lines"])
    print(f"The first advice is {first['rule']}: {'right' if is_right else 'WRONG, or at another line'}.")
    return int(not is_right)


if __name__ == "__main__":
    sys.exit(main())
