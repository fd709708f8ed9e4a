"""A solution as SOL-ExecBench and FlashInfer-Bench write it: a JSON file that holds its sources."""

import getpass
import json
import re
from collections.abc import Collection
from pathlib import Path

from harness.files import read_text, write_atomically
from harness.problems.definition import read_json
from harness.records import Problem, digest

# By the module that a variant imports: SOL-ExecBench's name for its language, and FlashInfer-Bench's.
_LANGUAGES = {
    "triton": ("triton", "triton"),
    "cutlass": ("cute_dsl", "python"),
    "tilelang": ("pytorch", "tilelang"),
    "cuda": ("cutile", "python"),
}


def unpack(path: Path, problem: Problem, folder: Path) -> Path:
    """As a variant in the folder. It is written once, and from then on it is the user's to edit."""
    solution = read_json(path, read_text(path))
    if (owner := solution["definition"].get(str)) != problem.name:
        raise solution["definition"].error(f"is a solution of {owner!r:.80}, and not of {problem.name}")
    entry_point = solution["spec"]["entry_point"]
    file, _, function = entry_point.get(str).partition("::")
    sources = {
        source["path"].get(str): source["content"].get(str) for source in solution["sources"].elements()
    }
    if file not in sources or not function.isidentifier():
        raise entry_point.must_be("one of its sources and a function, such as kernel.py::run")
    if not file.endswith(".py"):
        raise entry_point.error(f"solutions in C++ or CUDA are not supported, and {file} is one")
    if others := sorted(sources.keys() - {file}):
        raise solution["sources"].error(
            f"solutions in several files are not supported; merge {others[0]} into {file}"
        )
    text = sources[file] + f"\n\n{problem.entry.name} = {function}\n" * (function != problem.entry.name)
    name = re.sub(r"(?a)\W+", "_", solution["name"].get(str)).strip("_")[:100] or "solution"
    if not (variant := folder / f"{name}_{digest(text)[:6]}.py").exists():
        write_atomically(variant, text.encode())
    return variant


def packed(problem: Problem, source: str, modules: Collection[str]) -> str:
    """Each project's loader passes over the other's key for the language."""
    languages = [names for module, names in _LANGUAGES.items() if module in modules] or [
        ("pytorch", "python")
    ]
    solution = {
        "name": f"{problem.name}_tuned_{digest(source)[:6]}",
        "definition": problem.name,
        "author": getpass.getuser(),
        "spec": {
            "languages": [name for name, _ in languages],
            "language": languages[0][1],
            "target_hardware": ["LOCAL"],
            "entry_point": f"kernel.py::{problem.entry.name}",
            "destination_passing_style": False,
        },
        "sources": [{"path": "kernel.py", "content": source}],
    }
    return json.dumps(solution, indent=2) + "\n"
