"""Search the variants' knobs: `python tune.py --shape S2`. The same as `harness tune`."""

import sys
from pathlib import Path

from harness.cli import main

if __name__ == "__main__":
    sys.exit(main(["tune", *sys.argv[1:]], default_workspace=Path(__file__).parent))
