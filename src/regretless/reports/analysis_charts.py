"""The charts of an analysis. Legends stand above them, where they hide nothing."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from markupsafe import Markup

from regretless.analysis.result import Analysis
from regretless.evaluation.betting import Estimate
from regretless.reports.charts import as_svg, axes, colour

_TIME_LABELS = 3


def profit_curve(analysis: Analysis) -> Markup:
    shares, estimates = 100 * np.array([*analysis.profit_curve]), analysis.profit_curve.values()
    plot, values = _with_band(analysis, shares, estimates, "Rows treated, %", 3.2)
    plot.lines[0].set_label("Highest uplift first")
    plot.plot([0, 100], [0, values[-1]], color=colour(-1), linestyle="--", label="At random")
    if analysis.max_share or analysis.limits:
        treated = 100 * (1 - analysis.shares.get(analysis.untreated or "", 0))
        plot.axvline(treated, color=colour(1), label="The policy's share")
    plot.figure.legend(loc="outside upper left", ncols=2, frameon=False)
    return as_svg(plot)


def over_time(analysis: Analysis) -> Markup:
    starts = np.array([*analysis.over_time], "datetime64[m]").astype(np.int64)
    plot, _ = _with_band(analysis, starts, analysis.over_time.values(), "", 2.3)
    plot.axhline(0, color="#555", linewidth=1)
    marks = np.unique(np.linspace(0, len(starts) - 1, _TIME_LABELS).round().astype(int))
    plot.set_xticks(starts[marks], [[*analysis.over_time][at].replace(" ", "\n") for at in marks])
    if change := analysis.change:
        plot.axvline(change.time_bins.starts[change.period] / 60, color=colour(1), linestyle="--")
    return as_svg(plot)


def _with_band(
    analysis: Analysis, places: Any, estimates: Iterable[Estimate], label: str, height: float
) -> tuple[Any, Any]:
    values, lows, highs = (100 if analysis.style.percent else 1) * np.array([*estimates]).T
    plot = axes(label, "Lift, points" if analysis.style.percent else "Lift", height, 4.6)
    plot.fill_between(places, lows, highs, color=colour(0), alpha=0.15, linewidth=0)
    plot.plot(places, values, color=colour(0), marker="o", markersize=4)
    # One very wide interval runs off the chart, and does not flatten the rest.
    reach, (bottom, top) = 1.5 * np.median(highs - lows), plot.get_ylim()
    plot.set_ylim(min(max(bottom, values.min() - reach), 0), max(min(top, values.max() + reach), 0))
    return plot, values
