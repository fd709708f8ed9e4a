"""The `check` mode without the card. Inputs too large for a quick run on the CPU serve only to compile."""

import contextlib
import itertools
from collections.abc import Callable
from typing import Any, NoReturn

from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from harness.errors import UserError
from harness.toolchains.errors import NotEmulated
from harness.worker.cardless.emulation import Emulation
from harness.worker.modes.check import check
from harness.worker.modes.trial import Trial
from harness.worker.verify.snapshot import WrongAnswer
from harness.worker.verify.tensors import tensors
from harness.worker.verify.verifier import Kernel, Verifier

_MOST_INPUT_BYTES = 256 * 2**20
_FURTHER_ORDERS = 3
_KEEPS_INPUTS = (
    "it is right on new tensors, as the judge gives them, but wrong when the same ones get new values. "
    "It seems to keep something made from an input, which tuning on a card counts as wrong"
)


def check_without_card(trial: Trial, kernel: Kernel, emulation: Emulation) -> Verifier:
    outline, size = _without_values(trial, emulation)
    if trial.job.is_traced:
        if outline is None and size <= _MOST_INPUT_BYTES:
            outline = trial.instruments.reference.generate(trial.job.shape, 0)
        _watch(trial, kernel, emulation, tree_map_only(Tensor, lambda tensor: tensor.to("meta"), outline))
    if size > _MOST_INPUT_BYTES:
        emulation.place = "meta"
        emulation.findings.skip(f"an input of {size / 2**20:,.0f} MiB")
        if outline is not None:
            kernel(outline)
        raise NotEmulated(emulation.findings.what_was_missed)
    try:
        return check(trial, kernel)
    except WrongAnswer:
        if not (emulation.stands_for_the_judge and emulation.is_past_first_call):
            raise
        return _with_new_tensors(trial, kernel, emulation)


def _watch(trial: Trial, kernel: Kernel, emulation: Emulation, outline: Any) -> NoReturn:
    """Notes which statements run. The tensors have no values, so a branch on one raises, and is in doubt."""
    emulation.place = "meta"
    for _ in range(0 if outline is None else 2):
        with contextlib.suppress(Exception, NotEmulated):
            trial.trace.around(kernel)(outline)
    if not emulation.findings.unanswered:
        trial.extra |= trial.trace.extra
    raise NotEmulated("it was only watched")


def _with_new_tensors(trial: Trial, kernel: Kernel, emulation: Emulation) -> Verifier:
    """The judge never refills a tensor, so it passes a file that knows its inputs by their addresses."""
    given = []  # kept, so that no address comes twice

    def call(data: Any) -> Any:
        given.append(data)
        return kernel(data)

    emulation.repeat_orders()
    for offset in itertools.islice(trial.far_offsets, _FURTHER_ORDERS):
        (verifier := trial.verifier(call, trial.job.shape)).verify(offset)
    emulation.findings.remarks.append(_KEEPS_INPUTS)
    return verifier


def _without_values(trial: Trial, emulation: Emulation) -> tuple[Any, int]:
    """The input as tensors that have only sizes, or None if it takes values to make it; and its bytes."""
    with emulation.findings.unrecorded(), _OnMeta() as mode:
        try:
            outline = trial.instruments.reference.generate(trial.job.shape, 0)
        except (UserError, NotEmulated):
            return None, mode.largest_bytes
    return outline, sum(tensor.nbytes for tensor in tensors(outline).values())


class _OnMeta(TorchFunctionMode):
    largest_bytes = 0

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if "device" not in (kwargs := kwargs or {}):
            return function(*args, **kwargs)
        made = function(*args, **kwargs | {"device": "meta"})
        self.largest_bytes = max(self.largest_bytes, getattr(made, "nbytes", 0))
        return made
