"""The charts of an analysis, as places in a picture of 400 by 200 that its page draws.

Importing Matplotlib would take longer than most analyses.
"""

import math
from typing import Any

import numpy as np

from regretless.analysis.result import Analysis
from regretless.core.arrays import Floats

_RIGHT, _TOP, _BOTTOM = 390, 28, 176
_DIGIT, _MOST_STEPS = 7.5, 5


def profit_curve(analysis: Analysis) -> dict[str, Any]:
    shares, lifts = np.array([*analysis.profit_curve]), np.array([*analysis.profit_curve.values()])
    treated = 1 - analysis.shares.get(analysis.untreated or "", 0)
    marks = [treated] * bool(analysis.max_share or analysis.limits)
    labels = {0: "0%", 0.5: "50% of the rows treated", 1: "100%"}
    return _chart(analysis, shares, lifts, labels, marks, dashed=[0, -1])


def over_time(analysis: Analysis) -> dict[str, Any]:
    names, change = [*analysis.over_time], analysis.change
    labels: dict[float, str] = {0: names[0], len(names) - 1: names[-1]}
    marks: list[float] = [names.index(change.time_bins.label(change.period))] if change else []
    lifts = np.array([*analysis.over_time.values()])
    return _chart(analysis, np.arange(len(names), dtype=float), lifts, labels, marks, [])


def _chart(
    analysis: Analysis,
    places: Floats,
    estimates: Floats,
    labels: dict[float, str],
    marks: list[float],
    dashed: list[int],
) -> dict[str, Any]:
    """A line with its band. `dashed` are those of its points that a straight line joins."""
    values, lows, highs = (100 if analysis.style.percent else 1) * estimates.T
    # One very wide interval runs off the chart, and does not flatten the rest.
    reach = 1.5 * np.median(highs - lows)
    low = min(max(lows.min(), values.min() - reach), 0)
    high = max(min(highs.max(), values.max() + reach), 0) or -low / 10 or 1
    unit = 10.0 ** math.floor(math.log10(least := (high - low) / _MOST_STEPS))
    step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= least)
    ticks = {n * step: f"{n * step:,.10g}" for n in range(int(low / step), int(high / step) + 1)}
    left = 10 + _DIGIT * max(map(len, ticks.values()))

    def x(place: float) -> float:
        return round(float(np.interp(place, places[[0, -1]], [left, _RIGHT])), 1)

    def y(value: float) -> float:
        return round(float(np.interp(value, [low, high], [_BOTTOM, _TOP])), 1)

    def points(across: Any, up: Any) -> str:
        return " ".join(f"{x(a)},{y(b)}" for a, b in zip(across, up, strict=False))

    anchors = {places[0]: "start", places[-1]: "end"}
    return {
        "title": "Lift, points" if analysis.style.percent else "Lift",
        "left": left,
        "rows": [(y(value), label) for value, label in ticks.items()],
        "columns": [(x(at), label, anchors.get(at, "middle")) for at, label in labels.items()],
        "band": points([*places, *places[::-1]], [*lows, *highs[::-1]]),
        "line": points(places, values),
        "dashed": points(places[dashed], values[dashed]),
        "mark": points(marks * 2, [low, high]),
    }
