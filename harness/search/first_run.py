"""What a variant's first run on a shape cost, and where its time went."""

import re

from harness.records import Config, Shape
from harness.results.rows import Row
from harness.search.sampler.by_kernel import worth_tuning
from harness.search.sampler.knob_model import listed
from harness.variants.variant import Variant

_FEW_KNOBS = 5  # whose product a search covers well enough


def has_kernels_to_tune_apart(first_run: Row | None, knobs: int) -> bool:
    """Whether it pays to time each kernel in every trial."""
    times = first_run.details.get("kernels_us", {}) if first_run else {}
    return knobs > _FEW_KNOBS and len(worth_tuning(times)) > 1


def plan_text(variant: Variant, shape: Shape, held: Config, first_run: Row | None) -> str:
    names = list(variant.knobs_for(shape))
    varied = listed([name for name in names if name not in held]) or "nothing"
    lines = [f"Plan for {variant.label} on {shape.name}: vary {varied}."]
    if held:
        lines[0] += f" It has not reached {listed([name for name in names if name in held])}."
    if first_run:
        facts = first_run.details
        costs = f"{first_run.build_s:.1f} s to build, {facts['input_s']:.2g} s to make an input"
        memory = f", with {facts['peak_bytes'] / 2**30:.2g} GiB at its peak" if "peak_bytes" in facts else ""
        lines.append(f"Its first run took {costs} and {facts['check_s']:.2g} s to check an answer{memory}.")
        if times := facts.get("kernels_us"):
            shares = (
                f"{_short(name)} {times[name] / sum(times.values()):.0%}" for name in worth_tuning(times)
            )
            lines.append(f"Its kernels' shares of the time: {', '.join(shares)}.")
    return "\n".join(lines)


def _short(kernel: str) -> str:
    return re.split(r"[<(]", kernel.removeprefix("void ").replace("(anonymous namespace)::", ""))[0][:40]
