"""What takes a GPU library's place without the card: a checkout of aiter, and a problem's equivalents."""

import os
from pathlib import Path

from harness.errors import UserError
from harness.records import Problem

SETTING = "HARNESS_AITER"


def find_aiter() -> Path | None:
    if not (chosen := os.environ.get(SETTING)):
        return None
    if not (folder := Path(chosen).expanduser().absolute()).joinpath("aiter/ops/triton").is_dir():
        raise UserError(f"{SETTING} is {chosen!r}, which is no checkout of aiter: it lacks aiter/ops/triton")
    return folder


def equivalents_file(problem: Problem) -> Path | None:
    reference = problem.paths.get("reference.py")
    return path if reference and (path := reference.with_name("equivalents.py")).is_file() else None
