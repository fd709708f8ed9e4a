"""What `harness try` says of an edit, and what it keeps."""

import math
import random
import re
import threading
from dataclasses import replace

import pytest
from fake_target import measurement, with_knobs
from reference_page import documented_keys
from toy import TASK

from harness import Observer, Session
from harness.floors.floor import Floor
from harness.results.ranking import best


@pytest.fixture(autouse=True)
def _both_shapes_count(toy, monkeypatch):
    (toy.problem / "task.yml").write_text(TASK + "ranking_by: geom\n")
    monkeypatch.setattr("harness.submit.checks.guard_diagnostics", lambda *_: [])


def edit(toy, s1=10.0, s2=10.0, name="kernel", extra="", **knobs):
    """Its latencies are written in it, for `written` to read."""
    return toy.add(name, with_knobs(f"{extra}\nTIMES = {{'S1': {s1!r}, 'S2': {s2!r}}}", **knobs))


def written(job):
    value = re.search(rf"'{job.shape.name}': '?([\w.]+)", job.candidate.source)[1]
    return float(value) if value[0].isdigit() else value


def attempt(toy, *words, name="kernel"):
    return toy.run("try", name, "--target", "cpu", "--json", *words)


def verdicts(result):
    return {name: (one["verdict"], one["kept"]) for name, one in result.json["shapes"].items()}


def bests(toy):
    project = toy.project()
    return [best(project.index, "Fake CPU", shape).latency_us for shape in project.problem.shapes]


@pytest.fixture
def tried(toy, fake):
    """A first version, at 10 µs on both shapes."""
    fake.outcome = written
    edit(toy)
    return attempt(toy, "--note", "a start")


def test_the_first_try_is_confirmed_and_has_the_manuals_keys(toy, tried):
    assert (tried.status, verdicts(tried)) == (0, {"S1": ("first", True), "S2": ("first", True)})
    assert tried.json["score"] == pytest.approx({"before_us": None, "after_us": 10, "tried_us": 10})
    assert {*tried.json, *tried.json["score"]} == documented_keys("try", "score")


def test_a_gain_on_one_shape_is_kept_though_the_score_is_worse(toy, fake, tried):
    edit(toy, 9.0, 20.0)
    result = attempt(toy)
    assert (result.status, verdicts(result)) == (0, {"S1": ("faster", True), "S2": ("slower", False)})
    assert bests(toy) == [9.0, 10.0]
    expected = {"before_us": 10, "after_us": math.sqrt(90), "tried_us": math.sqrt(180)}
    assert result.json["score"] == pytest.approx(expected)
    assert result.json["shapes"]["S1"]["against"]["version"] == tried.json["version"]
    assert {job.shape.name for job in fake.staged("confirm")} == {"S1"}


def test_a_gain_that_only_screening_sees_is_not_kept(toy, fake, tried):
    edit(toy, 9.0)
    fake.outcome = lambda job: written(job) if job.stage == "screen" else 10.0
    assert verdicts(attempt(toy, "--shape", "S1")) == {"S1": ("undecided", False)}


@pytest.mark.parametrize(("name", "rivals_screen_us"), [("other", 10.0), ("kernel", 5.0)])
def test_screening_has_no_last_word_on_another_kernel_or_where_it_errs(
    toy, fake, tried, name, rivals_screen_us
):
    edit(toy, 9.0, name=name)
    screened = {10.0: rivals_screen_us, 9.0: rivals_screen_us * 1.05}
    fake.outcome = lambda job: screened[written(job)] if job.stage == "screen" else written(job)
    assert verdicts(attempt(toy, "--shape", "S1", name=name)) == {"S1": ("faster", True)}


@pytest.mark.parametrize(("edits_us", "stage"), [(12.0, "screen"), (9.0, "confirm")])
def test_it_says_when_the_rounds_behind_a_verdict_were_disturbed(toy, fake, tried, edits_us, stage):
    edit(toy, edits_us, edits_us)

    def disturbed_once(job):
        is_hit = (job.shape.name, job.stage, job.round) == ("S2", stage, 1)
        return written(job) * (2 if is_hit else 1)

    fake.outcome = disturbed_once
    said = toy.run("try", "kernel", "--target", "cpu").out
    assert "S2: The machine was busy: one candidate's rounds differ by 2.0×." in said
    assert "S1: The machine" not in said


def test_code_is_recognised_under_other_comments_and_another_name(toy, fake, tried):
    assert tried.json["tried_before"] is None
    edit(toy, 12.0)
    dead_end = attempt(toy, "--note", "[bold]wider[/] loads")
    assert dead_end.json["tried_before"] is None
    edit(toy, 12.0, name="again", extra="# a new idea")
    earlier = attempt(toy, name="again").json["tried_before"]
    assert (earlier["variant"], earlier["version"]) == ("kernel", dead_end.json["version"])
    assert ": [bold]wider[/] loads" in toy.run("try", "again", "--target", "cpu").out


def test_the_best_itself_is_the_same_without_a_race(toy, fake, tried):
    result = attempt(toy)
    assert (verdicts(result)["S1"], fake.staged("confirm")) == (("same", False), [])
    assert result.json["tried_before"]["note"] == "a start"


def test_a_note_stays_with_the_version_that_it_is_about(toy, tried):
    edit(toy, 9.0)
    attempt(toy, "--note", 'the "k" loop unrolled')
    versions = toy.run("history", "kernel", "--json").json["versions"]
    assert [one["hypothesis"] for one in versions] == ["a start", 'the "k" loop unrolled']
    assert """was: the "k" loop unrolled""" in toy.run("history", "kernel").out
    toy.add("other", with_knobs())
    edit(toy, 8.0)
    assert [one["name"] for one in toy.run("history", "--search", "unrolled", "--json").json["variants"]] == [
        "kernel"
    ]


def test_it_starts_from_the_last_versions_tuned_values(toy, fake):
    fake.outcome = lambda job: written(job) + abs(job.candidate.config["A"] - 30)
    edit(toy, A="1..40")
    toy.tune("--trials", "40")
    edit(toy, 9.0, A="1..40")
    shape = attempt(toy, "--shape", "S1", "--trials", "0").json["shapes"]["S1"]
    assert (shape["verdict"], shape["config"], set(fake.values("A"))) == ("faster", {"A": 30}, {1, 30})


def test_a_nearby_value_that_the_edit_has_made_better_is_found(toy, fake):
    fake.outcome = lambda job: 10.0 + abs(job.candidate.config["A"] - written(job))
    edit(toy, 1.0, A="1..9")
    attempt(toy, "--shape", "S1")
    edit(toy, 2.0, A="1..9")
    fake.outcome = lambda job: 11.0 - written(job) + 3 * abs(job.candidate.config["A"] - written(job))
    shape = attempt(toy, "--shape", "S1").json["shapes"]["S1"]
    assert (shape["verdict"], shape["config"], shape["latency_us"]) == ("faster", {"A": 2}, pytest.approx(9))


def test_a_value_that_the_edit_sets_outranks_the_tuned_one(toy, fake):
    fake.outcome = lambda job: 10.0 + 5 * (job.candidate.config["A"] != 1) - job.candidate.config["B"]
    path = edit(toy, A="1, 2, 3", B="1, 2")
    toy.tune()
    path.write_text(path.read_text().replace("A = 1", "A = 3"))
    shape = attempt(toy, "--shape", "S1", "--trials", "0").json["shapes"]["S1"]
    assert (shape["verdict"], shape["config"]) == ("slower", {"A": 3, "B": 2})


@pytest.mark.parametrize("status", ["wrong", "compile_error", "crash"])
def test_a_failure_ends_it_at_once(toy, fake, tried, status):
    edit(toy, status, 5.0)
    result = attempt(toy)
    assert (result.status, len(fake.jobs), bests(toy)) == (1, 1, [10.0, 10.0])
    assert verdicts(result) == {"S1": ("failed", False), "S2": ("unfinished", False)}
    assert (result.json["failure"]["status"], result.json["score"]["tried_us"]) == (status, None)
    again = attempt(toy)
    assert (again.status, len(fake.jobs)) == (1, 0 if status == "wrong" else 1)
    assert again.json["tried_before"]["version"] == result.json["version"]


def test_code_that_is_known_to_be_wrong_still_stores_its_text_and_note(toy, fake):
    fake.outcome = lambda job: 10.0 if job.candidate.config["A"] == 1 else "wrong"
    path = edit(toy, A="1, 2")
    attempt(toy, "--shape", "S1")
    path.write_text(path.read_text().replace("A = 1", "A = 2"))
    fake.outcome = lambda job: 1.0  # the fault hides this time
    for note, jobs in (("two", 1), ("two", 0), ("again", 1)):
        result = attempt(toy, "--shape", "S1", "--note", note)
        assert (verdicts(result), len(fake.jobs)) == ({"S1": ("failed", False)}, jobs)
    [version] = toy.run("history", f"kernel@{result.json['version']}", "--json").json["versions"]
    assert version["hypothesis"] == "two; again"


def test_a_written_value_that_never_ran_was_not_tried_before(toy, fake):
    path = edit(toy, A="1..40")
    attempt(toy, "--shape", "S1", "--trials", "0")
    toy.add("copy", path.read_text().replace("A = 1", "A = 30"))  # it starts from the best's value, which ran
    assert attempt(toy, "--shape", "S1", "--trials", "0", name="copy").json["tried_before"] is None


def test_the_answer_names_the_problem_and_tells_the_edit_from_the_best(toy, tried):
    edit(toy, 12.0)
    result = toy.run("try", "kernel", "--shape", "S1", "--target", "cpu")
    assert " for toy on Fake CPU" in result.out
    assert f"10.00 µs  kernel@{tried.json['version'][:8]}" in result.err and "earlier" not in result.err


def test_a_gpu_file_on_a_cpu_is_told_what_can_be_done(toy, fake):
    edit(toy, extra="# Requires: cuda")
    assert "`harness check kernel --gpu G`" in attempt(toy).json["error"]


def test_the_history_tells_a_lost_idea_from_the_best(toy, tried):
    for figure in (12.0, 13.0):
        edit(toy, figure)
        lost = attempt(toy, "--note", "wider loads").json["version"]
    assert toy.run("history", "kernel").out.count("was: wider loads") == 2
    assert "another version is a best" in toy.run("history", f"kernel@{lost}").out
    assert f"kernel@{lost} (no best): wider loads" in toy.run("history", "--search", "wider").out
    [found] = toy.run("history", "--search", "start", "--json").json["tries"]
    assert found == {
        "variant": "kernel",
        "version": tried.json["version"],
        "note": "a start",
        "holds": ["S1", "S2"],
    }


def test_a_best_that_is_brought_back_is_no_dead_end(toy, tried):
    edit(toy, 12.0)
    toy.run("new", "back", "--base", f"kernel@{tried.json['version']}")
    attempt(toy, name="v001_back")
    outcomes = {one["name"]: one["outcome"] for one in toy.run("history", "--json").json["variants"]}
    assert outcomes == {"kernel": "holder", "v001_back": "duplicate"}


def test_a_fault_that_only_confirming_finds_fails_the_file(toy, fake, tried):
    edit(toy, 5.0)
    fake.outcome = lambda job: "wrong" if job.stress and written(job) == 5 else written(job)
    result = attempt(toy, "--shape", "S1")
    assert (result.status, verdicts(result), bests(toy)) == (1, {"S1": ("failed", False)}, [10.0, 10.0])


def test_a_time_far_below_the_floor_gets_further_checks_and_a_warning(toy, fake, tried, monkeypatch):
    floor = Floor(8.0, 1, 1, "memory", "measured", 1.0, 1.0, 1.0)
    for module in ("search.confirming", "floors.headroom"):
        monkeypatch.setattr(f"harness.{module}.floor_of", lambda *_: floor)
    edit(toy, 1.0)
    result = toy.run("try", "kernel", "--shape", "S1", "--target", "cpu")
    assert {written(job) for job in fake.jobs if job.earlier} == {1.0}
    assert "should not be possible" in result.out


def test_the_file_is_checked_on_every_test_and_a_bad_neighbour_is_not_its_fault(toy, fake):
    fake.outcome = lambda job: 10.0 if job.candidate.config["A"] == 1 else "compile_error"
    edit(toy, A="1, 2")
    assert attempt(toy, "--shape", "S1").status == 0
    assert ([test.name for test in fake.jobs[0].tests], fake.jobs[0].required_tests) == (["T1", "T2"], 2)


def test_a_best_that_no_longer_runs_gives_way(toy, fake, tried):
    edit(toy, 12.0)
    fake.outcome = lambda job: "crash" if written(job) == 10 else written(job)
    assert verdicts(attempt(toy, "--shape", "S1")) == {"S1": ("first", True)}


def test_shapes_that_it_does_not_serve(toy, fake, tried):
    edit(toy, 9.0, extra="# Constraint: n == 1024")
    result = attempt(toy)
    assert verdicts(result) == {"S1": ("faster", True), "S2": ("unserved", False)}
    assert result.json["score"]["tried_us"] == pytest.approx(math.sqrt(90))
    refused = attempt(toy, "--shape", "S2")
    assert (refused.status, refused.json["line"]) == (2, 1)


def test_a_file_that_the_judge_would_refuse_is_kept_only_by_force(toy, fake, tried):
    edit(toy, 5.0, extra="stream = None")
    result = attempt(toy, "--shape", "S1")
    assert (verdicts(result), bests(toy)) == ({"S1": ("refused", False)}, [10.0, 10.0])
    assert [one["line"] for one in result.json["objections"]] == [1]
    assert verdicts(attempt(toy, "--shape", "S1", "--force")) == {"S1": ("faster", True)}


def test_a_neighbour_that_fails_confirming_costs_the_file_nothing(toy, fake, tried):
    edit(toy, 5.0, A="1, 2")
    fake.outcome = lambda job: (
        written(job) if job.candidate.config.get("A") != 2 else "wrong" if job.stress else 1.0
    )
    result = attempt(toy, "--shape", "S1")
    assert (result.status, verdicts(result), bests(toy)) == (0, {"S1": ("faster", True)}, [5.0, 10.0])


def test_undoing_the_edit_of_a_value_brings_back_the_tuned_one(toy, fake):
    fake.outcome = lambda job: 10.0 + abs(job.candidate.config["A"] - 5)
    text = (path := edit(toy, A="1..8")).read_text()
    toy.tune()
    for value, verdict in ((8, "slower"), (1, "same")):
        path.write_text(text.replace("A = 1", f"A = {value}"))
        assert verdicts(attempt(toy, "--shape", "S1", "--trials", "0")) == {"S1": (verdict, False)}


@pytest.mark.parametrize(
    ("status", "stage", "verdict"),
    [("crash", "screen", "slower"), ("crash", "confirm", "faster"), ("timeout", "screen", "undecided")],
)
def test_when_the_best_fails_the_next_best_is_the_rival(toy, fake, tried, status, stage, verdict):
    edit(toy, 9.0)
    attempt(toy, "--shape", "S1")
    edit(toy, figure := 8.0 if stage == "confirm" else 50.0)
    fake.outcome = lambda job: (
        status if written(job) == 9 and stage in (job.stage, "screen") else written(job)
    )
    result = attempt(toy, "--shape", "S1")
    assert verdicts(result) == {"S1": (verdict, verdict == "faster")}
    assert result.json["score"]["tried_us"] == pytest.approx(figure)


def test_the_leader_of_an_interrupted_try_is_not_forgotten(toy, fake, tried):
    def outcome(job):
        return 7.0 if job.candidate.config.get("A") == 2 else written(job)

    def interrupted(job):
        if job.stage == "confirm":
            raise KeyboardInterrupt
        return outcome(job)

    edit(toy, 10.5, A="1, 2")
    fake.outcome = interrupted
    assert attempt(toy, "--shape", "S1").status == 130
    fake.outcome = outcome
    assert verdicts(attempt(toy, "--shape", "S1")) == {"S1": ("faster", True)}


def test_a_gain_is_withdrawn_if_another_shape_finds_the_code_wrong(toy, fake, tried):
    edit(toy, 5.0, 5.0)
    fake.outcome = lambda job: "wrong" if job.stress and job.shape.name == "S2" else written(job)
    assert verdicts(attempt(toy)) == {"S1": ("unfinished", False), "S2": ("failed", False)}


def test_a_second_try_waits_and_then_races_the_winner_of_the_first(toy, fake, tried, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE", toy.env["HARNESS_CACHE"])
    edit(toy, 8.4, name="first")
    edit(toy, 9.0, name="second")
    is_waiting, answers = threading.Event(), []

    class Waiting(Observer):
        def begin(self, activity, shape=None):
            is_waiting.set()

    second = threading.Thread(
        target=lambda: answers.append(Session(toy.root, observer=Waiting()).try_("second", "S1"))
    )

    def outcome(job):
        if not second.ident:
            second.start()
            assert is_waiting.wait(60)
        return written(job)

    fake.outcome = outcome
    assert Session(toy.root).try_("first", "S1").shapes["S1"].kept
    second.join()
    assert (answers[0].shapes["S1"].against.variant, bests(toy)) == ("first", [8.4, 10.0])


def test_the_line_is_that_of_the_text_that_ran(toy, fake):
    path = toy.add("kernel", "def custom_kernel(data):\n    return misspelt\n")

    def outcome(job):
        path.write_text("def half_typed(")
        frame = "  line 2 of the rendered file, in custom_kernel: return misspelt"
        return replace(measurement(job, "runtime_error"), message=frame)

    fake.outcome = outcome
    assert attempt(toy).json["failure"]["line"] == 2


@pytest.mark.slow
def test_under_an_h100s_noise_it_keeps_real_gains_and_no_others(toy, fake):
    """There, samples differ by 2.5%, and processes by a further 0.45%."""
    noise = random.Random(0)

    def outcome(job):
        spread = math.hypot(0.0045, 0.025 / math.sqrt(17 if job.stage == "confirm" else 32))
        return replace(measurement(job, written(job) * noise.lognormvariate(0, spread)), extra={})

    fake.outcome, kept, figure = outcome, {True: 0, False: 0}, 10.0
    edit(toy)
    attempt(toy, "--shape", "S1")
    for number in range(40):
        figure *= 0.97 if (gains := bool(number % 2)) else 1
        edit(toy, figure, extra=f"EDIT = {number}")
        kept[gains] += attempt(toy, "--shape", "S1").json["shapes"]["S1"]["kept"]
    assert kept[True] >= 19
    assert kept[False] <= 1
