"""What a card can do at best: as it was measured, or as its maker says."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

from harness.kernelbot.gpus import gpu_of_model, judge_device

# No maker publishes these two, so every card is given an H100's: an empty kernel between two events,
# and the wait for the first bytes from memory.
_LAUNCH_US, _LATENCY_US = 3.2, 0.8
_NARROWEST_BITS = 4  # of a card that is not listed. Too narrow a guess only lowers the floor


class _Datasheet(NamedTuple):
    bandwidth_gb_s: float
    rate_tflop_s: float
    narrowest_bits: int


# The makers' dense peaks, from two collections on GitHub: ScalingIntelligence/KernelBench at 07adac9
# (src/prompts/hardware/gpu_specs.py), and stas00/ml-engineering at 0074473 (compute/accelerator/README.md).
_DATASHEETS = {
    "sm_75": _Datasheet(300, 65, 8),  # T4
    "sm_80": _Datasheet(2000, 312, 8),  # A100 SXM
    "sm_89": _Datasheet(300, 121, 8),  # L4
    "sm_90": _Datasheet(3350, 989, 8),  # H100 SXM
    "sm_100": _Datasheet(8000, 2250, 4),  # B200
    "gfx90a": _Datasheet(3280, 362, 16),  # MI250
    "gfx942": _Datasheet(5300, 1307, 8),  # MI300X
    "gfx950": _Datasheet(8000, 2500, 4),  # MI355X
}


@dataclass(frozen=True)
class Card:
    basis: Literal["measured", "published"]
    launch_us: float
    reads: tuple[tuple[int, float], ...]  # bytes, and the µs of a kernel that only reads them. Both rise
    bandwidth_gb_s: float  # beyond the last of those
    rate_tflop_s: float  # of a dense product of 16-bit matrices
    narrowest_bits: int  # that it multiplies at a higher rate for each halving

    def read_us(self, size: float) -> float:
        for (low, low_us), (high, high_us) in pairwise(self.reads):
            if size <= high:
                return low_us + (high_us - low_us) * max(size - low, 0) / (high - low)
        last, last_us = self.reads[-1]
        return last_us + max(size - last, 0) / self.bandwidth_gb_s / 1e3

    def memory_us(self, read: float, written: float) -> float:
        """Nothing waits for a write, so writes count only once they use up the bandwidth."""
        at_full_speed_us = self.reads[0][1] + (read + written) / self.bandwidth_gb_s / 1e3
        # Where the problem does not flush, the cache is faster than that.
        return max(self.read_us(read), min(at_full_speed_us, self.read_us(read + written)))

    def rate_at(self, bits: int) -> float:
        return self.rate_tflop_s * 16 / max(bits, self.narrowest_bits)


def published_card(device: str) -> Card | None:
    """By the driver's name for it, or KernelBot's."""
    judges = judge_device(gpu_of_model(device) or device)
    if sheet := _DATASHEETS.get(judges.arch if judges else ""):
        return Card("published", _LAUNCH_US, ((0, _LAUNCH_US + _LATENCY_US),), *sheet)
    return None


def measured_card(device: str, launch_us: float, reads: list[list[float]], rate_tflop_s: float) -> Card:
    """Noise only adds time, so no size is given more than a larger one took."""
    curve = tuple((int(size), min(us for _, us in reads[place:])) for place, (size, _) in enumerate(reads))
    (low, low_us), (high, high_us) = curve[-2:]
    # The slope leaves out the launch. If noise has flattened it, the plain quotient must do.
    bandwidth_gb_s = ((high - low) / (high_us - low_us) if high_us > 2 * low_us else high / high_us) / 1e3
    narrowest_bits = sheet.narrowest_bits if (sheet := published_card(device)) else _NARROWEST_BITS
    return Card("measured", min(launch_us, curve[0][1]), curve, bandwidth_gb_s, rate_tflop_s, narrowest_bits)
