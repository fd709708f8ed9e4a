"""Finding out how to recognise each case from its input, with no GPU at hand."""

import importlib.util
import json
import pickle
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness.assemble.dispatch import Dispatch, Signature
from harness.disk_cache import DiskCache
from harness.errors import UserError
from harness.machine import child_command
from harness.project import Project
from harness.records import Problem, Shape

_LONGEST_S = 300


def find_dispatch(project: Project, may_generate: bool = True) -> Dispatch:
    """From harness.yml; else from recorded trials; else by running `generate_input`."""
    problem = project.problem
    cases = (*problem.shapes, *problem.tests)
    if problem.dispatch or problem.entry.parameters is None:
        return Dispatch.by_arguments(problem.dispatch, cases)
    saved = DiskCache(project.workspace.cache() / "signatures")
    known: dict[str, Signature] = saved.get(problem.reference, dict) or {}
    for row in project.index.rows:
        if row.reference == problem.reference and '"signatures"' in row.extra:
            known |= {case: dict(facts) for case, facts in row.details["signatures"].items()}
    if may_generate and (missing := [case for case in cases if case.key not in known]):
        found, fault = _generate(problem, missing)
        known |= found
        if found:
            saved.put(problem.reference, known)
        if unknown := [shape.name for shape in problem.shapes if shape.key not in known]:
            example = next(iter(problem.shapes[0].args), "n")
            remedy = (
                f'say in harness.yml where the arguments show: `dispatch: {{{example}: "data[0].shape[0]"}}`'
            )
            raise UserError(
                f"cannot tell what the input of {unknown[0]} looks like ({fault})"
                + f"; {remedy}" * bool(problem.leaderboard)
            )
    by_name = {case.name: known[case.key] for case in cases if case.key in known}
    return Dispatch.by_keys(by_name) if problem.entry.adapter else Dispatch.by_signatures(by_name, cases)


def known_lookalikes(project: Project, shape: Shape) -> list[Shape]:
    """The shapes that will share its kernel, as far as the trials so far show."""
    dispatch = find_dispatch(project, may_generate=False)
    return dispatch.alike(shape, project.problem.shapes) if shape.name in dispatch.conditions else []


def _generate(problem: Problem, cases: Sequence[Shape]) -> tuple[dict[str, Signature], str]:
    """By shape key, and why any is missing."""
    if importlib.util.find_spec("torch") is None:
        return {}, "torch is not installed"
    with tempfile.TemporaryDirectory() as name:
        Path(name, "request").write_bytes(pickle.dumps((problem, cases)))
        command = child_command("harness.worker.verify.signature", name)
        try:
            done = subprocess.run(command, cwd=name, capture_output=True, timeout=_LONGEST_S)
        except subprocess.TimeoutExpired:
            return {}, f"`generate_input` took over {_LONGEST_S} s"
        if not Path(name, "reply").exists():
            last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            return {}, last_line or f"`generate_input` ended with status {done.returncode}"
        reply = json.loads(Path(name, "reply").read_bytes())
    return reply["signatures"], reply["fault"]
