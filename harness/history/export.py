"""The history as CSV, in long form, so that no column mixes unlike figures without saying so."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence

from harness.history.overview import History
from harness.history.summary import SCORE, VariantSummary
from harness.records import Shape, canonical_json
from harness.results.rows import Row

_MOST_CONSTANTS = 20
_FIGURE_COLUMNS = (
    *("variant", "base", "technique", "hypothesis", "outcome", "file", "device"),
    *("shape", "evidence", "protocol", "latency_us", "change", "current", "holds", "config"),
    *("base_inferred", "edit"),
)
_TRIAL_COLUMNS = (
    *("time", "run", "variant", "device", "shape", "stage", "protocol", "status", "latency_us"),
    *("config", "code", "submission_id", "message"),
)


def figures_csv(history: History) -> str:
    return _csv(
        _FIGURE_COLUMNS, (line for entry in history.variants for line in _figure_lines(history, entry))
    )


def trials_csv(shapes: Sequence[Shape], rows: Sequence[Row]) -> str:
    names = {shape.key: shape.name for shape in shapes}
    lines = ({**row._asdict(), "time": row.time.isoformat(), "shape": names[row.shape_args]} for row in rows)
    return _csv(_TRIAL_COLUMNS, lines)


def _figure_lines(history: History, entry: VariantSummary) -> Iterator[Mapping[str, object]]:
    about = {
        "variant": entry.name,
        "base": entry.base or entry.missing_base,
        "base_inferred": entry.base_inferred,
        "edit": entry.edit and entry.edit.describe(_MOST_CONSTANTS),
        "technique": entry.technique,
        "hypothesis": entry.hypothesis,
        "outcome": entry.outcome,
        "file": entry.file,
        "device": history.device,
    }
    if not any(entry.figures.values()):
        yield about
    for column in history.columns:
        for basis, figure in entry.figures[column].items():
            change = entry.changes(column).get(basis)
            yield {
                **about,
                "shape": column,
                "evidence": basis.evidence,
                "protocol": basis.protocol,
                "latency_us": figure.latency_us,
                "change": change.fraction if change else None,
                "current": figure.current,
                "holds": figure is history.bests.get(column),
                "config": canonical_json(figure.config) if column != SCORE else None,
            }


def _csv(columns: Sequence[str], lines: Iterable[Mapping[str, object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_inert(line.get(column)) for column in columns] for line in lines)
    return text.getvalue()


def _inert(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, quoted or not, unless an apostrophe leads."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
