"""How screening samples a kernel, by whether the flush hides its launch."""

import itertools
import json
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from toy import python_kernel

from harness.records import Job, Shape, Timing
from harness.worker.job import MODES
from harness.worker.modes.trial import Trial
from harness.worker.timing.backend import CpuBackend, GpuBackend
from harness.worker.verify.isolation import Isolation
from harness.worker.verify.snapshot import WrongAnswer
from harness.worker.verify.verifier import Instruments

SAMPLES = 12
SPIKE_US = 900.0


class ScriptedBackend(CpuBackend):
    """Its twelfth sample is a spike, and the launch is hidden in the samples that `hides` picks."""

    def __init__(self, timing, hides):
        super().__init__(timing)
        self._hides, self._numbers = hides, itertools.count(1)

    def sample(self, call):
        number = next(self._numbers)
        latency_us = SPIKE_US if number == 12 else 10.0
        return super().sample(call)._replace(latency_us=latency_us, launch_was_hidden=self._hides(number))


def screen(kernel, backend, timing, device="cpu", hopeless_us=None):
    """For a problem whose answer is twice its input."""
    reference = SimpleNamespace(
        generate=lambda _, offset: torch.tensor([float(offset)], device=device),
        complaint=lambda data, output: None if output.equal(2 * data) else "mismatch",
        differences=lambda *_: "",
        wrong_dtype=lambda *_: None,
        problem=SimpleNamespace(leaderboard="toy"),
    )
    job = Job(mock.Mock(), Shape("S1", {}), "screen", hopeless_us=hopeless_us)
    instruments = Instruments(reference, backend, mock.MagicMock(is_short_of_time=False), Isolation(), None)
    trial = Trial(job, instruments, timing, by_evaluator=False)
    with mock.patch("harness.worker.modes.screen.SCREEN_S", 60):
        MODES["screen"](trial, kernel)
    return trial


def screened(hides, batch=1):
    """The trial, and how many different inputs its kernel saw."""
    timing, seen = Timing(flush_mib=0, samples=SAMPLES, batch=batch), set()
    trial = screen(lambda data: seen.add(data.item()) or 2 * data, ScriptedBackend(timing, hides), timing)
    return trial, len(seen)


@pytest.mark.parametrize(
    ("hides", "batch"),
    [(lambda _: True, 1), (lambda number: number > 4, 1), (lambda _: False, 2)],
    ids=["hidden", "hidden once warm", "a batch"],
)
def test_two_inputs_take_turns_and_a_spike_is_dropped(hides, batch):
    trial, inputs = screened(hides, batch)
    assert inputs == 2
    assert (len(trial.samples_us), trial.extra["outliers_us"]) == (SAMPLES - 1, [SPIKE_US / batch])


def test_where_the_host_counts_each_sample_has_new_values_and_a_spike_is_kept():
    trial, inputs = screened(lambda _: False)
    assert inputs == 2 + 1 + SAMPLES
    assert (len(trial.samples_us), max(trial.samples_us)) == (SAMPLES, SPIKE_US)
    assert trial.extra["launch_counted"]


class BusyHost(CpuBackend):
    """A call of 10 µs, whose launch lasts as long as so many passes of the flush, at 100 µs each."""

    def __init__(self, timing, launch_passes):
        super().__init__(timing)
        self._launch_passes, self._passes = launch_passes, 0

    def flush(self, ranked):
        flush = super().flush(ranked)
        flush._write = lambda: setattr(self, "_passes", self._passes + 1)
        return flush

    def sample(self, call):
        self._passes = 0
        sample = super().sample(call)
        late_us = max(self._launch_passes - self._passes, 0) * 100
        return sample._replace(latency_us=10.0 + late_us, launch_was_hidden=not late_us)


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize(
    ("launch_passes", "latency_us", "remarks"),
    [(1, 10, set()), (3, 10, {"launch_may_count"}), (20, 1910, {"launch_counted"})],
)
def test_a_busy_host_is_hidden_but_a_slow_launch_counts_as_at_the_judge(
    launch_passes, latency_us, remarks, batch
):
    timing = Timing(flush_mib=0, samples=SAMPLES, batch=batch)
    trial = screen(lambda data: 2 * data, BusyHost(timing, launch_passes), timing)
    assert (set(trial.samples_us), set(trial.extra)) == ({latency_us / batch}, remarks)


@pytest.mark.parametrize(("hopeless_us", "most_calls"), [(None, 12), (5000, 6)])
def test_a_long_call_takes_few_samples_and_never_needs_the_device_to_itself(hopeless_us, most_calls):
    timing, calls = Timing(flush_mib=0, samples=SAMPLES), []
    trial = screen(
        lambda data: calls.append(1) or 2 * data, BusyHost(timing, 600), timing, "cpu", hopeless_us
    )
    assert set(trial.samples_us) == {59_910} and len(calls) <= most_calls
    trial.instruments.lease.using_device.assert_not_called()


def test_a_slow_reference_is_not_run_for_each_sample():
    with mock.patch("harness.worker.modes.trial.SLOW_S", 0):
        assert screened(lambda _: False)[1] == 2


@pytest.mark.gpu
def test_a_slow_launch_counts_on_a_gpu(toy):
    toy.add("slow_launch", python_kernel("time.sleep(0.002)\nreturn 2 * x + y"))
    assert toy.tune(target="cuda").status == 0
    assert json.loads(toy.rows(stage="screen").extra.iloc[0])["launch_counted"]


@pytest.mark.gpu
@pytest.mark.parametrize("clock", ["host", "graph"])
def test_a_judges_other_clocks_check_the_calls_that_they_time(clock):
    timing, calls = Timing(flush_mib=1, samples=SAMPLES, clock=clock), itertools.count()
    trial = screen(lambda data: 2 * data, GpuBackend(timing), timing, "cuda")
    assert trial.protocol == f"screen/fill-1MiB+{clock}"
    assert len(trial.samples_us) + len(trial.extra.get("outliers_us", ())) == SAMPLES
    with pytest.raises(WrongAnswer, match="the earlier ones were right"):
        screen(lambda data: 2 * data + (next(calls) > 4), GpuBackend(timing), timing, "cuda")
