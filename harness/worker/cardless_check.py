"""The `check` mode without the card. Inputs too large for a quick run on the CPU serve only to compile."""

from collections.abc import Callable
from typing import Any

from torch.overrides import TorchFunctionMode

from harness.errors import UserError
from harness.toolchains.errors import NotEmulated
from harness.worker.cardless_verdict import Skipped
from harness.worker.check import check
from harness.worker.emulation import Emulation
from harness.worker.tensors import tensors
from harness.worker.trial import Trial
from harness.worker.verify import Kernel, Verifier

_MOST_INPUT_BYTES = 256 * 2**20


def check_without_card(trial: Trial, kernel: Kernel, emulation: Emulation) -> Verifier:
    outline = _without_values(trial, emulation)
    size = sum(one.numel() * one.element_size() for one in tensors(outline).values())
    if size <= _MOST_INPUT_BYTES:
        return check(trial, kernel)
    emulation.place = "meta"
    emulation.findings.skip(f"an input of {size / 2**20:,.0f} MiB")
    kernel(outline)
    raise Skipped


def _without_values(trial: Trial, emulation: Emulation) -> Any:
    """The input as tensors that have only sizes, or None if the problem needs values to make it."""
    try:
        with emulation.findings.unrecorded(), _OnMeta():
            return trial.instruments.reference.generate(trial.job.shape, 0)
    except (UserError, NotEmulated):
        return None


class _OnMeta(TorchFunctionMode):
    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        return function(*args, **kwargs | {"device": "meta"} if "device" in kwargs else kwargs)
