"""Filling the page's template. The page holds plotly.js and its data, and asks the network for nothing."""

from collections.abc import Callable, Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import jinja2
from plotly.offline import get_plotlyjs

from harness.files import write_output
from harness.floors.headroom import summary
from harness.history.figures import microseconds
from harness.history.overview import Overview
from harness.history.reading import Filters, ReportResult, read_history
from harness.history.report import of_lineage, of_searches, of_variants
from harness.history.report.chart import Chart, settings
from harness.history.trends import FEWEST_TRIALS
from harness.project import Project


class View(NamedTuple):
    title: str
    caption: str
    draw: Callable[[Overview], Iterator[Chart]]
    if_empty: str


VIEWS = (
    View(
        "Best over time",
        "The best known for each shape, and their score.",
        of_searches.progress,
        "All the bests date from one moment.",
    ),
    View(
        "Convergence",
        "The lowest figure so far in each search, here or on the judge. Dots are the last one's trials.",
        of_searches.convergence,
        "No search was run.",
    ),
    View(
        "Which knobs matter",
        "The share of the variance of log latency that each knob explains, in n trials.",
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
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    templates.filters.update(us=microseconds, settings=settings)
    charts = [[chart._asdict() for chart in view.draw(overview)] for view in VIEWS]
    columns = [
        column for column in overview.columns if any(entry.figures[column] for entry in overview.entries)
    ]
    here = overview.archive.on(overview.device, overview.shapes)
    return templates.from_string(_packaged("page.html")).render(
        overview=overview,
        problem=overview.problem,
        period=overview.period,
        measurements=int((here & overview.period.covers(overview.archive.table)).sum()),
        about_floors=summary(overview.floors),
        columns=columns,
        heat_map=of_variants.heat_map(overview),
        lines=of_lineage.lines(overview, columns),
        details=of_lineage.packed_details(overview),
        lineage_script=_packaged("lineage.js"),
        other_devices=other_devices,
        views=VIEWS,
        charts=charts,
        plotly=get_plotlyjs(),
    )


def _packaged(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def write_report(project: Project, filters: Filters, path: Path, note: Callable[[str], None]) -> ReportResult:
    found = read_history(project, filters)
    write_output(path, page(found.overview, found.other_devices))
    if found.note:
        note(found.note)
    return ReportResult(path.absolute(), found.device, found.other_devices, len(found.variants))
