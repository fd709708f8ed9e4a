"""Each part's footprint: by reading it, and by watching it import where it calls a library that is here."""

import ast
import contextlib
import importlib.util
import json
import os
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.assemble.effects import Effect, Footprint, read_footprint, variable_effect
from harness.assemble.origins import package_of
from harness.assemble.writer import LOADER, TORCH_FLAGS
from harness.machine import child_command
from harness.records import Problem
from harness.source_text import PythonText

_LONGEST_S = 120


class Footprints:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._known: dict[str, Footprint] = {}

    def of(self, source: str, path: Path) -> Footprint:
        if source not in self._known:
            # In a part that was itself assembled, the loader changes nothing that another part could notice.
            module = PythonText(source.replace(LOADER, "pass").replace(TORCH_FLAGS, "pass"), path)
            read = read_footprint(module)
            watched = self._watch(module, read)
            guesses = read.guesses if watched is None or not watched["is_whole"] else frozenset()
            effects = read.effects | guesses | (_unread(watched, read) if watched else set())
            self._known[source] = replace(read, effects=frozenset(effects))
        return self._known[source]

    def _watch(self, module: PythonText, read: Footprint) -> dict[str, Any] | None:
        packages = read.called_on_import
        if not packages or not all(
            name.isidentifier() and importlib.util.find_spec(name) for name in packages
        ):
            return None
        names = [
            name
            for node in module.statements()
            if isinstance(node, ast.Import | ast.ImportFrom)
            for name in (
                [node.module or ""] if isinstance(node, ast.ImportFrom) else [one.name for one in node.names]
            )
            if package_of(name) in packages or name == "torch"
        ]
        # Without a GPU, so that no kernel disturbs a tuner that is timing on it.
        environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1"}
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.suppress(subprocess.SubprocessError, ValueError),
        ):
            for name, text in {**self._problem.files, "submission.py": module.text}.items():
                Path(folder, name).write_text(text, encoding="utf-8")
            command = child_command("harness.worker.import_watch", "submission.py", *dict.fromkeys(names))
            printed = subprocess.check_output(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=_LONGEST_S,
            )
            watched: dict[str, Any] = json.loads(printed.splitlines()[-1])
            return watched
        return None


def _unread(watched: dict[str, Any], read: Footprint) -> set[Effect]:
    """The effects that the reading has not found already, which it can tell to be the same in two parts."""
    subjects, kinds = {effect.subject for effect in read.effects}, {effect.kind for effect in read.effects}
    changed = [name for name in watched["changed"] if package_of(name) != "torch"]
    effects = {
        Effect("library", name, None, f"changes {name}")
        for name in changed
        if not any(subject.startswith(name) for subject in subjects)
    }
    for name in watched["variables"]:
        effects |= {effect for effect in variable_effect(name, None) if effect.subject not in subjects}
    if watched["settings"] and "process" not in kinds:
        effects.add(Effect("process", "torch", None, "changes torch's settings"))
    if watched["wrote"] and "file" not in kinds:
        effects.add(Effect("file", "", None, "writes files"))
    return effects
