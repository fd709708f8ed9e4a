"""What the benchmarks share: scratch workspaces, and running the command line as a user would."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
PROBLEM = "amd-mxfp4-mm"
sys.path.insert(0, str(ROOT))  # measure this checkout, installed or not


def planted(split_k: str, line: str) -> str:
    """The split-K kernel's source, with a line of C++ before it adds up its parts."""
    anchor = "  shared.inbox.wait_for_peers_to_open();\n"
    assert split_k.count(anchor) == 1, "the split-K kernel no longer has the line to plant an edit after"
    return split_k.replace(anchor, f"{anchor}  {line}\n")


def wait(cycles: int) -> str:
    return f"for (long long start = clock64(); clock64() - start < {cycles};) {{}}"


def finalists(shape: Any) -> Iterator[str]:
    """A line for each configuration that was confirmed, from a shape's part of `tune --json`."""
    for found in shape["confirmed"]:
        role = "best" * (found == shape["best"]) + " as written" * (found == shape["as_written"])
        yield f"{found['latency_us']:.2f} µs in {found['rounds']} rounds: {found['config']} {role}"


@contextmanager
def scratch_workspace() -> Iterator[Path]:
    """This checkout's problems and variants, with no results and a cold cache."""
    with tempfile.TemporaryDirectory() as folder:
        for part in ("configs", "submissions"):
            shutil.copytree(ROOT / part, Path(folder, part))
        yield Path(folder)


def harness(workspace: Path, *words: object, cache: Path | None = None) -> Any:
    """A command's JSON document."""
    command = [sys.executable, "-m", "harness", *map(str, words), "--workspace", str(workspace), "--json"]
    environment = {**os.environ, "HARNESS_CACHE": str(cache or workspace / ".harness" / "cache")}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"harness {' '.join(map(str, words))} failed:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout)
