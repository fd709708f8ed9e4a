"""What task.yml says about the judge: its evaluator, its starter, and the tasks that we cannot run."""

import os
import re
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path

from harness.errors import UserError
from harness.problems.yaml_file import YamlValue
from harness.records import TIMEOUT_KEYS, USUAL_TIMEOUT_S, Evaluator, JudgeSettings, digest
from harness.source.text import PythonText, normalised_source


def refuse_unsupported(task: YamlValue) -> None:
    if task["multi_gpu"].value:
        raise task["multi_gpu"].error("multi-GPU tasks are not supported: a candidate runs on one device")
    if (language := task["lang"].get(str, "py")) != "py":
        raise task["lang"].error(f"`lang: {language}` is not supported: a variant is a Python file")


def find_evaluator(task: YamlValue, files: Mapping[str, str], paths: Mapping[str, Path]) -> Evaluator | None:
    """The task's main file, if it speaks the judge's protocol."""
    main = task["config"]["main"].get(str, "eval.py")
    if not any("POPCORN_FD" in text for text in files.values()) or main not in files:
        return None
    if not any("custom_kernel" in text for text in files.values()):
        raise UserError("evaluators that do not call `custom_kernel(data)` are not supported", paths[main])
    timeout_s = task["ranked_timeout"].get(float, USUAL_TIMEOUT_S)
    return Evaluator(main, digest(normalised_source(PythonText(files[main], paths[main]))), timeout_s)


def find_starter(task: YamlValue) -> Path | None:
    """The folder's submission.py, else its first template. Only the first is sure to be more than a stub."""
    names = ["submission.py", *(template.get(str) for template in task["templates"].entries().values())]
    paths = (task.path.parent / name for name in names if name.endswith(".py"))
    return next(filter(os.path.isfile, paths), None)


def timeouts_s(task: YamlValue) -> dict[str, float]:
    return {mode: task[key].get(float, USUAL_TIMEOUT_S) for mode, key in TIMEOUT_KEYS.items()}


def judge_settings(judge: YamlValue) -> JudgeSettings:
    judge.refuse_unknown([field.name for field in fields(JudgeSettings)])
    if (python := judge["python"].get(str, "")) and not re.fullmatch(r"3\.[0-9]{2}", python):
        raise judge["python"].must_be('a version such as "3.13"')
    modules, headers, paths = (judge[key].texts() for key in ("modules", "headers", "paths"))
    return JudgeSettings(modules, headers, paths, python, judge["kernelguard"].get(str, ""))
