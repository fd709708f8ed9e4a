"""Whether a GPU can run what a build's architecture flags ask for."""

import re
from collections.abc import Sequence

from harness.toolchains.errors import Rejected

_AMD_FLAG = re.compile(r"--?(?:offload-arch|amdgpu-target|mcpu)=(.*)")
_NVIDIA_FLAG = re.compile(
    r"(?<!\S)(-gencode|--generate-code|-arch|--gpu-architecture|-code|--gpu-code)[= ](\S+)"
)
_NVIDIA_NAME = re.compile(r"(sm|compute)_(\d+)([af]?)")


def without_amd_flags(flags: Sequence[str], listed: str, arch: str) -> list[str]:
    """`listed` is PYTORCH_ROCM_ARCH. Raises if architectures are named, and the GPU's is not among them."""
    values = [found[1] for flag in flags if (found := _AMD_FLAG.fullmatch(flag))]
    named = list(dict.fromkeys(re.findall(r"gfx\w+", " ".join([*values, listed]))))
    if named and arch not in named and "native" not in values:
        remedy = f"use --offload-arch={arch}, and set PYTORCH_ROCM_ARCH to {arch}"
        raise Rejected(f"it is built for {', '.join(named)}, which a {arch} cannot run; {remedy}")
    return [flag for flag in flags if not _AMD_FLAG.fullmatch(flag)]


def with_one_nvidia_flag(flags: Sequence[str], listed: str, arch: str) -> list[str]:
    """Builds only what the GPU would load. `listed` is TORCH_CUDA_ARCH_LIST, which flags override."""
    number = int(arch.removeprefix("sm_"))
    given = _NVIDIA_FLAG.findall(" ".join(flags))
    built = _built_by_flags(given) if given else _built_by_list(listed)
    runnable = [(source, code) for source, code in built if _runs(code, number)]
    if built and not runnable:
        named = ", ".join(dict.fromkeys(code for _, code in built))
        remedy = "name that architecture too, or name none"
        raise Rejected(f"it is built for {named}, which an {arch} cannot run; {remedy}")
    source, code = max(runnable, key=_preference, default=(f"compute_{number}", arch))
    if code.startswith("compute_"):  # the driver compiles it for the card
        code = code.replace("compute", "sm") if code[-1] == "a" else arch
    rest = iter(flags)
    kept = []
    for flag in rest:
        if not _NVIDIA_FLAG.fullmatch(flag) and not (_NVIDIA_FLAG.fullmatch(f"{flag} _") and next(rest, "")):
            kept.append(flag)
    return [*kept, f"-gencode=arch={source},code={code}"]


def with_all_nvidia_flags(flags: Sequence[str], listed: str) -> list[str] | None:
    """As torch would give them, if they name architectures. A source must compile for each, used or not."""
    if given := _NVIDIA_FLAG.findall(" ".join(flags)):
        return list(flags) if _built_by_flags(given) else None
    named = [f"-gencode=arch={source},code={code}" for source, code in _built_by_list(listed)]
    return [*flags, *named] if named else None


def _built_by_flags(given: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Pairs of the architecture that the source is compiled for, and of what the library then holds."""
    codes = " ".join(value for option, value in given if option in ("-code", "--gpu-code"))
    built = []
    for option, value in given:
        names = [found[0] for found in _NVIDIA_NAME.finditer(value)]
        if option in ("-code", "--gpu-code"):
            continue
        if not names:
            return []  # `native` or `all`
        source = names[0].replace("sm", "compute")
        held = names[1:] or [found[0] for found in _NVIDIA_NAME.finditer(codes)] or [names[0], source]
        if option in ("-arch", "--gpu-architecture") and not codes:
            held.append(source.rstrip("af"))
        built += [(code if code.startswith("compute") else source, code) for code in held]
    return built


def _built_by_list(listed: str) -> list[tuple[str, str]]:
    built = []
    for major, minor, ptx in re.findall(r"(\d+)\.(\d[af]?)(\+PTX)?", listed):
        source = f"compute_{major}{minor}"
        built += [(source, f"sm_{major}{minor}"), *[(source, source)] * bool(ptx)]
    return built


def _runs(code: str, gpu: int) -> bool:
    kind, number, suffix = _parts(code)
    if suffix == "a":
        return number == gpu
    return number <= gpu and (number // 10 == gpu // 10 or (kind == "compute" and not suffix))


def _preference(pair: tuple[str, str]) -> tuple[bool, int, str]:
    kind, number, suffix = _parts(pair[1])
    return kind == "sm", number, suffix


def _parts(code: str) -> tuple[str, int, str]:
    found = _NVIDIA_NAME.fullmatch(code)
    assert found
    return found[1], int(found[2]), found[3]
