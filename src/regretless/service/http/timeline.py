"""A time series as the coordinates of three small charts, with the changes made meanwhile.

Matplotlib would hold the interpreter for a good part of a second, while requests wait.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from itertools import groupby
from typing import NamedTuple

from msgspec import json

from regretless.reports.colours import COLOURS
from regretless.service.http.wording import ShownChange, axis_labels
from regretless.service.learning.time_series import TimeSeries

_IDLE_SPANS = 2  # a silence is drawn up to this many times as long as the traffic before it
_LABEL_ROOM = 0.06  # of a chart's width

Point = tuple[float, float]  # from 0 to 1, across and up


class Bar(NamedTuple):
    left: float
    width: float
    bottom: float
    height: float
    colour: str


class Chart(NamedTuple):
    title: str
    labels: list[str]  # at the bottom, the middle and the top
    bars: list[Bar]
    lines: list[list[Point]]  # a gap in the traffic ends one


class Mark(NamedTuple):
    at: float
    label: str  # the change's number, unless a weightier one is too near
    is_harm: bool


class Timeline(NamedTuple):
    ends: list[str]
    charts: list[Chart]
    marks: list[Mark]
    legend: list[tuple[str, str]]


def commonest(periods: Iterable[TimeSeries]) -> list[str]:
    """The actions that get a colour, which is the same in each period."""
    plays = Counter[str]()
    for series in periods:
        own = sum((Counter(bucket.actions) for bucket in series.buckets.values()), Counter())
        plays.update({action: 1000 * count // own.total() for action, count in own.items()})
    return sorted(action for action, _ in plays.most_common(len(COLOURS) - 1))


def timeline(
    series: TimeSeries, changes: Sequence[ShownChange], now: float, named: Sequence[str] = ()
) -> Timeline:
    buckets, width = dict(sorted(series.buckets.items())), series.width
    first, last = min(buckets), max(buckets)
    count = min(max(int(now // width), last), last + _IDLE_SPANS * (last + 1 - first)) + 1 - first
    lefts = {index: (index - first) / count for index in buckets}

    # The present bucket is not yet full.
    rates = {i: b.decisions / min(max(now - i * width, 1), width) for i, b in buckets.items()}
    top = max(rates.values()) or 1.0
    unit, seconds = next((u, s) for u, s in _PER if top * s >= 1 or u == _PER[-1][0])
    traffic = [Bar(lefts[i], 1 / count, 0, rate / top, COLOURS[0]) for i, rate in rates.items()]

    means = {i: b.reward / b.finished for i, b in buckets.items() if b.finished}
    low, high = _axis(list(means.values()))
    runs = groupby(enumerate(means), lambda pair: pair[1] - pair[0])
    lines = [
        [(lefts[i] + 0.5 / count, (means[i] - low) / (high - low)) for _, i in run]
        for _, run in runs
    ]

    shares, legend = _shares(series, lefts, 1 / count, named)
    start, span = first * width, count * width
    form = "%H:%M:%S" if span < 6 * 3600 and now - start < 86_400 else "%Y-%m-%d %H:%M"
    return Timeline(
        [datetime.fromtimestamp(end, UTC).strftime(form) for end in (start, start + span)],
        [
            Chart(f"Decisions {unit}", axis_labels(0, top * seconds), traffic, []),
            Chart("Mean reward", axis_labels(low, high), [], lines),
            Chart("Shares of actions", ["0%", "50%", "100%"], shares, []),
        ],
        _marks(changes, start, span),
        legend,
    )


_PER = (("a second", 1), ("a minute", 60), ("an hour", 3600))


def _axis(values: list[float]) -> tuple[float, float]:
    """It starts at zero, unless that would flatten the line."""
    low, high = min(values, default=0), max(values, default=0)
    if 0 < high - low < 0.1 * min(abs(low), abs(high)):
        return low - (high - low) / 4, high + (high - low) / 4
    low, high = min(low, 0), max(high, 0)
    return low, high if high > low else 1


def _shares(
    series: TimeSeries, lefts: dict[int, float], width: float, named: Sequence[str]
) -> tuple[list[Bar], list[tuple[str, str]]]:
    colours, bars = [*COLOURS[: len(named)], COLOURS[-1]], []
    for index, bucket in series.buckets.items():
        counts, below = [bucket.actions.get(action, 0) for action in named], 0.0
        for count, colour in zip([*counts, bucket.decisions - sum(counts)], colours, strict=True):
            if count:
                bars.append(Bar(lefts[index], width, below, count / bucket.decisions, colour))
                below += count / bucket.decisions
    names = [str(json.decode(action)) for action in named]
    names += ["others"] * any(bar.colour == COLOURS[-1] for bar in bars)
    return bars, list(zip(names, colours, strict=False))


def _marks(changes: Sequence[ShownChange], start: float, span: float) -> list[Mark]:
    marks: list[Mark] = []
    for change in sorted(changes, key=lambda change: not change.is_harm):
        if change.label and 0 <= (at := (change.time - start) / span) <= 1:
            crowded = any(mark.label and abs(mark.at - at) < _LABEL_ROOM for mark in marks)
            marks.append(Mark(at, "" if crowded else change.label, change.is_harm))
    return marks[::-1]  # harm is drawn last, on top
