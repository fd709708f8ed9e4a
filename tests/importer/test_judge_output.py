"""The parsers of the evaluator's log and of saved popcorn output."""

import json
import random
import time
from pathlib import Path

import pytest
import saved_logs as saved
from saved_logs import FORMS, SPECS, as_popcorn_saves, rows, section

from harness.errors import UserError
from harness.importer.saved_output import read_saved_output
from harness.kernelbot.log import case_results, match_shape, parse_spec
from harness.kernelbot.report import Mode, Report
from harness.records import Shape

SHAPES = (Shape("S1", {"n": 1024, "seed": 3}), Shape("S2", {"n": 4096, "seed": 4}))
RECORDED = Path(__file__).parents[3] / "shared" / "kernelbot" / "recorded"


def only(text: str) -> Report:
    (report,), flaws = read_saved_output(text)
    assert not flaws
    return report


def means(report: Report, mode: Mode = "benchmark") -> list[float | None]:
    return [case.mean_us for case in report.cases.get(mode, {}).values()]


def test_a_log_is_matched_to_shapes_by_arguments() -> None:
    cases = case_results(saved.log(), "benchmark")
    results = {shape.name: case for case in cases if (shape := match_shape(case.spec, SHAPES))}
    assert {name: case.mean_us for name, case in results.items()} == {"S1": 10.24, "S2": 40.96}
    assert results["S1"].statistics == {
        "err_us": 0.0125,
        "best_us": 10.04,
        "worst_us": 50.64,
        "rounding_us": 0,
    }


def test_a_failed_case_and_a_cut_one_have_no_time() -> None:
    log = {"benchmark.0.spec": SPECS[0], "benchmark.0.status": "fail", "benchmark.0.error": "3 differ"}
    failed, cut = case_results({**log, "benchmark.1.spec": SPECS[1]}, "benchmark")
    assert (failed.status, failed.message, failed.mean_us) == ("wrong", "3 differ", None)
    assert (cut.status, cut.mean_us) == ("runtime_error", None)


@pytest.mark.parametrize("mean", ["nan", "inf", "-1", "0", "fast"])
def test_an_impossible_mean_is_refused(mean: str) -> None:
    with pytest.raises(UserError, match=r"benchmark\.1\.mean"):
        case_results(saved.log(mean), "benchmark")


@pytest.mark.parametrize(
    ("spec", "name"),
    [("n: 1024", "S1"), ("n:4096 ;seed:4", "S2"), ("n: 1024; seed: 9", None), ("seed: 3", None)],
)
def test_only_the_seed_may_be_left_out(spec: str, name: str | None) -> None:
    shape = match_shape(parse_spec(spec) or (), SHAPES)
    assert (shape and shape.name) == name


def test_lists_and_booleans_match_as_the_judge_prints_them() -> None:
    shape = Shape("S1", {"m": [8, 16], "bias": True})
    assert match_shape(parse_spec("bias: True; m: (8, 16)") or (), [shape]) == shape


def test_benchmark_and_ranked_rows_stay_apart() -> None:
    report = only(FORMS["report.txt"])
    assert (means(report), means(report, "leaderboard")) == ([10.2, 41.0], [15.6, 50.1])
    assert (report.gpu, report.failure, report.guessed_modes) == ("MI355X", None, set())
    case = next(iter(report.cases["benchmark"].values()))
    assert case.statistics == {"err_us": 0.01, "best_us": 1.99, "worst_us": 2100, "rounding_us": 0.05}


@pytest.mark.parametrize(
    "printed", [rows("1.11"), f"```\n{rows('1.11')}```\n{rows('2.22')}", saved.receipt()]
)
def test_what_the_kernel_prints_is_not_a_result(printed: str) -> None:
    body = section("Benchmarks", rows()) + section("Program stderr", "x") + section("Program stdout", printed)
    report = only(as_popcorn_saves([saved.report(body)]))
    assert (means(report), report.score_us) == ([10.2, 41.0], None)


def test_rows_after_program_output_in_a_diary_count() -> None:
    first = saved.report(section("Benchmarks", rows()) + section("Program stdout", rows("1.11")))
    reports = read_saved_output(f"{first}\n\nNext day:\n{rows('12.0')}").reports
    assert [means(report)[0] for report in reports] == [10.2, 12.0]


def test_a_title_of_success_hides_no_failed_shape() -> None:
    failed = "".join(f'❌ {spec} failed testing:\n\nsaid "no"\n\n' for spec in SPECS)
    report = only(as_popcorn_saves([saved.report(section("Benchmarks", failed), "❌ Benchmarking failed")]))
    assert [(c.status, c.message) for c in report.cases["benchmark"].values()] == [("wrong", 'said "no"')] * 2


@pytest.mark.parametrize(
    ("ending", "status"),
    [("exited with error code **1**", "runtime_error"), ("**timed out**", "timeout")],
)
def test_a_crash_keeps_its_stderr(ending: str, status: str) -> None:
    body = f"# Running failed\nCommand ```bash\npython3 eval.py test x```\n{ending} after 2.00 seconds."
    text = saved.report(body + section("Program stderr", "KeyError: 4"), "❌ Running tests failed")
    report = only(as_popcorn_saves([text]))
    assert report.failure and report.failure.status == status and "KeyError: 4" in report.failure.message
    assert not report.cases and not report.file_name


@pytest.mark.parametrize(("score", "score_us"), [("0.000025", 25), (2.5e-05, 25), (None, None)])
def test_a_score_gives_no_times(score: object, score_us: float | None) -> None:
    report = only(saved.receipt(score))
    assert (report.score_us, report.cases) == (score_us and pytest.approx(score_us), {})


@pytest.mark.parametrize(("secret", "ranked"), [(True, True), (False, False), (None, False)])
def test_a_score_is_ranked_only_with_its_secret_run(secret: bool | None, ranked: bool) -> None:
    assert only(saved.receipt(secret=secret)).ranked is ranked


def test_rows_above_a_ranked_receipt_are_benchmark_rows() -> None:
    report = only(f"{saved.TESTS}\n\n{rows()}\n{FORMS['receipt.txt']}")
    assert (means(report), means(report, "leaderboard"), report.submission_id) == ([10.2, 41.0], [], 77)


def test_the_secret_half_of_raw_results_gives_no_times() -> None:
    results = [saved.raw_result("leaderboard"), saved.raw_result("leaderboard", "99999")]
    assert means(only(as_popcorn_saves(results, indent=2)), "leaderboard") == [40.96, 10.24]


@pytest.mark.parametrize("prefix", ["// ", "# ", "    ", "> ", " * ", "\t"])
def test_pasted_rows(prefix: str) -> None:
    text = "".join(prefix + line for line in rows().replace("µs", "us").splitlines(keepends=True))
    assert means(only(text)) == [10.2, 41.0]


def test_a_pasted_command_says_what_ran() -> None:
    report = only(f"$ popcorn submit --gpu B200 --mode leaderboard k/v2.py\nwaiting\n{rows()}")
    assert (report.gpu, report.file_name, means(report, "leaderboard")) == ("B200", "k/v2.py", [10.2, 41.0])


def test_a_repeated_shape_starts_another_report() -> None:
    reports = read_saved_output(rows() + rows("11.0")).reports
    assert [means(report) for report in reports] == [[10.2, 41.0], [11.0, 41.0]]


@pytest.mark.parametrize("mean", ["10,2", "1,024", "-3", "0.00", "nan"])
def test_an_unreadable_time_is_a_flaw_and_the_rest_is_read(mean: str) -> None:
    (report,), (flaw,) = read_saved_output(rows("10.2", mean))
    assert (means(report), flaw.line) == ([10.2], 6)
    assert next(iter(report.cases["benchmark"].values())).best_us == 1.99


def test_a_receipt_that_another_program_saved_again() -> None:
    text = saved.receipt(mode="Leaderboard", submission_id=77.0).replace("2026-06-20T", "06/07/2026 ")
    report = only(text)
    assert (report.ranked, report.submission_id, report.time) == (True, 77, None) and report.unread_time


def test_program_output_that_never_ends_is_a_flaw() -> None:
    (flaw,) = read_saved_output(f"## Program stdout:\n```\nhello\n\n{rows()}").flaws
    assert "no closing" in flaw.cause


def test_a_cut_receipt_is_a_flaw() -> None:
    (flaw,) = read_saved_output(saved.receipt()[:-40]).flaws
    assert "not valid JSON" in flaw.cause


def test_any_printed_time_is_read_to_within_its_rounding() -> None:
    rng = random.Random(1)
    for _ in range(500):
        true_ns = 10 ** rng.uniform(1, 9)
        unit, scale = ("ms", 1e6) if true_ns > 2e6 else ("µs", 1e3) if true_ns > 2e3 else ("ns", 1)
        shown = true_ns / scale
        decimals = 2 if shown < 10 else 1 if shown < 100 else 0
        err = rng.choice(["", f" ± {shown / 100:.{decimals + 1}f}"])
        (case,) = only(f"n: 1\n ⏱ {shown:.{decimals}f}{err} {unit}").cases["benchmark"].values()
        assert case.rounding_us == pytest.approx(scale / 1000 * 10**-decimals / 2)
        assert case.mean_us == pytest.approx(true_ns / 1000, abs=case.rounding_us * 1.001)


def test_damaged_output_never_raises() -> None:
    rng = random.Random(2)
    lines = [line for text in FORMS.values() for line in text.splitlines()]
    for _ in range(1500):
        text = rng.choice(list(FORMS.values())).splitlines()
        for _ in range(rng.randint(1, 5)):
            other, place = rng.choice(lines), rng.randrange(len(text))
            text[place : place + rng.randint(0, 1)] = [other[: rng.choice([None, rng.randint(0, 20)])]]
        for report in read_saved_output("\n".join(text)).reports:
            for cases in report.cases.values():
                assert all(case.mean_us is None or case.mean_us > 0 for case in cases.values())


@pytest.mark.parametrize("odd", [None, True, -1, 1e308, "", "\ud800", [], [[]], {}, {"a": None}])
def test_json_of_any_type_never_raises(odd: object) -> None:
    def mutants(value: object) -> list[object]:
        if isinstance(value, dict):
            return [odd, *({**value, key: new} for key in value for new in mutants(value[key]))]
        return [odd, *([new] for new in mutants(value[0]))] if isinstance(value, list) else [odd]

    for document in (json.loads(saved.receipt()), saved.raw_result()):
        for mutant in mutants(document):
            read_saved_output(json.dumps(mutant))


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit",
    [
        '{"a":\n',
        '{"a" x\n',
        "[",
        '{"a":1},',
        "**a on ",
        " ",
        "a: 1;",
        "⏱ 1",
        "`",
        "a.p",
        "{\n",
        "✅ a: 1; b: 2\n",
    ],
)
def test_hostile_text_takes_linear_time(unit: str) -> None:
    start = time.process_time()
    read_saved_output(unit * (300_000 // len(unit)) + "\n" + rows())
    assert time.process_time() - start < 3


@pytest.mark.skipif(not RECORDED.is_dir(), reason="needs the recorded replies")
def test_recorded_replies_read_the_same_as_results_and_as_reports() -> None:
    for name in ("benchmark_succeeded", "leaderboard_succeeded", "test_failed", "compile_error_python"):
        body = json.loads((RECORDED / f"sse_{name}.json").read_text())["response"]["body_text"]
        printed = json.loads(body.rpartition("data: ")[2])["reports"]
        exact, rounded = only(body), only(as_popcorn_saves(printed))
        assert exact.gpu == rounded.gpu == "H100"
        assert (exact.failure and exact.failure.status) == (rounded.failure and rounded.failure.status)
        for mode in ("benchmark", "leaderboard"):
            assert means(rounded, mode) == pytest.approx(means(exact, mode), abs=0.05)
    for path in RECORDED.glob("poll_*.json"):
        report = only(json.dumps(json.loads(path.read_text())["response"]["body"]))
        assert report.submission_id and (not report.ranked or "failed" not in path.name)
