"""Charts as inline SVG. They hold only our own words: users' names go in the page's legends."""

import io
from typing import Any

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from regretless.reports.colours import COLOURS


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def axes(x_label: str, y_label: str, height: float) -> Any:
    """Narrow, so that its words stay legible on a phone."""
    plot = Figure(figsize=(4.3, height), layout="constrained").subplots()
    plot.set(xlabel=x_label, ylabel=y_label)
    plot.spines[["top", "right"]].set_visible(False)
    plot.grid(color="#e8e8e8", linewidth=0.8)
    plot.set_axisbelow(True)
    plot.locator_params(axis="x", nbins=4)
    plot.locator_params(axis="y", nbins=5)
    for axis in (plot.xaxis, plot.yaxis):
        axis.set_major_formatter(PLAIN)
    return plot


def as_svg(plot: Any) -> Markup:
    text = io.StringIO()
    without = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "regretless"}):
        plot.figure.savefig(text, format="svg", metadata=without)
    svg = text.getvalue()
    return Markup(svg[svg.index("<svg") :])


PLAIN = FuncFormatter(lambda value, _: f"{value:,.10g}")
