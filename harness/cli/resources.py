"""The table of what each kernel takes of a gfx950."""

from collections.abc import Sequence

from harness.cli.output import Cell, Output, text
from harness.records import Measurement
from harness.targets.emulated import kernels


def show_resources(output: Output, measurements: Sequence[Measurement]) -> None:
    """Once for each build, however many cases share it."""
    builds: dict[str, dict[str, dict[str, int]]] = {}
    cases: dict[str, dict[str, None]] = {}
    for measurement in measurements:
        for kernel in kernels(measurement):
            builds.setdefault(kernel["isa"], {})[kernel["symbol"]] = kernel
            cases.setdefault(kernel["isa"], {})[measurement.job.shape.name] = None
    for isa, build in builds.items():
        output.line(f"\nCompiled for gfx950 ({', '.join(cases[isa])}); the ISA is in {isa}")
        rows: list[tuple[Cell, ...]] = [
            (
                str(kernel["kernel"]),
                *(f"{kernel[name]:,}" for name in ("vgprs", "agprs", "sgprs", "lds_bytes")),
                *(
                    text(f"{kernel[name]:,}", "yellow" if kernel[name] else "")
                    for name in ("vgpr_spills", "scratch_bytes")
                ),
                str(kernel["occupancy"]),
            )
            for kernel in build.values()
        ]
        headings = (">VGPRs", ">AGPRs", ">SGPRs", ">LDS bytes", ">spills", ">scratch bytes", ">waves/SIMD")
        output.table(("kernel", *headings), rows)
