"""`harness report`: what its charts hold, and that users' text stays text."""

import base64
import gzip
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest
import yaml
from past import HOSTILE, Past
from toy import python_kernel

from harness.history.trends import knob_effects
from harness.records import canonical_json

NAME = "<img src=x onerror=alert(1)>"
TITLES = ("Best over time", "Convergence", "Which knobs matter", "Samples")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.source, self.tags, self.texts = text, [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data.strip())

    @property
    def charts(self):
        found = json.loads(re.search(r'id="charts">(.*?)</script>', self.source)[1])
        return dict(zip(TITLES, found.values(), strict=True))

    @property
    def lines(self):
        lines = json.loads(re.search(r'id="lines">(.*?)</script>', self.source)[1])
        packed = base64.b64decode(re.search(r'id="details">(.*?)</script>', self.source)[1])
        details = json.loads(gzip.decompress(packed))
        return {line["name"]: line | more for line, more in zip(lines, details, strict=True)}


def report(toy):
    path = toy.folder / "my report.html"
    assert toy.run("report", "--output", str(path), "--json").json["output"] == str(path)
    return Page(path.read_text(encoding="utf-8"))


@pytest.fixture
def past(toy):
    past = Past(toy)
    past.write("plain")
    past.add("plain", 30.0, shape=1)
    past.write(NAME, f"# Technique: {HOSTILE}\n# Hypothesis: {HOSTILE}\n# Base: plain")
    for value in range(1, 9):
        past.add(NAME, 20.0 - value, shape=1, A=value, stage="screen")
    past.add(NAME, "crash", shape=1, A=9, stage="screen", message=HOSTILE)
    past.add(NAME, 12.5, shape=1, A=8)
    return past


def test_it_has_every_chart_and_keeps_unlike_figures_apart(toy, past):
    charts = report(toy).charts
    assert len(charts) == 4 and all(charts.values())
    confirmed, screened = charts["Best over time"]
    assert confirmed["data"][0]["y"] == [30, 12.5, 12.5]
    assert screened["data"][0]["y"] == [*range(19, 11, -1), 12]


def test_a_slow_variant_with_the_only_score_is_not_drawn_as_the_best(toy, past):
    with (toy.problem / "task.yml").open("a") as task:
        task.write("ranking_by: mean\n")
    past.add("plain", 20.0)
    ratios = re.findall(r"--ratio: ([0-9.]+)", report(toy).source)
    assert sorted(map(float, ratios)) == [1, 1, pytest.approx(50 / 32.5, abs=0.001), 2.4]


def test_a_wrong_kernel_sets_no_record(toy, past):
    past.add(NAME, "wrong", A=8)
    charts = report(toy).charts
    assert [chart["data"][0]["y"][-1] for chart in charts["Best over time"]] == [13]
    assert min(charts["Convergence"][0]["data"][0]["y"]) == 13


def test_a_checker_that_ran_out_of_memory_takes_no_record_away(toy, past):
    past.add(NAME, "wrong", A=8, message="the checker cannot read it: CUDA out of memory")
    assert min(report(toy).charts["Convergence"][0]["data"][0]["y"]) == 12


def test_the_best_over_time_ends_at_todays_best(toy, past):
    past.write("later")
    past.add("later", 14.0, shape=1)
    toy.run("retire", NAME)
    assert report(toy).charts["Best over time"][0]["data"][0]["y"] == [30, 12.5, 14, 14]


def test_users_text_stays_text_and_nothing_is_fetched(toy, past):
    page = report(toy)
    assert page.lines[NAME]["technique"] == HOSTILE and HOSTILE not in page.source
    assert [tag for tag, _ in page.tags].count("script") == 6
    assert not [attrs for _, attrs in page.tags if {"src", "href"} & attrs.keys()]
    drawn = json.dumps([(one["data"], one["layout"]) for view in page.charts.values() for one in view])
    assert "&lt;img" in drawn and "<script" not in drawn and "<img" not in drawn


def test_an_empty_workspace_gets_a_page_that_says_so(toy):
    assert "Nothing was timed." in " ".join(report(toy).texts)


def test_an_idle_knob_gets_no_credit_for_moving_with_another(past):
    configs = [{"A": a, "B": a if index else 1 - a} for a in (0, 1) for index in range(8)]
    row = past.index.rows[0]
    effects = knob_effects(
        [row._replace(config=canonical_json(one), latency_us=9 + one["A"]) for one in configs]
    )
    assert (effects["A"].share, effects["B"].share) == pytest.approx((1, 0))


def test_each_variant_has_its_diff_and_long_ones_are_cut_to_fit(toy, past, monkeypatch):
    noise = "\n".join(f"N{number} = '{os.urandom(16).hex()}'" for number in range(300))
    past.write("noisy", f"# Base: plain\n{noise}")
    assert "+N299 = " in report(toy).lines["noisy"]["diff"]
    monkeypatch.setattr("harness.history.report.of_lineage.MOST_DETAIL_BYTES", 3_000)
    lines = report(toy).lines
    assert lines["noisy"]["diff"].endswith("…") and "+N0 = " in lines["noisy"]["diff"]
    assert f"+NAME = {NAME!r}" in lines[NAME]["diff"]


def test_a_search_on_the_judge_is_charted_and_a_plain_submission_is_not(toy):
    past, judge = Past(toy), {"stage": "judge", "protocol": "judge/benchmark"}
    past.write("sent")
    past.add("sent", 5.0, **judge)
    assert not report(toy).charts["Convergence"]
    past.write("tuned")
    for value in range(1, 9):
        past.add("tuned", 20.0 - value, A=value, **judge)
    charts = report(toy).charts
    assert charts["Convergence"][0]["data"][0]["y"] == [*range(19, 11, -1), 12]
    assert [chart["label"] for chart in charts["Which knobs matter"]] == ["tuned"]


def drawn(toy, script=""):
    """The page as a browser has it, after a script that stands in for the user."""
    path = toy.folder / "my report.html"
    path.write_text(report(toy).source.replace("</body>", f"<script>{script}</script></body>"), "utf-8")
    flags = ["--headless", "--disable-background-networking", "--virtual-time-budget=5000", "--dump-dom"]
    flags += ["--window-size=1280,900", "--disable-component-update", "--no-first-run"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)  # it does not start as root otherwise
    command = ["chromium", *flags, f"--user-data-dir={toy.folder / 'profile'}", path.as_uri()]
    return Page(subprocess.run(command, capture_output=True, text=True, timeout=120).stdout)


def count(page, name):
    return sum(name in (attrs.get("class") or "").split() for _, attrs in page.tags)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_draws_every_view_and_folds_a_long_lineage(toy, past):
    for number in range(60):
        toy.add(f"v{number}", python_kernel(top=f"# Base: v{number - 1}\nSTEP = {number}"))
    page = drawn(toy)
    assert count(page, "js-plotly-plot") == 4
    assert 2 < count(page, "variant") < 20 and count(page, "gap") == 1
    assert HOSTILE in page.texts and NAME in page.texts and "img" not in [tag for tag, _ in page.tags]
    assert count(drawn(toy, 'document.getElementById("unfold").click()'), "variant") == 62


# Each name that is drawn whole within the window, and each cell whose text spills out of it.
MEASURE = """
document.getElementById("unfold").click();
function box(node) {
  const range = new Range();
  range.selectNodeContents(node);
  return range.getBoundingClientRect();
}
const fits = (node, cell) => {
  const text = box(node), room = cell.getBoundingClientRect();
  return text.width > 0 && text.left >= room.left && text.right <= Math.min(room.right + 1, 1280);
};
const names = (table) => [...document.querySelectorAll(`#${table} td.name b`)]
  .map((name) => (fits(name, name.closest("td")) ? name.innerText : null));
const numbers = [...document.querySelectorAll("td.number")].filter((cell) => cell.innerText.trim());
const spills = numbers.filter((cell) => !fits(cell, cell)).length;
const seen = { heat: names("heat"), lineage: names("lineage"), numbers: numbers.length, spills };
document.body.dataset.seen = JSON.stringify(seen);
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_with_twelve_shapes_every_row_has_a_visible_name_of_its_own(toy):
    task = yaml.safe_load((toy.problem / "task.yml").read_text())
    task |= {"benchmarks": [{"n": 64 * n, "seed": n} for n in range(1, 13)], "ranking_by": "geom"}
    (toy.problem / "task.yml").write_text(yaml.safe_dump(task))
    folders = [
        f"v{number}_cholqr2048_medium_fusion_merge_with_a_long_tail_{number % 2}" for number in range(8)
    ]
    names = [*(f"solutions/{folder}/submission" for folder in folders), "a/v9/kernel", "b/v9/kernel"]
    lines = ["variant," + ",".join(f"S{shape} (us)" for shape in range(1, 13))]
    for number, name in enumerate(names):
        (toy.variants / name).parent.mkdir(parents=True)
        toy.add(name, python_kernel(top=f"STEP = {number}"))
        lines.append(",".join([name, *(str(87_654 * shape + 999 * number) for shape in range(1, 13))]))
    (toy.folder / "times.csv").write_text("\n".join(lines))
    assert toy.run("import", str(toy.folder / "times.csv"), "--gpu", "B200").status == 0
    page = drawn(toy, MEASURE)
    seen = json.loads(dict(page.tags)["body"]["data-seen"])
    assert set(seen["heat"]) == set(seen["lineage"]) == {*folders, *names[-2:]}
    assert (len(seen["heat"]), len(seen["lineage"])) == (10, 10)
    assert (seen["numbers"], seen["spills"]) == (12 + 2 * 10 * 13, 0)
    assert count(page, "js-plotly-plot") == 0  # a table without dates is one instant
