"""What takes a GPU library's place without the card: checkouts, and a problem's equivalents."""

import os
from pathlib import Path

from harness.errors import UserError
from harness.records import Problem

SETTING = "HARNESS_AITER"
CUTLASS_REMEDY = "clone github.com/NVIDIA/cutlass at v4.5.2, and set CUTLASS_PATH to it"


def find_aiter() -> Path | None:
    if not (chosen := os.environ.get(SETTING)):
        return None
    if not (folder := Path(chosen).expanduser().absolute()).joinpath("aiter/ops/triton").is_dir():
        raise UserError(f"{SETTING} is {chosen!r}, which is no checkout of aiter: it lacks aiter/ops/triton")
    return folder


def find_cutlass() -> Path | None:
    """The judge has the same variable. Other tools read it too, so no value of it is an error."""
    folder = Path(os.environ.get("CUTLASS_PATH") or os.devnull).expanduser().absolute()
    return folder if (folder / "include/cutlass").is_dir() else None


def offer_cutlass() -> None:
    """To every compiler of this process, as the judge does."""
    if folder := find_cutlass():
        known = os.environ.get("CPLUS_INCLUDE_PATH")
        folders = filter(None, (known, f"{folder}/include", f"{folder}/tools/util/include"))
        os.environ.update(CUTLASS_PATH=str(folder), CPLUS_INCLUDE_PATH=os.pathsep.join(folders))


def with_our_cutlass(option: str) -> str:
    return option.replace("/opt/cutlass", str(folder)) if (folder := find_cutlass()) else option


def equivalents_file(problem: Problem) -> Path | None:
    reference = problem.paths.get("reference.py")
    return path if reference and (path := reference.with_name("equivalents.py")).is_file() else None
