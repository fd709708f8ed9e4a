"""Of the submissions in these folders that name a block size, a warp count or the like, how many yield knobs?

Whether a file names one is decided by a pattern of this script's own, on its text without comments and
docstrings. Every marked copy must be the original's code at its defaults, which Python's own parser decides,
and must render to valid Python at random configurations. Nothing is run. It exits with 1 if any check fails.
"""

import argparse
import ast
import io
import random
import re
import statistics
import sys
import time
import tokenize
import traceback
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from real_files import folders_by_board, problem_folder, problem_in, submissions

from harness.discovery.copies import copy_files
from harness.discovery.proposal import propose
from harness.errors import UserError
from harness.files import read_text
from harness.records import Problem
from harness.source.newer_syntax import in_older_syntax
from harness.variants.sources import Sources
from harness.variants.variant import Variant, load_variant

WANTED_SHARE = 0.85
RENDERINGS = 3
# A name with one of these words in it, given a positive number: `BLOCK_M = 64`, `"num_warps": 4`, a macro.
NAME = r"(?:\w*(?:block|tile|warps|waves|stages|unroll|split|threads)\w*|B[MNK])"
NAMES_A_SIZE = re.compile(
    rf"""\b{NAME}["']?\]?\s*(?::\s*[\w.]+\s*=|[=:])\s*\(?[1-9]|\#\s*(?:define|pragma)\s+{NAME}\s+\(?[1-9]""",
    re.IGNORECASE,
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", metavar="FOLDER")
    parser.add_argument("--problems", type=Path, metavar="DIR", help="task.yml files for the files' boards")
    parser.add_argument("--misses", action="store_true", help="list the files that yield nothing")
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # of invalid escapes in other people's strings
    boards = folders_by_board(args.problems)
    total: Counter[str] = Counter()
    counts, growth, seconds = [], [], []
    for folder in args.folders:
        tally: Counter[str] = Counter()
        for path, board in submissions(folder):
            problem, started = problem_in(problem_folder(path, board, boards)), time.monotonic()
            try:
                sized = NAMES_A_SIZE.search(" ".join(_code_words(read_text(path))))
                tally["naming"] += bool(sized)
                original = load_variant(path.stem, path, problem)
            except (UserError, SyntaxError, tokenize.TokenError) as error:
                tally["refused"] += 1
                print(f"refused {path}: {error}")
                continue
            tally["files"] += 1
            try:
                copy = _marked_copy(original, problem)
                seconds.append(time.monotonic() - started)
                fault = copy and _fault(original, copy, problem)
            except Exception:
                copy, fault = None, traceback.format_exc()
            if fault:
                tally["faults"] += 1
                print(f"FAULT {path}: {fault}")
            elif copy:
                tally["yielding" if sized else "others yielding"] += 1
                counts.append(max(len(copy.knobs_for(shape)) for shape in problem.shapes))
                growth.append(len(copy.source) / len(original.source) - 1)
            elif sized and args.misses:
                print(f"nothing in {path}, which has `{sized[0]}`")
        _report(str(folder), tally)
        total += tally
    _report("In all", total)
    if counts:
        print(
            f"Median and most: {statistics.median(counts):.0f} and {max(counts)} knobs on a shape; "
            f"a copy {statistics.median(growth):.0%} and {max(growth):.0%} longer in characters; "
            f"{statistics.median(seconds):.2f} and {max(seconds):.1f} s a file"
        )
    sys.exit(
        bool(total["faults"]) or not total["naming"] or total["yielding"] < WANTED_SHARE * total["naming"]
    )


def _report(label: str, tally: Counter[str]) -> None:
    share = tally["yielding"] / max(tally["naming"], 1)
    print(
        f"{label}: {tally['files']} distinct files, and {tally['refused']} refused. "
        f"{tally['naming']} name a size, and {tally['yielding']} of those yield knobs ({share:.1%}), "
        f"as do {tally['others yielding']} others. {tally['faults']} faults.",
        flush=True,
    )


def _code_words(text: str) -> Iterator[str]:
    """Strings count only if they are a name or hold C, so that a message or a docstring names nothing."""
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        if token.type != tokenize.STRING:
            yield "" if token.type == tokenize.COMMENT else token.string.strip()
        elif re.search(r"#include|#define|__global__", token.string):
            yield _without_c_comments(token.string)
        else:
            yield token.string[1:-1] if token.string[1:-1].isidentifier() else "''"


def _without_c_comments(text: str) -> str:
    return re.sub(r"(?m)[ \t]*(?://.*?)?[ \t]*(?=$|\\n)", "", text)


def _marked_copy(original: Variant, problem: Problem) -> Variant | None:
    proposal, path = propose(original, problem), Path("/nowhere/copy.py")
    if not proposal.texts:
        return None
    return load_variant("copy", path, problem, Sources(copy_files(proposal, problem, path)))


def _fault(original: Variant, copy: Variant, problem: Problem) -> str | None:
    if any(copy.render(shape, {}).source != copy.source for shape in problem.shapes):
        return "its defaults change its text"
    if _tree(copy.source) != _tree(original.source):
        return "the copy is other code"
    rng = random.Random(0)
    for shape in rng.choices(problem.shapes, k=RENDERINGS):
        space = copy.space(shape)
        config = space.sample(rng) or {}
        if (_tree(copy.render(shape, config).source) == _tree(copy.source)) != (config == space.default):
            return f"{config} is no other code on {shape.name}"
    return None


def _tree(text: str) -> str:
    """It raises SyntaxError for invalid Python."""
    try:
        tree = ast.parse(text)
    except SyntaxError:
        tree = ast.parse(in_older_syntax(text))
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and "\n" in node.value:
            node.value = re.sub(r"(?m)[ \t]*(?:// tune\b.*)?$", "", node.value)
    return ast.dump(tree)


if __name__ == "__main__":
    main()
