"""Prints the GPUs that torch sees, as JSON. It runs in a process of its own."""

import json

import torch

# What a driver calls every card that its table of names lacks, be it an MI300X or an MI355X.
_GENERIC_NAMES = ("", "AMD Radeon Graphics", "NVIDIA Graphics Device")


def main() -> None:
    count = 0
    if torch.cuda.is_available():
        # `device_count` asks amdsmi, which can list cards that the runtime is not allowed to open.
        count = min(torch.cuda.device_count(), torch._C._cuda_getDeviceCount())
    print(json.dumps([_describe(index) for index in range(count)]))


def _describe(index: int) -> dict[str, object]:
    card = torch.cuda.get_device_properties(index)
    # ROCm appends features to the architecture: gfx950:sramecc+:xnack-
    arch = card.gcnArchName.partition(":")[0] if torch.version.hip else f"sm_{card.major}{card.minor}"
    kind, maker = ("rocm", "AMD") if torch.version.hip else ("cuda", "NVIDIA")
    name = f"{maker} {arch}" if card.name in _GENERIC_NAMES else card.name
    # AMD cards without a uuid all give the same one, and so take turns at one lock.
    return {"kind": kind, "name": name, "arch": arch, "uuid": str(card.uuid), "index": index}


if __name__ == "__main__":
    main()
