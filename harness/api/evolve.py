"""An evaluator in the form that OpenEvolve calls."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock

from harness.api.session import Session, Shapes, StrPath
from harness.errors import UserError
from harness.files import read_text
from harness.workspace import Workspace


def evaluator(
    workspace: StrPath | None = None,
    problem: str | None = None,
    shapes: Shapes = None,
    *,
    variant: str = "openevolve/latest",
    trials: int | None = None,
    **options: Any,
) -> Callable[[str], Any]:
    """A function that tries each program as a new version of `variant`. `options` are a `Session`'s.

    `combined_score` is calls per millisecond, so that more is better, and 0 for a program that fails.
    """
    from openevolve.evaluation_result import EvaluationResult

    found = Workspace.find(Path(workspace) if workspace else None, problem=problem)
    sessions: dict[int, Session] = {}  # OpenEvolve forks, and a session's workers belong to one process

    def failed(*causes: str) -> Any:
        return EvaluationResult({"combined_score": 0.0}, {"failure": "\n".join(causes)})

    def evaluate(program_path: str) -> Any:
        program = Path(program_path)
        # One at a time, since each is written to the same file and judged against the one before.
        with FileLock(found.cache() / "evaluator.lock"):
            if (session := sessions.get(os.getpid())) is None:
                session = sessions[os.getpid()] = Session(found.root, problem, **options)
            try:
                result = session.try_(session.add(variant, read_text(program), replace=True), shapes, trials)
            except UserError as error:
                if not (error.path and (error.path == program or error.path.with_suffix("").match(variant))):
                    raise  # the program is not at fault
                return failed(str(error))
        if failure := result.failure:
            place = f" at line {failure.line}" if failure.line else ""
            return failed(f"{failure.status} on {failure.shape}{place}: {failure.message}")
        if result.objections:
            return failed(*(f"the judge would refuse it: {found.message}" for found in result.objections))
        figures = {
            f"{name}_us": shape.latency_us for name, shape in result.shapes.items() if shape.latency_us
        }
        score_us = result.score.tried_us
        metrics = {"combined_score": 1000 / score_us if score_us else 0.0, **figures}
        return EvaluationResult(metrics, {"against_the_best": json.dumps(result.to_json()["shapes"])})

    return evaluate
