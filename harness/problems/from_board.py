"""The files of a problem folder, from a board as KernelBot lists it."""

import re
from collections.abc import Mapping
from typing import Any

import yaml

from harness.errors import UserError
from harness.records import PLAIN_NAME

# Only these are kept, so a seed of the secret run is left out under any name.
_TASK_KEYS = (
    *("lang", "config", "multi_gpu", "ranking_by", "test_timeout", "benchmark_timeout", "ranked_timeout"),
    *("tests", "benchmarks"),
)
_OUR_FILES = ("task.yml", "harness.yml", "harness.yaml")
_CALLS_THE_REFERENCE = """\
# Technique: the problem's own reference

from reference import ref_kernel


def custom_kernel(data):
    return ref_kernel(data)
"""
_STUB = """\
# Technique: none yet

def custom_kernel(data):
    raise NotImplementedError("see the problem's reference.py")
"""


def folder_files(board: Mapping[str, Any], baseline: str) -> dict[str, str]:
    """By name. No name can lead outside the folder."""
    task = board.get("task")
    if not isinstance(task, dict) or not isinstance(sent := task.get("files"), dict):
        raise UserError(f"KernelBot lists {board['name']} without its files")
    for name, text in sent.items():
        if not PLAIN_NAME.fullmatch(name) or name.lower() in _OUR_FILES or not isinstance(text, str):
            raise UserError(f"KernelBot lists {board['name']} with a file that cannot be kept: {name!r:.80}")
    files = {name: text for name, text in sent.items() if text != "@SUBMISSION@"}
    listed = [{"name": name, "source": name if name in files else "@SUBMISSION@"} for name in sent]
    kept = {"description": board.get("description"), "files": listed} | {
        key: task.get(key) for key in _TASK_KEYS
    }
    settings = {
        "leaderboard": board["name"],
        "gpus": board.get("gpu_types"),
        "deadline": board.get("deadline"),
    }
    return {**files, "task.yml": _yaml(kept), "harness.yml": _yaml({**settings, "baseline": baseline})}


def starter_text(board: str, reference: str) -> str:
    """KernelBot does not list a board's templates, but the judge puts reference.py beside a submission."""
    body = _CALLS_THE_REFERENCE if re.search(r"(?m)^(def ref_kernel\(|ref_kernel =)", reference) else _STUB
    return f"#!POPCORN leaderboard {board}\n{body}"


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _yaml(content: Mapping[str, Any]) -> str:
    given = {key: value for key, value in content.items() if value is not None}
    return yaml.dump(
        given, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110
    )
