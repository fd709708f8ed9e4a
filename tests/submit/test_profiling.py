"""A profile on the judge, narrowed to a shape and to some kernels."""

import json

import pytest
from fake_kernelbot import Board
from toy import SETTINGS, python_kernel

FILTERS = (
    "--ncu-kernel-name",
    "regex:a b|c",
    "--ncu-kernel-name-base",
    "demangled",
    "--ncu-launch-count",
    "2",
)


@pytest.fixture(autouse=True)
def _one_variant(toy, kernelbot):
    (toy.problem / "harness.yml").write_text(SETTINGS + "gpus: [H100, MI355X]\n")
    toy.add("plain", python_kernel())


def profile(toy, *words, gpu="H100"):
    return toy.run("submit", "plain", "--profile", "--gpu", gpu, "--json", *words)


def test_a_shape_is_found_by_its_arguments_and_the_filters_arrive(toy, kernelbot):
    kernelbot.boards["toy"] = Board(benchmarks=Board.benchmarks[::-1])
    result = profile(toy, "--shape", "S1", *FILTERS)
    assert (result.status, result.json["warnings"], kernelbot.posts) == (0, [], 1)
    assert kernelbot.submissions[0].form == {
        "benchmark_index": "1",
        "ncu_kernel_name": "regex:a b|c",
        "ncu_kernel_name_base": "demangled",
        "ncu_launch_count": "2",
    }
    (one,) = result.json["profiles"]
    assert (one["spec"], one["table"]) == ("n: 1024; seed: 3", "canned details of regex:a b|c")


@pytest.mark.parametrize(("gpu", "has_route"), [("H100", False), ("MI355X", True)])
def test_without_the_route_it_profiles_everything_and_says_so(toy, kernelbot, gpu, has_route):
    kernelbot.has_profile_route = has_route
    result = profile(toy, "--shape", "S2", *FILTERS, gpu=gpu)
    (sent,) = kernelbot.submissions
    assert (result.status, sent.form, len(result.json["profiles"])) == (0, {}, 2)
    assert "no kernel filter" in result.json["warnings"][0]


def test_a_filter_that_captures_nothing_is_no_pass_and_no_failure_of_the_code(toy):
    result = profile(toy, "--ncu-kernel-name", "absent")
    assert (result.status, result.json["verdict"]) == (1, "no_result")
    assert "did not produce a report" in result.json["message"] and profile(toy, "--dry-run").status == 0


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--benchmark-index", "2"), "from 0 to 1"),
        (("--shape", "all"), "one shape"),
        (("--shape", "S9"), "no shape 'S9'"),
        (("--shape", "S1", "--benchmark-index", "1"), "give one of them"),
        (("--ncu-kernel-name", ""), "1 to 1,024"),
        (("--mode", "benchmark"), "not allowed with"),
    ],
)
def test_a_bad_choice_spends_no_quota(toy, kernelbot, words, cause):
    result = profile(toy, *words)
    assert (result.status, kernelbot.posts) == (2, 0) and cause in result.json["error"]


def test_the_options_are_refused_in_other_modes(toy):
    assert "add --profile" in toy.run("submit", "plain", "--gpu", "H100", "--shape", "S1").err


@pytest.mark.parametrize("is_stored", [True, False])
def test_a_queued_profile_keeps_its_options_and_an_entry_may_have_none(toy, kernelbot, is_stored):
    kernelbot.boards["toy"].per_hour["test"] = 1
    profile(toy)
    assert profile(toy, "--benchmark-index", "1", "--wait", "1s").status == 1
    if not is_stored:
        (path,) = (toy.root / ".harness" / "queue").glob("2*.json")
        entry = json.loads(path.read_text())
        del entry["upload"]["capture"], entry["warning"]
        path.write_text(json.dumps(entry))
    assert toy.run("submit", "--resume").status == 0
    assert kernelbot.submissions[1].form == ({"benchmark_index": "1"} if is_stored else {})
