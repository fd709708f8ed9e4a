"""How many of these folders' CUDA submissions build with the stand-in for torch's headers?

Takes each `load_inline` whose arguments can be read from the text, and builds it with nvcc for an H100.
Nothing is run, so it needs no GPU. Of those that build here at all, 80% must do so with the stand-in. The
first --compare of them are built with torch's own headers too, and their machine code must be the same.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from elftools.elf.elffile import ELFFile

from harness.files import read_text
from harness.toolchains.cuda.build import Builder, Compiled, Headers
from harness.toolchains.cuda.nvcc import find_nvcc
from harness.toolchains.errors import BuildFailed, Rejected
from harness.toolchains.extension import Extension
from harness.worker.cardless.unreached_sources import unreached_extensions

WANTED_SHARE = 0.8


def machine_code(cubin: Path) -> list[bytes]:
    """Of each kernel. Their names are left out, since a template's spells the namespace of torch's types."""
    with cubin.open("rb") as file:
        return sorted(one.data() for one in ELFFile(file).iter_sections() if one.name.startswith(".text."))


def cuda_extensions(folders: list[Path]) -> dict[Extension, Path]:
    found: dict[Extension, Path] = {}
    for path in (path for folder in folders for path in sorted(folder.rglob("*.py"))):
        text = read_text(path)
        if (
            "def custom_kernel" in text
            and "__global__" in text
            and not any(one in text for one in ("hip", "gfx"))
        ):
            for extension in unreached_extensions(text, {}):
                if extension.name:
                    found.setdefault(extension, path)
    return found


def timed_build(cache: Path, extension: Extension, headers: Headers) -> tuple[Compiled, float]:
    arch = "sm_100" if "_100" in " ".join(extension.device_flags) else "sm_90"
    started = time.monotonic()
    return Builder(find_nvcc(), cache, arch).build(extension, "", headers), time.monotonic() - started


def builds_with_real_headers(cache: Path, extension: Extension) -> bool:
    try:
        return bool(timed_build(cache, extension, "all"))
    except (BuildFailed, Rejected):
        return False


def main(args: argparse.Namespace, cache: Path) -> bool:
    extensions, light_s, real_s = cuda_extensions(args.folders), [], list[float]()
    different = broken = 0
    for extension, path in extensions.items():
        try:
            light, seconds = timed_build(cache, extension, "stand-in")
        except (BuildFailed, Rejected) as error:
            broken += (is_broken := not builds_with_real_headers(cache, extension))
            outcome = "does not build either way" if is_broken else "needs the real headers"
            print(f"{path}: {outcome}: {str(error).splitlines()[0]}", flush=True)
            continue
        light_s.append(seconds)
        said = f"{path}: {seconds:.1f} s"
        if len(real_s) < args.compare:
            real, seconds = timed_build(cache, extension, "all")
            real_s.append(seconds)
            is_same = machine_code(light.cubin) == machine_code(real.cubin) != []
            different += not is_same
            said += f", against {seconds:.0f} s; the machine code is {'the same' if is_same else 'DIFFERENT'}"
        print(said, flush=True)
    print(f"{len(light_s)} of {len(extensions)} build with the stand-in: {statistics.median(light_s):.1f} s")
    print(f"{broken} do not build with torch's headers either")
    if real_s:
        print(f"{len(real_s)} with torch's headers: {statistics.median(real_s):.0f} s; {different} differ")
    return len(light_s) >= WANTED_SHARE * (len(extensions) - broken) and not different


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--compare", type=int, default=1_000, metavar="N", help="each takes over a minute")
    with tempfile.TemporaryDirectory() as scratch:
        raise SystemExit(0 if main(parser.parse_args(), Path(scratch)) else 1)
