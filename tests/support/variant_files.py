"""Writing variant files for tests, loading them, and running what they render to."""

import json
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from textwrap import dedent
from typing import Any

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from harness.errors import UserError
from harness.records import Problem, Shape, Timing
from harness.variants.variant import Variant, load_variant

S1, S2 = Shape("S1", {"m": 4, "k": 512}), Shape("S2", {"m": 64, "k": 768})
PROBLEM = Problem(
    name="toy",
    files={"task.py": "", "reference.py": ""},
    reference="0",
    tests=(),
    shapes=(S1, S2),
    leaderboard="toy-board",
    gpus=(),
    timing=Timing(),
    baseline=None,
    published_us={},
)
KERNEL = "\ndef custom_kernel(data):\n    return data\n"
MEGABYTE = 2**20

# The ways that editors save one and the same text.
SAVED_AS: dict[str, Callable[[str], bytes]] = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "tabs": lambda text: text.replace("    ", "\t").replace(": ", ":\t").replace("# ", "#\t").encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "wide spacing": lambda text: text.replace(" ", "  ").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
}

fuzz = settings(
    derandomize=True, database=None, deadline=None, max_examples=120, suppress_health_check=list(HealthCheck)
)


def soup(*pieces: str) -> st.SearchStrategy[str]:
    """Text made of a grammar's own pieces, which gets further into a parser than random text."""
    piece = st.sampled_from(pieces)
    return st.lists(st.one_of(piece, piece, piece, st.text(max_size=2)), max_size=14).map("".join)


def outcome(action: Callable[[], Any]) -> Any:
    """The result, or the UserError. Any other exception fails the test."""
    try:
        return action()
    except UserError as error:
        return error


def refusal(action: Callable[[], object]) -> UserError:
    with pytest.raises(UserError) as caught:
        action()
    return caught.value


def write(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(dedent(text).encode())


def load(folder: Path, text: str, siblings: Mapping[str, str] | None = None) -> Variant:
    """The text as v1.py. It gets a `custom_kernel` if it has none."""
    text = dedent(text)
    write(folder, {"v1.py": text if "custom_kernel" in text else text + KERNEL, **(siblings or {})})
    return load_variant("v1", folder / "v1.py", PROBLEM)


def run_source(source: str) -> dict[str, Any]:
    """The globals of a rendered file. It has no `__file__`, so it cannot lean on a sibling."""
    namespace: dict[str, Any] = {"__name__": "submission"}
    exec(source, namespace)
    return namespace


def run_in_place(folder: Path) -> Any:
    """What v1.py's kernel returns when Python itself finds the siblings."""
    script = "import json, v1; print(json.dumps(v1.custom_kernel(3)))"
    done = subprocess.run([sys.executable, "-BSc", script], cwd=folder, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)
