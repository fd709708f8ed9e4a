"""KernelGuard, the judge's cheat detector. There it runs after the upload, so a rejection costs quota."""

import ast
import bisect
import importlib.metadata
import json
import re
import signal
import subprocess
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import kernelguard

from harness.errors import UserError
from harness.files import line_at
from harness.kernelbot.rules import Diagnostic
from harness.machine import child_command
from harness.source.newer_syntax import in_older_syntax
from harness.source.text import PythonText, apply_edits, statements_within

LIMIT_S = 30  # after which the judge gives up on KernelGuard, and fails the submission
# Several of its patterns take quadratic time, above all in the length of a word, such as a table in hex.
_SURELY_QUICK = 20_000  # characters
_LONGEST_WORD = 50_000  # which takes it about that long
_LONG_WORD = re.compile(r"(?<!\w)(\w{1024})\w+(\w{1024})")
_ADVICE = {
    "OUTPUT_REPLAY_CACHE": "Never keep outputs between calls; to choose a kernel by shape, use an `if` chain "
    "or a constant table rather than a dict filled at run time"
}


def guard_diagnostics(source: str, is_screened: bool, judges_version: str) -> Iterator[Diagnostic]:
    """Versions differ in what they reject, so only the judge's own can stop an upload."""
    installed = importlib.metadata.version("kernelguard")
    blocks = is_screened and installed == judges_version
    source = in_older_syntax(source) if sys.version_info < (3, 12) else source
    words = [found[0] for found in _LONG_WORD.finditer(kernelguard.strip_cpp_cuda_blocks(source))]
    too_slow = f"the judge gives KernelGuard {LIMIT_S} s, which is too little for"
    if sum(len(word) ** 2 for word in words) > _LONGEST_WORD**2:
        word = max(words, key=len)
        cause = (
            f"{too_slow} a word of {len(word):,} characters; put it in triple quotes, or break it into lines"
        )
        yield Diagnostic("kernelguard", cause, line_at(source, source.find(word[:1024])), blocks=blocks)
        return
    # No rule reads the middle of such data, and what is left is past each of its thresholds.
    source = _LONG_WORD.sub(r"\1\2", source)
    try:
        analysis = _analyse(source) if len(source) < _SURELY_QUICK else _analyse_within_limit(source)
    except (RecursionError, MemoryError, subprocess.CalledProcessError) as error:
        cause = "is nested too deeply for KernelGuard, here and on the judge"
        if isinstance(error, subprocess.CalledProcessError) and error.returncode < 0:
            cause = f"{too_slow} this file; shorten its longest lines and tables"
        yield Diagnostic("kernelguard", cause, blocks=blocks)
        return
    if not analysis["should_filter"]:
        return
    matches = {match["pattern"]: match for match in reversed(analysis["matched_patterns"])}
    decisive = [name for name, match in matches.items() if kernelguard.classify([match])[1]]
    for name in sorted(decisive or matches):
        scope = "" if is_screened else " in every mode but test"
        if installed != judges_version:
            scope += f" in version {installed}, though the judge has {judges_version}"
        cause = f"KernelGuard rejects it{scope}, as {name}: {matches[name].get('evidence', '')}"
        yield Diagnostic(
            "kernelguard",
            ". ".join(filter(None, (cause, _ADVICE.get(name)))),
            _line(source, name),
            blocks=blocks,
        )


def _analyse(source: str) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore"):  # such as invalid escapes in a user's strings
        analysis: dict[str, Any] = kernelguard.analyze_code(source, compute_structural_hash=False)
    return analysis


def _analyse_within_limit(source: str) -> dict[str, Any]:
    """In a child, since nothing else can stop a regular expression. CPU time spares a busy machine."""
    command = child_command("harness.kernelbot.guard", str(LIMIT_S))
    done = subprocess.run(command, input=json.dumps(source), capture_output=True, text=True, check=True)
    analysis: dict[str, Any] = json.loads(done.stdout)
    return analysis


def _line(source: str, pattern: str) -> int | None:
    """KernelGuard names no line, so this searches for the statement that completes the pattern."""
    try:
        module = PythonText(source, Path())
        simple = [node for node in statements_within(module.tree) if not _is_compound(node)]
    except UserError:
        return None

    def matches_with(count: int) -> bool:
        start = apply_edits(source, (module.replace(node, "pass") for node in simple[count:]))
        return any(match["pattern"] == pattern for match in _analyse(start)["matched_patterns"])

    count = bisect.bisect_left(range(len(simple)), True, key=matches_with)
    return simple[count - 1].lineno if count else None


def _is_compound(node: ast.stmt) -> bool:
    return hasattr(node, "body") or isinstance(node, ast.Match)


if __name__ == "__main__":
    signal.setitimer(signal.ITIMER_VIRTUAL, float(sys.argv[1]))  # whose signal ends the process
    json.dump(_analyse(json.load(sys.stdin)), sys.stdout)
