"""Makes each Triton launch in this process compile its kernel for a GPU that is not here, and not run it."""

import importlib
import re
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness.memory import chain
from harness.toolchains.cuda import resources as cuda
from harness.toolchains.errors import NotEmulated, Rejected, StandIn
from harness.toolchains.gfx950 import resources as amd

Resources = amd.Resources | cuda.Resources
# It is given the kernel, its arguments, and a function that compiles it. What it returns, the launch does.
Launch = Callable[[Any, list[Any], Callable[[], Any]], Any]
# Each release adds and drops names, options and patterns that its passes accept.
_OF_THE_VERSION = re.compile(
    r"AttributeError|has no attribute|unexpected keyword|unrecognised|PassManager|not supported|"
    r"Unsupported|ptxas|OutOfResources"
)


def compile_instead_of_launching(
    arch: str, launch: Launch, report: Callable[[Resources, Path], None]
) -> None:
    """`report` hears of each kernel that compiles, with the path of its assembly. This cannot be undone."""
    runtime, backends = map(importlib.import_module, ("triton.runtime", "triton.backends.compiler"))
    if is_amd := arch.startswith("gfx"):
        target, most_shared = backends.GPUTarget("hip", arch, 64), amd.lds_bytes(arch)
    else:
        target = backends.GPUTarget("cuda", int(arch.removeprefix("sm_")), 32)
        most_shared = cuda.MULTIPROCESSORS[arch].shared_bytes
    runtime.driver.set_active(
        StandIn(
            get_current_device=lambda: 0,
            get_current_stream=lambda _: 0,
            get_current_target=lambda: target,
            get_benchmarker=lambda: _call_once,
            get_active_torch_device=lambda: importlib.import_module("torch").device("cuda", 0),
        )
    )
    run, reported = runtime.JITFunction.run, set[str]()

    def compile_only(function: Any, *args: Any, **options: Any) -> Any:
        def build() -> Any:
            kernel = run(function, *args, **options | {"warmup": True})
            if kernel.hash not in reported:
                reported.add(kernel.hash)
                report(*(_of_amd(kernel) if is_amd else _of_nvidia(kernel, arch)))
            if kernel.metadata.shared > most_shared:  # as a launch would, since an autotuner catches that
                raise runtime.OutOfResources(kernel.metadata.shared, most_shared, "shared memory")
            return kernel

        return launch(function, [*args, *options.values()], build)

    runtime.JITFunction.run = compile_only


def diagnose(error: BaseException, kernel: str, judges_version: str) -> Rejected | NotEmulated:
    for cause in chain(error):
        if isinstance(cause, NotEmulated):  # it asked our driver for something of the card's
            return NotEmulated(str(cause))
    version = importlib.import_module("triton").__version__
    is_same = version.split(".")[:2] == judges_version.split(".")[:2]
    if not is_same and _OF_THE_VERSION.search(f"{type(error).__name__} {error} {error.__cause__}"):
        whose, last = f"the judge's {judges_version}".strip(), str(error).strip().rpartition("\n")[2]
        return NotEmulated(f"Triton {version} fails on {kernel}, where {whose} may not: {last}")
    return Rejected(describe_failure(error))


def describe_failure(error: BaseException) -> str:
    """An error in a helper causes one at each call of it, and only the innermost says what is wrong."""
    while error.__cause__ and type(error.__cause__) is type(error):
        error = error.__cause__
    return f"{type(error).__name__}: {error}".strip()


def undefined_name(error: BaseException) -> str | None:
    """Triton keeps only the text of a `NameError`."""
    missing = re.search(r"NameError\('(\w+) is not defined", describe_failure(error))
    return missing[1] if missing else None


def _call_once(call: Callable[[], object], quantiles: tuple[float, ...], **_: object) -> list[float]:
    """So `triton.autotune` compiles each of its configurations, and takes the first that does compile."""
    call()
    return [1.0] * len(quantiles)


def _product(kernel: Any, suffix: str) -> Path:
    return next(Path(path) for name, path in kernel.metadata_group.items() if name.endswith(suffix))


def _figure(text: str, label: str) -> int:
    found = re.search(rf"{re.escape(label)}: *(\d+)", text)
    return int(found[1]) if found else 0


def _of_amd(kernel: Any) -> tuple[Resources, Path]:
    isa = kernel.asm["amdgcn"]
    resources = amd.Resources(
        kernel=kernel.name,
        symbol=kernel.name,
        vgprs=_figure(isa, "; NumVgprs"),
        agprs=_figure(isa, "; NumAgprs"),
        sgprs=_figure(isa, "; TotalNumSgprs"),
        lds_bytes=kernel.metadata.shared,
        scratch_bytes=_figure(isa, "; ScratchSize"),
        vgpr_spills=_figure(isa, ".vgpr_spill_count"),
        sgpr_spills=_figure(isa, ".sgpr_spill_count"),
        occupancy=_figure(isa, "; Occupancy"),
    )
    return resources, _product(kernel, ".amdgcn")


def _of_nvidia(kernel: Any, arch: str) -> tuple[Resources, Path]:
    """Triton indexes no array at run time, so all of its stack is spilled registers."""
    cuobjdump = importlib.import_module("triton").knobs.nvidia.cuobjdump.path
    usage = subprocess.check_output([cuobjdump, "-res-usage", _product(kernel, ".cubin")], text=True)
    registers, stack, shared = _figure(usage, "REG"), _figure(usage, "STACK"), kernel.metadata.shared
    warps = cuda.occupancy(arch, registers, shared, kernel.metadata.num_warps)
    return cuda.Resources(kernel.name, kernel.name, registers, shared, stack, stack, warps), _product(
        kernel, ".ptx"
    )
