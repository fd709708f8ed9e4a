"""How many configurations does `python tune.py --shape S2` verify in a minute, on a Hopper GPU?

Each run has no results, and empty caches for builds and for Triton. The rate is the trials that passed,
over the time that screening took.
"""

import argparse
import os
import time

from common import harness, scratch_workspace


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    for _ in range(parser.parse_args().runs):
        with scratch_workspace() as workspace:
            os.environ["TRITON_CACHE_DIR"], started = str(workspace / "triton"), time.monotonic()
            document = harness(workspace, "tune", "--shape", "S2")
        shape = document["shapes"]["S2"]
        verified, seconds = shape["statuses"]["ok"], shape["screening_s"]
        print(
            f"{document['device']}: {verified} of {shape['trials']} verified in {seconds:.1f} s, "
            f"{60 * verified / seconds:.0f} a minute; {time.monotonic() - started:.0f} s in all"
        )
        for one in shape["confirmed"]:
            figure = f"{one['latency_us']:.2f} ± {one['error_us']:.2f} µs in {one['rounds']} rounds"
            print(
                f"  {'*' if one == shape['best'] else ' '} {figure}: {one['variant']} {one['config']}",
                flush=True,
            )


if __name__ == "__main__":
    main()
