"""Tuning on a card reaches the submission, whatever its driver calls it."""

from dataclasses import replace

import pytest
from fake_target import DEVICE, with_knobs
from toy import SETTINGS


def sent_after_tuning(toy, fake, name, arch, gpu):
    (toy.problem / "harness.yml").write_text(
        f"{SETTINGS}gpus: [{gpu}]\ndispatch: {{n: 'data[0].shape[0]'}}\n"
    )
    toy.add("tiled", with_knobs(TILE="111, 222"))
    fake.device = replace(DEVICE, kind="rocm" if "gfx" in arch else "cuda", name=name, arch=arch)
    fake.outcome = lambda job: 1000 / job.candidate.config.get("TILE", 1)
    assert toy.tune(shape="all").status == 0
    result = toy.run("submit", "--gpu", gpu, "--yes")
    assert result.status == 0, result.err
    return result.out + result.err


@pytest.fixture(autouse=True)
def _no_slow_checks(monkeypatch):
    monkeypatch.setattr("harness.submit.submitting.with_slow_checks", lambda *_: ([], []))


@pytest.mark.parametrize(
    ("name", "arch", "gpu"),
    [
        ("AMD gfx950", "gfx950", "MI355X"),
        ("AMD Instinct MI355 OAM", "gfx950", "MI355X"),
        ("AMD gfx942", "gfx942", "MI300"),
        ("NVIDIA sm_100", "sm_100", "B200"),
        ("NVIDIA B200", "sm_100", "B200_Nebius"),
    ],
)
def test_the_tuned_values_are_sent(toy, fake, kernelbot, name, arch, gpu):
    kernelbot.boards["toy"].gpus = [gpu]
    assert "unmeasured" not in sent_after_tuning(toy, fake, name, arch, gpu)
    assert "TILE = 222" in kernelbot.submissions[0].source


def test_the_results_of_a_like_card_are_not_passed_over_in_silence(toy, fake, kernelbot):
    said = sent_after_tuning(toy, fake, "AMD Instinct MI350X", "gfx950", "MI355X")
    assert "the results of AMD Instinct MI350X are not used" in said
