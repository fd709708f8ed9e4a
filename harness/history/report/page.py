"""Filling the page's template. The page holds plotly.js and its data, and asks the network for nothing."""

from collections.abc import Callable
from pathlib import Path

import jinja2
from plotly.offline import get_plotlyjs

from harness.files import write_output
from harness.floors.headroom import summary
from harness.history.figures import microseconds
from harness.history.overview import History
from harness.history.reading import Filters, ReportResult, read_history
from harness.history.report import of_lineage, of_searches, of_variants
from harness.history.report.chart import settings
from harness.history.trends import FEWEST_TRIALS
from harness.project import Project

_VIEWS = (of_searches.progress, of_searches.convergence, of_searches.importance, of_variants.distributions)


def page(history: History) -> str:
    loader = jinja2.PackageLoader(__package__, "")
    templates = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    templates.filters.update(us=microseconds, settings=settings)
    columns = [column for column in history.columns if any(line.figures[column] for line in history.entries)]
    return templates.get_template("page.html").render(
        history=history,
        scope=history.scope,
        about_floors=summary(history.floors),
        columns=columns,
        charts={draw.__name__: list(draw(history)) for draw in _VIEWS},
        fewest_trials=FEWEST_TRIALS,
        heat_map=of_variants.heat_map(history),
        lines=of_lineage.lines(history, columns),
        details=of_lineage.packed_details(history),
        plotly=get_plotlyjs(),
    )


def write_report(project: Project, filters: Filters, path: Path, note: Callable[[str], None]) -> ReportResult:
    found = read_history(project, filters)
    write_output(path, page(found))
    if found.note:
        note(found.note)
    return ReportResult(path.absolute(), found.device, found.other_devices, len(found.variants))
