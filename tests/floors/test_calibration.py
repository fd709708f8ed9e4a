"""The kernels that measure a card, in Triton's interpreter."""

from types import SimpleNamespace
from typing import Any

import pytest
import torch

from harness.floors.card import measured_card
from harness.records import Timing
from harness.worker.backend import CpuBackend

interpreter = pytest.importorskip("triton.runtime.interpreter")
calibration = pytest.importorskip("harness.worker.calibration")


@pytest.fixture(autouse=True)
def _interpreted(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(calibration, "read", interpreter.InterpretedFunction(calibration.read.fn))


@pytest.mark.parametrize("reader", calibration.READERS)
def test_a_reader_reads_its_last_word_and_no_more(reader: tuple[int, str]) -> None:
    size = 2 * calibration.SIZES[0]
    assert all(one % (4 * calibration.WORDS_PER_LOAD * reader[0]) == 0 for one in calibration.SIZES)
    for place, is_read in ((0, True), (size // 4 - 1, True), (size // 4, False)):
        words = torch.zeros(size // 2, dtype=torch.int32)
        words[place] = 1  # the one value that it answers, by writing a 2
        calibration.launch(words, size, *reader)
        assert (2 in words) == is_read


def test_the_figures_make_a_card(monkeypatch: pytest.MonkeyPatch) -> None:
    for name, value in {"SIZES": (2**14, 2**15), "_SIDE": 100, "_SAMPLES": 1}.items():
        monkeypatch.setattr(calibration, name, value)
    monkeypatch.setattr(torch.cuda, "_sleep", lambda _: None)
    backend: Any = CpuBackend(Timing(flush_mib=1))
    real, times_us = backend.sample, iter([6, 5, 7, 21, 22, 23, 3, 2])
    backend.sample = lambda call: SimpleNamespace(sample=real(call), latency_us=next(times_us))
    card = measured_card("a new card", **calibration.calibrate(backend))
    assert (card.launch_us, card.reads, card.rate_tflop_s) == (3, ((2**14, 5), (2**15, 21)), 1)
    assert card.bandwidth_gb_s == pytest.approx(1.024)
