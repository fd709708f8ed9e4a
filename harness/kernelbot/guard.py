"""KernelGuard, the judge's cheat detector. There it runs after the upload, so a rejection costs quota."""

import ast
import bisect
import importlib.metadata
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import kernelguard

from harness.errors import UserError
from harness.kernelbot.rules import Diagnostic
from harness.newer_syntax import in_older_syntax
from harness.source_text import PythonText, apply_edits, statements_within

_ADVICE = {
    "OUTPUT_REPLAY_CACHE": "Never keep outputs between calls; to choose a kernel by shape, use an `if` chain "
    "or a constant table rather than a dict filled at run time"
}


def guard_diagnostics(source: str, is_screened: bool, judges_version: str) -> Iterator[Diagnostic]:
    """Versions differ in what they reject, so only the judge's own can stop an upload."""
    installed = importlib.metadata.version("kernelguard")
    blocks = is_screened and installed == judges_version
    source = in_older_syntax(source).text if sys.version_info < (3, 12) else source
    try:
        analysis = _analyse(source)
    except (RecursionError, MemoryError):
        yield Diagnostic(
            "kernelguard", "is nested too deeply for KernelGuard, here and on the judge", blocks=blocks
        )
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
