"""A few of the kills of benchmarks/kills.py."""

import subprocess
import sys

import pytest
from toy import REPOSITORY

pytestmark = pytest.mark.slow


def test_the_store_is_whole_after_kills_at_random_moments():
    command = [sys.executable, REPOSITORY / "benchmarks" / "kills.py", "--kills", "6", "--seed", "1"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.startswith("whole after each of 6 kills"), done.stderr
