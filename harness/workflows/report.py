"""Writing the history as one HTML page."""

from pathlib import Path

from harness.files import write_output
from harness.history.ledger import Ledger
from harness.history.report.page import page
from harness.history.store import Store
from harness.workflows.history import Filters, History, read_history
from harness.workflows.project import Project


def report(project: Project, filters: Filters, path: Path) -> History:
    """Returns what the page shows."""
    with_samples = Ledger(Store(project.workspace.results), project.registry, samples=True)
    found = read_history(project, with_samples, filters)
    write_output(path, page(found.overview, found.other_devices))
    return found
