"""`harness report`: what its charts hold, and that users' text stays text."""

import json
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest
from past import HOSTILE, Past

from harness.history.report.page import VIEWS
from harness.history.trends import knob_effects
from harness.records import canonical_json

NAME = "<img src=x onerror=alert(1)>"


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
        return {view.title: charts for view, charts in zip(VIEWS, found, strict=True)}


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


def test_it_has_all_six_views_and_keeps_unlike_figures_apart(toy, past):
    charts = report(toy).charts
    assert len(charts) == 6 and all(charts.values())
    confirmed, screened = charts["Best over time"]
    assert confirmed["data"][0]["y"] == [30, 12.5, 12.5]
    assert screened["data"][0]["y"] == [*range(19, 11, -1), 12]


def test_a_slow_variant_with_the_only_score_is_not_drawn_as_the_best(toy, past):
    with (toy.problem / "task.yml").open("a") as task:
        task.write("ranking_by: mean\n")
    past.add("plain", 20.0)
    current_best_of_s2, plain = sorted(
        report(toy).charts["Variants by shape"][0]["data"][0]["z"], key=lambda z: z[2]
    )
    assert current_best_of_s2[0] is None and plain[0] > 0.5


def test_a_wrong_kernel_sets_no_record(toy, past):
    past.add(NAME, "wrong", A=8)
    charts = report(toy).charts
    assert charts["Best over time"][0]["data"][0]["y"] == [30, 30]
    assert min(charts["Convergence"][0]["data"][0]["y"]) == 13


def test_users_text_stays_text_and_nothing_is_fetched(toy, past):
    page = report(toy)
    assert HOSTILE in page.texts and NAME in page.texts
    assert [tag for tag, _ in page.tags].count("script") == 3
    assert not [attrs for _, attrs in page.tags if {"src", "href"} & attrs.keys()]
    drawn = json.dumps([(one["data"], one["layout"]) for view in page.charts.values() for one in view])
    assert "&lt;script&gt;" in drawn and "<script" not in drawn and "<img" not in drawn


def test_an_empty_workspace_gets_a_page_that_says_so(toy):
    assert "Nothing was timed." in report(toy).texts


def test_an_idle_knob_gets_no_credit_for_moving_with_another(past):
    configs = [{"A": a, "B": a if index else 1 - a} for a in (0, 1) for index in range(8)]
    row = past.index.rows[0]
    effects = knob_effects(
        [row._replace(config=canonical_json(one), latency_us=9 + one["A"]) for one in configs]
    )
    assert (effects["A"].share, effects["B"].share) == pytest.approx((1, 0))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_draws_every_view(toy, past):
    report(toy)
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--virtual-time-budget=5000"]
    command = ["chromium", *flags, f"--user-data-dir={toy.folder / 'profile'}", "--dump-dom"]
    address = (toy.folder / "my report.html").as_uri()
    page = Page(subprocess.run([*command, address], capture_output=True, text=True, timeout=120).stdout)
    assert sum("js-plotly-plot" in (attrs.get("class") or "") for _, attrs in page.tags) == 6
    assert "img" not in [tag for tag, _ in page.tags]
