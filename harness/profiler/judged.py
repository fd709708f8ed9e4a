"""A profile from the judge, through the same summary as one that is taken here."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.floors.floor import floor_of
from harness.kernelbot import profiles
from harness.kernelbot.client import Upload
from harness.kernelbot.log import match_shape
from harness.profiler.advice import advised
from harness.profiler.profiling import NO_COUNTERS, counted, lacking
from harness.profiler.records import Kernel, Profile
from harness.project import Project
from harness.variants.source_map import SourceMap
from harness.variants.variant import Variant

_TIME = re.compile(r"(\d+\.\d+)(us|ms|s)")
_MICROSECONDS = {"us": 1, "ms": 1e3, "s": 1e6}
_MOST_LAUNCHES = 1000


def summarise(
    project: Project, sent: profiles.Profile, upload: Upload, parts: Sequence[Variant]
) -> Profile | None:
    """None if the judge sent neither an ncu report nor a table of torch's profiler."""
    shape = match_shape(sent.spec, project.problem.shapes)
    profile = Profile([], floor=floor_of(project, upload.gpu, shape) if shape else None)
    profile = lacking(profile, "No time of the whole call, and no gaps: the judge sends neither.")
    if report := sent.report:
        source_map = SourceMap.of(upload.source, parts, project.workspace.root)
        if not source_map.files:  # they may have been moved while the judge worked
            source_map = SourceMap(upload.source, {Path(upload.file_name): upload.source.split("\n")})
        with tempfile.TemporaryDirectory() as folder:
            suffix, content = report
            (path := Path(folder, f"report{suffix}")).write_bytes(content)
            profile = counted(profile, path, source_map)
    else:
        profile = lacking(profile, f"{NO_COUNTERS}the judge sent no report of ncu's.")
    profile = replace(profile, kernels=profile.kernels or _kernels_in(sent.table))
    return advised(profile) if profile.kernels or report else None


def _kernels_in(table: str) -> list[Kernel]:
    """In torch's table, a rule of dashes gives the columns, and a kernel has no time on the CPU."""
    lines = table.splitlines()
    rule = next((index for index, line in enumerate(lines[:-1]) if line.startswith("---")), None)
    if rule is None:
        return []
    spans = [found.span() for found in re.finditer(r"-+", lines[rule])]
    headings, *rows = ([line[start:end].strip() for start, end in spans] for line in lines[rule + 1 :])
    kernels: list[Kernel] = []
    for row in (dict(zip(headings, cells, strict=True)) for cells in rows):
        name, calls, time = row.get("Name", ""), row.get("# of Calls", ""), row.get("CUDA time avg", "")
        is_kernel = row.get("CPU total") == "0.000us" and calls.isdecimal() and name != "custom_kernel"
        # Evaluators copy the input while they profile.
        if is_kernel and not name.startswith("Memcpy DtoD") and (found := _TIME.fullmatch(time)):
            each_us = float(found[1]) * _MICROSECONDS[found[2]]
            is_copy = name.startswith(("Memcpy ", "Memset "))
            kernel = Kernel(name, "copy" if is_copy else "kernel", each_us)
            kernels += [replace(kernel) for _ in range(min(int(calls), _MOST_LAUNCHES))]
    return kernels
