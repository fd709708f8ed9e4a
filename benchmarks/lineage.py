"""Does a real pile of work get a lineage, and the right one?

Each folder is imported into an empty workspace, and nothing in it is run. `import` and the first `history`
together must take under 30 s, and give at least 80% of the variants a base.

Some files name their base in their docstring, as in "Based on #118" or "Changes from v4". Where that
points at exactly one other file of the same folder, it is taken as the truth. Everything above the first
statement is then deleted from every file, and the inferred base must agree in at least 70% of those cases.
"""

import argparse
import os
import re
import resource
import sys
import tempfile
import time
from collections.abc import Collection
from pathlib import Path

from common import PROBLEM, harness

from harness import init
from harness.files import read_text
from harness.variants.header import docstring_of, preamble_of

LIMIT_S, LEAST_WITH_BASE, LEAST_AGREEING = 30.0, 0.8, 0.7
NAMES_BASE = re.compile(
    r"\b(?:based on|base:|builds? on|built on|derived from|copy of|fork of|identical to"
    r"|(?:changes?|fix(?:es)?) (?:from|vs\.?)) (?:proven )?#?(\w+)",
    re.IGNORECASE,
)


def named_base(name: str, docstring: str, names: Collection[str]) -> str | None:
    """By its name, by its name after `submission_`, as another version of the file, or by its number."""
    if not (found := NAMES_BASE.search(docstring)):
        return None
    (folder, slash, own), word = name.rpartition("/"), found[1]
    stem = re.escape(re.sub(r"_v\d+.*", "", own))
    numbered = [f"{word.lstrip('v')}_[^/]*"] if re.fullmatch(r"v?\d+", word) else []
    for pattern in (word, f"submission_{word}", f"{stem}_{word}(_[^/]*)?", *numbered):
        fitting = [
            one for one in names if one != name and re.fullmatch(re.escape(folder + slash) + pattern, one)
        ]
        if len(fitting) == 1:
            return fitting[0]
    return None


def bases(root: Path) -> dict[str, str | None]:
    return {one["name"]: one["base"] for one in harness(root, "history")["variants"]}


def passes(folder: Path, root: Path) -> bool:
    init(root, empty=True)
    start, cpu_s = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    harness(root, "import", folder.resolve())
    import_s, found = time.perf_counter() - start, bases(root)
    seconds, cpu_s = (
        time.perf_counter() - start,
        sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_s,
    )
    truth = {}
    for name in found:
        path = root / "submissions" / PROBLEM / f"{name}.py"
        text, status = read_text(path), path.stat()
        if base := named_base(name, docstring_of(text), found):
            truth[name] = base
        path.write_text(text.removeprefix(preamble_of(text)), encoding="utf-8")
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    blind, with_base = bases(root), sum(map(bool, found.values()))
    agreeing = sum(blind.get(name) == base for name, base in truth.items())
    print(
        f"{folder.name}: {with_base} of {len(found)} have a base ({with_base / len(found):.1%}), "
        f"in {seconds:.1f} s (CPU {cpu_s:.1f} s), of which {import_s:.1f} s is the import; "
        f"{agreeing} of {len(truth)} agree with their own text",
        flush=True,
    )
    return (
        seconds < LIMIT_S
        and with_base >= LEAST_WITH_BASE * len(found)
        and agreeing >= LEAST_AGREEING * len(truth)
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    results = []
    for folder in parser.parse_args().folders:
        with tempfile.TemporaryDirectory() as scratch:
            results.append(passes(folder, Path(scratch)))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
