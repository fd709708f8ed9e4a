"""Each part's footprint: what its run was seen to do, and what reading it finds on any other path.

A part that has never run here is imported and watched, if reading cannot tell and its libraries are here.
"""

import contextlib
import importlib.util
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from harness.assemble.effects import Effect, Footprint, read_footprint, variable_effect
from harness.assemble.writer import LOADER, TORCH_FLAGS
from harness.machine import child_command
from harness.results.index import ResultsIndex
from harness.source.text import PythonText
from harness.variants.variant import Variant

_LONGEST_S = 120

Log = Sequence[Sequence[str]]  # as `EffectLog` writes it


class Footprints:
    def __init__(self, index: ResultsIndex) -> None:
        self._index = index
        self._known: dict[str, Footprint] = {}

    def of(self, source: str, variant: Variant) -> Footprint:
        if source not in self._known:
            # In a part that was itself assembled, the loader changes nothing that another part could notice.
            text = source.replace(LOADER, "pass").replace(TORCH_FLAGS, "pass")
            read = read_footprint(PythonText(text, variant.path))
            log, is_whole = self._stored_log(variant) or self._watch(text, read)
            effects = {*read.effects, *_unread(log, read), *(() if is_whole else read.guesses)}
            self._known[source] = replace(read, effects=frozenset(effects))
        return self._known[source]

    def _stored_log(self, variant: Variant) -> tuple[Log, bool] | None:
        rows = [row for row in self._index.of_variant(variant.name) if '"effects"' in row.extra]
        logs = [row.details["effects"] for row in rows if variant.source_hash in row.extra]
        return ([entry for log in logs for entry in log], True) if logs else None

    def _watch(self, source: str, read: Footprint) -> tuple[Log, bool]:
        """The log, and whether the import ran to its end."""
        packages = read.called_on_import
        if not packages or not all(
            name.isidentifier() and importlib.util.find_spec(name) for name in packages
        ):
            return [], False
        # Without a GPU, so that no kernel disturbs a tuner that is timing on it.
        environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1"}
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.suppress(subprocess.SubprocessError, ValueError),
        ):
            for name, text in {**self._index.problem.files, "submission.py": source}.items():
                Path(folder, name).write_text(text, encoding="utf-8")
            printed = subprocess.check_output(
                child_command("harness.worker.effects.import_watch", "submission.py"),
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=_LONGEST_S,
            )
            watched = json.loads(printed.splitlines()[-1])
            return watched["effects"], watched["is_whole"]
        return [], False


def _unread(log: Log, read: Footprint) -> Iterator[Effect]:
    """Not those that reading has found, since it can also tell that two parts do the same."""
    subjects, kinds = {effect.subject for effect in read.effects}, {effect.kind for effect in read.effects}
    for kind, subject in log:
        if kind == "variable":
            yield from (effect for effect in variable_effect(subject, None) if effect.subject not in subjects)
        elif kind == "library" and not any(known.startswith(subject) for known in subjects):
            yield Effect("library", subject, None, f"changes {subject}")
        elif kind == "process" and kind not in kinds and subject not in subjects:
            yield Effect("process", subject, None, f"changes {subject}")
        elif kind == "file" and kind not in kinds:
            yield Effect("file", "", None, "writes files")
