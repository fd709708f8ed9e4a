"""Filling the page's template. The page holds plotly.js and its data, and asks the network for nothing."""

from collections.abc import Callable, Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import jinja2
from plotly.offline import get_plotlyjs

from harness.files import write_output
from harness.history.detail import failure_groups
from harness.history.figures import strongest
from harness.history.overview import Overview
from harness.history.reading import Filters, History, read_history
from harness.history.report import of_searches, of_variants
from harness.history.report.chart import Chart, microseconds, settings
from harness.history.trends import FEWEST_TRIALS
from harness.project import Project
from harness.results.index import ResultsIndex
from harness.results.store import Store


class View(NamedTuple):
    title: str
    caption: str
    draw: Callable[[Overview], Iterator[Chart]]
    if_empty: str = "Nothing was timed."


VIEWS = (
    View("Best over time", "The best known for each shape, and their score.", of_searches.progress),
    View(
        "Variants by shape",
        "µs. Green is the lowest figure of its kind, and orange twice that or more. Holders are bold.",
        of_variants.heat_maps,
    ),
    View(
        "Lineage",
        "From the Base headers. Drag to zoom, and double-click to go back.",
        of_variants.lineages,
        "There are no variants.",
    ),
    View(
        "Convergence",
        "The lowest screened figure so far, in each run. Dots are the last run's closer trials.",
        of_searches.convergence,
        "No search was run.",
    ),
    View(
        "Which knobs matter",
        "The share of the variance of log latency that each knob explains, in n screened trials.",
        of_searches.importance,
        f"No variant has {FEWEST_TRIALS} timed trials of one shape with differing knobs.",
    ),
    View(
        "Samples",
        "Variants within 2× of the fastest, at their best knobs. The dashed line is the mean.",
        of_variants.distributions,
        "No samples were kept: the judge reports none.",
    ),
)


def page(overview: Overview, other_devices: Sequence[str]) -> str:
    templates = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.filters.update(us=microseconds, settings=settings, strongest=strongest, groups=failure_groups)
    charts = [[chart._asdict() for chart in view.draw(overview)] for view in VIEWS]
    return templates.from_string(files(__package__).joinpath("page.html").read_text(encoding="utf-8")).render(
        overview=overview,
        problem=overview.index.problem,
        period=overview.index.period,
        rows=[row for entry in overview.entries for row in entry.rows],
        other_devices=other_devices,
        views=VIEWS,
        charts=charts,
        plotly=get_plotlyjs(),
    )


def write_report(project: Project, filters: Filters, path: Path) -> History:
    """Returns what the page shows."""
    with_samples = ResultsIndex(Store(project.workspace.results), project.registry, samples=True)
    found = read_history(project, with_samples, filters)
    write_output(path, page(found.overview, found.other_devices))
    return found
