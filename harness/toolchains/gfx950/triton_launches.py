"""Makes each Triton launch in this process compile its kernel for gfx950, and stop short of running it."""

import importlib
import re
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from harness.toolchains.gfx950.errors import Rejected
from harness.toolchains.gfx950.resources import Resources

_LDS_BYTES = 160 * 1024


def compile_instead_of_launching(report: Callable[[Resources, Path], None]) -> None:
    """`report` hears of each launch, with the path of its kernel's ISA. This cannot be undone."""
    runtime, backends = map(importlib.import_module, ("triton.runtime", "triton.backends.compiler"))
    target = backends.GPUTarget("hip", "gfx950", 64)
    runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: 0, get_current_stream=lambda _: 0, get_current_target=lambda: target
        )
    )
    run = runtime.JITFunction.run

    def compile_only(*args: Any, **options: Any) -> Any:
        kernel = run(*args, **options | {"warmup": True})
        (isa,) = (Path(path) for name, path in kernel.metadata_group.items() if name.endswith(".amdgcn"))
        resources = _resources(kernel.name, kernel.asm["amdgcn"], kernel.metadata.shared)
        report(resources, isa)
        if resources.lds_bytes > _LDS_BYTES:
            raise Rejected(
                f"{kernel.name} needs {resources.lds_bytes:,} bytes of LDS, and a CU has {_LDS_BYTES:,}"
            )
        return kernel

    runtime.JITFunction.run = compile_only


def _resources(name: str, isa: str, lds_bytes: int) -> Resources:
    def figure(label: str) -> int:
        found = re.search(rf"{re.escape(label)}: +(\d+)", isa)
        return int(found[1]) if found else 0

    return Resources(
        kernel=name,
        symbol=name,
        vgprs=figure("; NumVgprs"),
        agprs=figure("; NumAgprs"),
        sgprs=figure("; TotalNumSgprs"),
        lds_bytes=lds_bytes,
        scratch_bytes=figure("; ScratchSize"),
        vgpr_spills=figure(".vgpr_spill_count"),
        sgpr_spills=figure(".sgpr_spill_count"),
        occupancy=figure("; Occupancy"),
    )
