"""A chart, as the plain data that plotly.js draws, and the look that all of them share."""

import html
import textwrap
from collections.abc import Sequence
from typing import Any

from harness.records import Config

Chart = dict[str, Any]
Trace = dict[str, Any]
# Okabe and Ito's, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
GREY, INK = "#b4bac2", "#1f2328"
_AXIS = {"automargin": True, "gridcolor": "#eceef1", "zeroline": False}


def chart(label: str, data: list[Trace], x: dict[str, Any], y: dict[str, Any], **layout: Any) -> Chart:
    """`label` stands in the menu that chooses among a view's charts."""
    common = {
        "margin": {"l": 10, "r": 10, "t": 10, "b": 10},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "colorway": COLOURS,
        "xaxis": _AXIS | x,
        "yaxis": _AXIS | y,
        "hovermode": "closest",
        "hoverlabel": {"align": "left", "bgcolor": "white"},
        "showlegend": False,
        "legend": {"orientation": "h", "y": 1, "yanchor": "bottom"},
    }
    return {"label": label, "data": data, "layout": common | layout}


def latency_axis(figures: Sequence[float]) -> dict[str, Any]:
    """Logarithmic where a slow baseline would flatten everything else."""
    if max(figures) < 4 * min(figures):
        return {"title": {"text": "µs"}}
    return {"title": {"text": "µs"}, "type": "log", "dtick": "D2", "minorloglabels": "complete"}


def named_axis(names: Sequence[str]) -> dict[str, Any]:
    """For positions 0, 1, 2... from the top. A long name is wrapped, as its end may tell it apart."""
    ticks = {"tickvals": list(range(len(names))), "ticktext": [tooltip(name, width=32) for name in names]}
    return {**ticks, "range": [len(names) - 0.5, -0.5], "showgrid": False, "ticklabelstandoff": 6}


def tooltip(*lines: str, width: int = 70) -> str:
    """plotly.js reads some tags in every label, links among them, so users' text must come through here."""
    parts = (part for line in lines for part in textwrap.wrap(line[:400], width))
    return "<br>".join(html.escape(part, quote=False) for part in parts)


def settings(config: Config) -> str:
    return " ".join(f"{name}={value}" for name, value in config.items())
