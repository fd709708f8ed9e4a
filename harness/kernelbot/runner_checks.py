"""Whether the judge's machine has what a variant needs, and whether the judge has already failed a file."""

import functools
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.dependencies import ABSENT, located
from harness.errors import UserError
from harness.kernelbot.client import Upload
from harness.kernelbot.rules import Diagnostic
from harness.kernelbot.runners import runner_for
from harness.results.index import ResultsIndex
from harness.results.rows import Row
from harness.source.text import PythonText, normalised_source
from harness.variants.externals import External, externals
from harness.variants.requirements import GPU_MODULES
from harness.variants.variant import Variant


def runner_diagnostics(
    index: ResultsIndex, variant: Variant, gpu: str, rows: Sequence[Row] = ()
) -> Iterator[Diagnostic]:
    """`rows` tell what it read when it was measured here. Without a GPU, only files beside it are found."""
    runner = runner_for(gpu, index.problem)
    provided = {*(name.removesuffix(".py") for name in index.problem.files), *sys.stdlib_module_names}
    lacking = [need for need in _needs(variant) if not (runner and runner.has(*need))]
    beside = [need for need in lacking if need.kind == "module" and _is_beside(variant, need.name)]
    for _, name in (need for need in beside if need in externals(variant.source, variant.path)):
        if name not in (*provided, *GPU_MODULES):
            cause = f"imports {name}.py from its folder, and the judge takes one file"
            yield Diagnostic("imports", f"{cause}; name it _{name}.py to inline it", file=variant.path)
    if runner is None:
        return
    excused = {*beside, *_proven(index, variant, gpu)} if lacking else set()
    for kind, name in (need for need in lacking if need not in excused):
        cause = f"needs the {kind} {name}, which the judge's {gpu} does not have"
        remedy = f"if it does, list it under `judge: {kind}s:` in the problem's harness.yml"
        yield Diagnostic("runner", f"{cause}; {remedy}", file=variant.path)
    for key in {row.details.get("dependencies") for row in rows if row.stage != "judge"} - {None}:
        for name, fingerprint in (index.store.dependencies(str(key)) or {}).items():
            if fingerprint != ABSENT and not runner.has("path", located(name, index.store.trials.parents[1])):
                cause = f"was measured with {name}, which the judge's {gpu} does not have"
                yield Diagnostic("runner", f"{cause}; put what it needs into the file", file=variant.path)
                return


def earlier_failure(index: ResultsIndex, upload: Upload) -> Row | None:
    """The judge's latest word on this code in some mode, if that was a failure. Comments do not count."""
    sent = [row for row in index.rows if row.stage == "judge" and not row.shape and row.device == upload.gpu]
    sent = [row for row in sent if row.details.get("verdict") in ("passed", "failed", "rejected")]
    code = _code(upload.source)

    @functools.cache
    def is_same(source: str) -> bool:
        return _code(index.store.source(source) or "") == code

    if not any(is_same(row.candidate) for row in sent if row.status != "ok"):  # spares parsing the others
        return None
    latest: dict[str, Row] = {}
    for row in (row for row in sent if is_same(row.candidate) and row.reference == index.problem.reference):
        if row.status == "ok" and row.details["mode"] == "leaderboard":  # which runs every other mode too
            latest.clear()
        latest[row.details["mode"]] = row
    return next((row for row in latest.values() if row.status != "ok"), None)


def _code(source: str) -> str:
    try:
        return normalised_source(PythonText(source, Path()))
    except UserError:  # a C++ submission
        return source


def _is_beside(variant: Variant, module: str) -> bool:
    return (
        variant.path.with_name(f"{module}.py").is_file()
        or (variant.path.parent / module / "__init__.py").is_file()
    )


def _proven(index: ResultsIndex, variant: Variant, gpu: str) -> set[External]:
    """What a version of it needed that has run on that GPU."""
    rows = index.of_variant(variant.name)
    passed = {
        row.details.get("source")
        for row in rows
        if (row.target, row.device, row.status) == ("kernelbot", gpu, "ok")
    }
    versions = filter(None, (index.registry.version(variant.name, source) for source in passed if source))
    return {need for version in versions for need in _needs(version)}


def _needs(variant: Variant) -> list[External]:
    required = (External("module", name) for name in variant.requirements.modules)
    return list(dict.fromkeys([*externals(variant.source, variant.path), *required]))
