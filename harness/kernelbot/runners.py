"""The software on the judge's machines: runners.yml, with whatever a problem's harness.yml adds."""

import functools
import sys
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from harness.records import Problem

_REMOVED_IN = {  # from the standard library. Only those that a submission might import
    (3, 12): ("asynchat", "asyncore", "imp", "smtpd"),
    (3, 13): ("cgi", "crypt", "imghdr", "lib2to3", "pipes", "telnetlib", "uu"),
}


@dataclass(frozen=True)
class Runner:
    python: tuple[int, int]
    modules: frozenset[str]
    packages: tuple[str, ...]  # those of the modules that are installed there
    headers: tuple[str, ...]
    paths: tuple[str, ...]
    triton: str  # its version
    toolkit: str  # the version of CUDA or ROCm

    def has(self, kind: str, name: str) -> bool:
        if kind == "module":
            return name in self.modules
        if kind == "header" and not name.startswith("/"):
            is_standard = name.isidentifier()  # as <vector> is
            return is_standard or any(fnmatchcase(name, pattern) for pattern in self.headers)
        return any(PurePosixPath(name).is_relative_to(folder) for folder in self.paths)


def runner_for(gpu: str, problem: Problem) -> Runner | None:
    """None where it is not known what the runner has."""
    facts, added = _facts(), problem.judge
    if (own := next((runner for runner in facts["runners"] if gpu in runner["gpus"]), None)) is None:
        return None
    major, minor = map(int, (added.python or own["python"]).split("."))
    removed = {name for version, names in _REMOVED_IN.items() if version <= (major, minor) for name in names}
    provided = (name.removesuffix(".py") for name in problem.files)
    modules, headers, paths = (
        (*facts["every_runner"][key], *own[key], *getattr(added, key))
        for key in ("modules", "headers", "paths")
    )
    known = {*modules, *provided, "reference", "task", "utils", *(sys.stdlib_module_names - removed)}
    return Runner(
        (major, minor),
        frozenset(known),
        modules,
        (*headers, *problem.files),
        paths,
        own["triton"],
        own["toolkit"],
    )


def kernelguard_version(problem: Problem) -> str:
    return problem.judge.kernelguard or str(_facts()["kernelguard"])


def aiter_commit() -> str:
    return str(_facts()["aiter"])


def triton_versions() -> dict[str, str]:
    """By GPU, for one GPU of each maker."""
    versions = {gpu: runner["triton"] for runner in _facts()["runners"] for gpu in runner["gpus"]}
    return {gpu: version for gpu, version in versions.items() if gpu in ("H100", "MI355X")}


def import_limit_s() -> float:
    """The judge ends the first import then, and torch's lock file, left behind, hangs every later one."""
    return float(_facts()["import_limit_s"])


@functools.cache
def _facts() -> Any:
    return yaml.safe_load(Path(__file__).with_name("runners.yml").read_bytes())
