"""What task.yml says about the judge: its evaluator, its starter, and the tasks that we cannot run."""

import os
import re
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path

from harness.errors import UserError
from harness.problems.yaml_file import YamlFile
from harness.records import TIMEOUT_KEYS, USUAL_TIMEOUT_S, Evaluator, JudgeSettings, digest
from harness.source_text import PythonText, normalised_source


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
    timeout_s = task.get("ranked_timeout", kind=float, default=USUAL_TIMEOUT_S)
    return Evaluator(main, digest(normalised_source(PythonText(files[main], paths[main]))), timeout_s)


def find_starter(task: YamlFile) -> Path | None:
    """The folder's submission.py, else its first template. Only the first is sure to be more than a stub."""
    templates = task.get("templates", kind=dict, default={})
    names = ["submission.py", *(task.get("templates", language, kind=str) for language in templates)]
    paths = (task.path.parent / name for name in names if name.endswith(".py"))
    return next(filter(os.path.isfile, paths), None)


def timeouts_s(task: YamlFile) -> dict[str, float]:
    return {mode: task.get(key, kind=float, default=USUAL_TIMEOUT_S) for mode, key in TIMEOUT_KEYS.items()}


def judge_settings(settings: YamlFile) -> JudgeSettings:
    settings.refuse_unknown([field.name for field in fields(JudgeSettings)], "judge")

    def words(key: str) -> tuple[str, ...]:
        count = len(settings.get("judge", key, kind=list, default=[]))
        return tuple(settings.get("judge", key, index, kind=str) for index in range(count))

    python, kernelguard = (
        settings.get("judge", key, kind=str, default="") for key in ("python", "kernelguard")
    )
    if python and not re.fullmatch(r"3\.[0-9]{2}", python):
        raise settings.error(f'`python` must read like "3.13", not {python!r:.40}', "judge", "python")
    return JudgeSettings(words("modules"), words("headers"), words("paths"), python, kernelguard)
