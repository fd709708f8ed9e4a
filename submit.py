"""Send the best of each shape to KernelBot: `python submit.py`. The same as `harness submit`."""

import sys
from pathlib import Path

from harness.cli import main

if __name__ == "__main__":
    sys.exit(main(["submit", *sys.argv[1:]], default_workspace=Path(__file__).parent))
