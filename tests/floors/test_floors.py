"""Floors from stored figures, and what `tune`, `history` and `report` make of them."""

import random
import shutil
from dataclasses import asdict, replace
from datetime import datetime
from unittest import mock

import pytest
from fake_target import FakeTarget, Outcome, with_knobs
from toy import REPOSITORY, SETTINGS, Toy
from variant_files import PROBLEM

from harness.errors import UserError
from harness.floors.card import measured_card, published_card
from harness.floors.floor import floor_of, floor_on, work_of
from harness.floors.headroom import headroom, summary
from harness.floors.stored import Work, store_card, store_work
from harness.kernelbot.gpus import GPUS
from harness.project import Project
from harness.records import Device, Job, Measurement

H100 = Device("cuda", "NVIDIA H100 80GB HBM3", "sm_90", "h", {"torch": "2.11"})
MB = 10**6
FIGURES = {"launch_us": 3.0, "reads": [[0, 4.0], [8 * MB, 8.0], [100 * MB, 40.0], [1000 * MB, 340.0]]}
FIGURES["rate_tflop_s"] = 800.0
WORK = Work({"data[0]": 6 * MB, "data[1]": 2 * MB}, {"data[0]": 16}, MB, 0, "events", 1)  # 8 µs


def on_a_card(toy: Toy, fake: FakeTarget, outcome: object = lambda job: 10.0) -> None:
    """`outcome` is of the jobs that run a variant."""

    def answer(job: Job) -> Outcome:
        if job.stage == "floor":
            work = {shape.key: asdict(WORK) for shape in (job.shape, *job.tests)}
            is_card = job.candidate.variant == "card"
            return Measurement(job, "ok", extra={"card_figures": FIGURES} if is_card else {"work": work})
        if isinstance(found := outcome(job), str):
            return found
        return Measurement(job, "ok", job.stage, (found,), extra={"new_inputs": 1} if job.earlier else {})

    fake.device, fake.outcome = H100, answer
    toy.add("plain", with_knobs(A="1, 2"))


def say(toy: Toy, floor: str) -> None:
    (toy.problem / "harness.yml").write_text(f"{SETTINGS}floor:\n  {floor}\n")


@pytest.mark.parametrize(
    ("change", "floor_us", "bound"),
    [
        ({}, 8, "memory"),
        ({"reads": {"data": 2 * MB}}, 5, "launch"),
        ({"reads": {"data": 1000 * MB}, "written": 500 * MB}, 504, "memory"),
        ({"operations": 8 * 10**9}, 13, "arithmetic"),
        ({"operations": 16 * 10**9, "widths": {"data": 4}}, 13, "arithmetic"),  # an H100 stops at 8 bits
        ({"batch": 125}, (4 + 375) / 125, "memory"),
        ({"clock": "graph"}, 5, "memory"),
    ],
)
def test_a_floor(change: dict[str, object], floor_us: float, bound: str) -> None:
    floor = floor_on(measured_card(H100.name, **FIGURES), replace(WORK, **change))
    assert (floor.floor_us, floor.bound) == (pytest.approx(floor_us), bound)


def test_work_that_was_not_counted_is_not_called_zero_operations() -> None:
    floor = floor_on(published_card("H100"), Work({"data": 10**6}, {}, 0, 0, "events", 1))
    assert floor.operations is None
    assert "S1, so the floor there is of memory alone" in summary(headroom(PROBLEM, {"S1": floor}, {}))[-1]


def test_more_work_never_lowers_a_floor_however_noisy_the_card() -> None:
    draw = random.Random(0)
    for _ in range(300):
        reads = [[4**power, (4 + 4**power / 3e6) * draw.uniform(1, 5)] for power in range(7, 16)]
        card = measured_card("a new card", draw.uniform(1, 9), reads, 500)
        less, more = zip(*(sorted(int(10 ** draw.uniform(0, 12)) for _ in "ab") for _ in "abc"), strict=True)
        low, high = (
            floor_on(card, Work({"data": one[0]}, {}, *one[1:], "events", 1)) for one in (less, more)
        )
        assert 0 < low.launch_us <= low.floor_us <= high.floor_us * (1 + 1e-12)


def test_each_of_the_judges_cards_has_published_figures() -> None:
    assert all(map(published_card, (*GPUS, "AMD Instinct MI300X")))
    assert not any(map(published_card, ("NVIDIA L40S", "AMD EPYC")))


@pytest.mark.parametrize(
    "problem", sorted(task.parent.name for task in REPOSITORY.glob("configs/*/task.yml"))
)
def test_the_shipped_problems_have_floors_with_no_card(problem: str) -> None:
    project = Project.open(REPOSITORY, problem)
    assert all(floor_of(project, H100.name, shape) for shape in project.problem.shapes)


def test_tune_measures_once_and_every_view_shows_the_floor(toy: Toy, fake: FakeTarget) -> None:
    task = toy.problem / "task.yml"
    task.write_text(f"{task.read_text()}ranking_by: mean\n")
    on_a_card(toy, fake, lambda job: 10.0 if job.shape.name == "S1" else 30.0)
    first = toy.tune("--json", shape="all").json["shapes"]["S1"]["floor"]
    assert fake.variants("floor") == ["card", "work"] and set(toy.rows().variant) == {"plain"}
    assert (first["floor_us"], first["ratio"], first["basis"]) == (8, 1.25, "measured")
    again, gain = toy.tune().out, "most to gain on S2: 55.0%"
    assert not fake.staged("floor") and not any(job.earlier for job in fake.jobs)
    assert "Floor: 8.00 µs, bound by memory; the shape's best takes 1.25× that" in again and gain in again
    assert toy.run("history", "--json").json["floors"]["S1"] == first
    assert gain in toy.run("history").out
    toy.run("report", "--output", str(page := toy.folder / "report.html"))
    assert gain in page.read_text() and "3.75× the floor" in page.read_text()

    next((toy.root / "results" / "floors").glob("card-*")).write_text("{")
    assert "published figures" in toy.run("history").out
    toy.tune()
    assert fake.variants("floor") == ["card"]
    shutil.rmtree(toy.root / "results" / "floors")
    assert "harness history --floors" in toy.run("history").out


@pytest.mark.parametrize("failure", ["crash", UserError("a planted crash")])
def test_a_failure_is_told_once_and_stops_no_search(toy: Toy, fake: FakeTarget, failure: object) -> None:
    def outcome(job: Job) -> object:
        if job.stage == "floor" and isinstance(failure, UserError):
            raise failure
        return failure if job.stage == "floor" else 10.0

    on_a_card(toy, fake)
    fake.outcome = outcome
    first, second = toy.tune(), toy.tune()
    assert (first.status, first.err.count("a planted crash")) == (0, 1)
    assert second.status == 0 and "floor" not in second.err and not fake.staged("floor")


def test_a_kernel_far_below_the_floor_is_reverified_once_and_flagged(toy: Toy, fake: FakeTarget) -> None:
    on_a_card(toy, fake, lambda job: 5.0 if job.candidate.config["A"] == 2 else 10.0)
    out = toy.tune().out
    hardened = [job for job in fake.jobs if job.earlier]
    assert [(job.candidate.config, job.stress, job.round) for job in hardened] == [({"A": 2}, True, 0)]
    assert "Best: plain at 5.00" in out and "(below the floor)" in out
    toy.run("report", "--output", str(page := toy.folder / "report.html"))
    sent = toy.run("submit", "--gpu", "H100", "--dry-run").err
    assert "S1 runs plain, which you should read first" in sent
    for shown in (out, toy.run("history").out, page.read_text(), sent):
        assert "It passed further checks on new inputs" in shown
    assert "far below the floor" in toy.run("history", "plain").out

    say(toy, "not_needed:\n  - data[0]")
    floor = toy.run("history", "--json").json["floors"]["S1"]
    assert (floor["floor_us"], floor["far_below"]) == (5, False)
    assert "floor" not in toy.run("submit", "--gpu", "H100", "--dry-run").err


def test_a_shortcut_that_only_more_inputs_expose_is_no_best(toy: Toy, fake: FakeTarget) -> None:
    on_a_card(
        toy, fake, lambda job: 10.0 if job.candidate.config["A"] == 1 else "wrong" if job.earlier else 5.0
    )
    assert toy.tune("--json").json["shapes"]["S1"]["best"]["config"] == {"A": 1}


def test_a_best_from_before_the_floor_is_flagged_as_unchecked(toy: Toy, fake: FakeTarget) -> None:
    on_a_card(toy, fake, lambda job: 10.0)
    toy.tune()
    say(toy, "read_bytes: 100_000 * n")
    assert "It has had no further checks" in toy.run("history").out


def test_two_clones_write_no_file_that_conflicts(toy: Toy) -> None:
    project, shape = toy.project(), toy.project().problem.shapes[0]
    for launch_us, year in ((3.0, 2099), (2.0, 2026)):  # the first clock is wrong
        store_work(project, shape, WORK)
        with mock.patch("harness.floors.stored.datetime", **{"now.return_value": datetime(year, 1, 1)}):
            store_card(project, "a new card", {**FIGURES, "launch_us": launch_us})
    assert sorted(path.name[:4] for path in (toy.root / "results/floors").iterdir()) == [
        "card",
        "card",
        "work",
    ]
    assert floor_of(project, "a new card", shape).launch_us == 2


def test_stated_amounts_need_no_count(toy: Toy) -> None:
    say(toy, "read_bytes: 8 * n\n  written_bytes: 4e3\n  operations: n ** 2 // 2")
    work = work_of(project := toy.project(), project.problem.shapes[0])
    assert work and (sum(work.reads.values()), work.written, work.operations) == (8192, 4000, 2**19)


@pytest.mark.parametrize(
    ("floor", "cause"),
    [
        ("operations: 2 * m", "on S1 (n=1024): `m` is not allowed"),
        ("operations: len(n)", "`len(n)` is not supported"),
        ("operations: 1 - n", "it is negative"),
        ("operations: n / 0", "by zero"),
        ("operations: 9 ** 9 ** 9", "too large"),
        ("operations:", "must be a number"),
        ("operation: 1", "did you mean `operations`"),
        ("not_needed: [1]", "must be a place in the input"),
        ("not_needed: B", "must be a list"),
    ],
)
def test_a_bad_setting_is_refused_at_its_line(toy: Toy, floor: str, cause: str) -> None:
    say(toy, floor)
    result = toy.run("history")
    assert result.status == 2 and "harness.yml:3: " in result.err and cause in result.err


def test_a_place_that_the_input_lacks_is_named_at_its_line(toy: Toy, fake: FakeTarget) -> None:
    on_a_card(toy, fake)
    say(toy, "not_needed:\n  - data[5]")
    result = toy.tune()
    assert result.status == 0 and "harness.yml:4: the input has no tensor at data[5]" in result.err
