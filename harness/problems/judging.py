"""What task.yml says about the judge: its evaluator, its starter, and the tasks that we cannot run."""

import os
from collections.abc import Mapping
from pathlib import Path

from harness.errors import UserError
from harness.problems.yaml_file import YamlFile
from harness.records import Evaluator, Problem, digest
from harness.source_text import PythonText, essence


def refuse_unsupported(task: YamlFile) -> None:
    if task.is_true("multi_gpu"):
        raise task.error("multi-GPU tasks are not supported: a candidate runs on one device", "multi_gpu")
    if (language := task.get("lang", kind=str, default="py")) != "py":
        raise task.error(f"`lang: {language}` is not supported: a variant is a Python file", "lang")


def find_evaluator(task: YamlFile, files: Mapping[str, str], paths: Mapping[str, Path]) -> Evaluator | None:
    """The task's main file, if it speaks the judge's protocol."""
    task.get("config", kind=dict, default={})
    main = task.get("config", "main", kind=str, default="eval.py")
    if not any("POPCORN_FD" in text for text in files.values()) or main not in files:
        return None
    if not any("custom_kernel" in text for text in files.values()):
        raise UserError("evaluators that do not call `custom_kernel(data)` are not supported", paths[main])
    timeout_s = task.get("ranked_timeout", kind=float, default=Problem.judge_timeout_s)
    return Evaluator(main, digest(essence(PythonText(files[main], paths[main]))), timeout_s)


def find_starter(task: YamlFile) -> Path | None:
    """The folder's submission.py, else its first template. Only the first is sure to be more than a stub."""
    templates = task.get("templates", kind=dict, default={})
    names = ["submission.py", *(task.get("templates", language, kind=str) for language in templates)]
    paths = (task.path.parent / name for name in names if name.endswith(".py"))
    return next(filter(os.path.isfile, paths), None)
