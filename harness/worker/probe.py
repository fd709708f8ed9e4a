"""Prints the GPUs that torch sees, as JSON. It runs in a process of its own."""

import json

import torch


def main() -> None:
    gpus = []
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        card = torch.cuda.get_device_properties(index)
        # ROCm appends features to the architecture: gfx950:sramecc+:xnack-
        arch = card.gcnArchName.partition(":")[0] if torch.version.hip else f"sm_{card.major}{card.minor}"
        kind = "rocm" if torch.version.hip else "cuda"
        gpus.append(
            {"kind": kind, "name": card.name or arch, "arch": arch, "uuid": str(card.uuid), "index": index}
        )
    print(json.dumps(gpus))


if __name__ == "__main__":
    main()
