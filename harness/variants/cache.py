"""Parsed variants on disk, since parsing a folder of 1,000 takes seconds.

An entry is used only while every file that went into it has the same text, and every file that was looked
for is still there or still absent.
"""

import os
import sys
from dataclasses import astuple
from pathlib import Path
from typing import Any

from harness import files, newer_syntax, source_text
from harness.disk_cache import DiskCache
from harness.files import read_text
from harness.records import Problem, canonical_json, digest
from harness.variants.constraints import Constraint
from harness.variants.header import Field, Header
from harness.variants.knobs import Knob
from harness.variants.requirements import Requirements
from harness.variants.sources import Sources
from harness.variants.variant import Variant, load_variant


class VariantCache:
    def __init__(self, folder: Path, problem: Problem) -> None:
        self._saved, self._problem = DiskCache(folder), problem
        parser = [
            *sorted(Path(__file__).parent.glob("*.py")),
            Path(source_text.__file__),
            Path(files.__file__),
            Path(newer_syntax.__file__),
        ]
        shapes = [(shape.name, list(shape.args)) for shape in problem.shapes]
        facts = [sys.version, shapes, list(problem.files), *map(read_text, parser)]
        self.stamp = digest(canonical_json(facts))

    def load(self, name: str, path: Path, sources: Sources) -> Variant:
        """`sources` learns which files it depends on, whether they are parsed or not."""

        def decode(entry: dict[str, Any]) -> Variant | None:
            if not self._is_fresh(entry, path):
                return None
            variant = _decode(entry, name, path)
            sources.hashes, sources.probes = entry["texts"], entry["probes"]
            return variant

        if recalled := self._saved.get([name, path], decode):
            return recalled
        variant = load_variant(name, path, self._problem, sources)
        inputs = {"stamp": self.stamp, "texts": sources.hashes, "probes": sources.probes}
        self._saved.put([name, path], {**inputs, **_encode(variant)})
        return variant

    def _is_fresh(self, entry: dict[str, Any], path: Path) -> bool:
        return (
            entry["stamp"] == self.stamp
            and all(os.path.isfile(file) == found for file, found in entry["probes"].items())
            and all(digest(read_text(_path(file, path))) == text for file, text in entry["texts"].items())
        )


def _encode(variant: Variant) -> dict[str, Any]:
    def values(knob: Knob) -> object:
        is_range = isinstance(knob.values, range)
        return {"low": knob.values[0], "high": knob.values[-1]} if is_range else knob.values

    numbers = {id(knob): number for number, knob in enumerate(variant._marked)}
    return {
        "fields": variant.header.fields,
        "directives": variant.header.directives,
        "knobs": [{**vars(knob), "values": values(knob), "path": str(knob.path)} for knob in variant._marked],
        "constraints": [(constraint.text, constraint.line) for constraint in variant.constraints],
        "requirements": astuple(variant.requirements),
        "reads": list(map(str, variant.reads)),
        "source": variant.source,
        "slots": [(start, numbers[id(knob)]) for start, knob in variant.knob_positions],
        "normalised": variant._normalised_source,
    }


def _decode(entry: dict[str, Any], name: str, path: Path) -> Variant:
    def knob(saved: dict[str, Any]) -> Knob:
        listed = saved["values"]
        values = range(listed["low"], listed["high"] + 1) if isinstance(listed, dict) else tuple(listed)
        return Knob(
            **{
                **saved,
                "values": values,
                "in_hex": tuple(saved["in_hex"]),
                "unquoted": tuple(saved["unquoted"]),
                "path": _path(saved["path"], path),
            }
        )

    knobs = tuple(map(knob, entry["knobs"]))
    devices, modules, compiles, compiles_for_gpu, siblings = entry["requirements"]
    return Variant(
        name,
        path,
        Header(tuple(map(Field._make, entry["fields"])), entry["directives"]),
        tuple(knob for knob in knobs if not knob.formula),
        tuple(Constraint.parse(text, path, line) for text, line in entry["constraints"]),
        Requirements(tuple(devices), tuple(modules), compiles, compiles_for_gpu, tuple(siblings)),
        tuple(map(Path, entry["reads"])),
        entry["source"],
        tuple((start, knobs[number]) for start, number in entry["slots"]),
        tuple(entry["normalised"]),
        knobs,
    )


def _path(text: str, likely: Path) -> Path:
    """Making a Path takes longer than the rest of a knob."""
    return likely if text == str(likely) else Path(text)
