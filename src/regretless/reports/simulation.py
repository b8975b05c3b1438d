"""The page that shows simulations."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import PercentFormatter

from regretless.core.arrays import Floats, Ints
from regretless.core.files import PathLike
from regretless.reports.charts import PLAIN, as_svg, axes, colour
from regretless.reports.colours import COLOURS
from regretless.reports.pages import write_page
from regretless.simulation import LearnerResult, Simulation
from regretless.theory import Against

_SHARE_STEPS = 25


def write_report(
    simulations: Simulation | Mapping[str, Simulation],
    path: PathLike,
    remarks: Mapping[str, str] | None = None,
) -> None:
    """Write one offline HTML page for a simulation, or for several by their titles."""
    titled = {"Simulation": simulations} if isinstance(simulations, Simulation) else simulations
    sections = [_section(title, run, (remarks or {}).get(title)) for title, run in titled.items()]
    write_page("simulation.html", path, sections=sections)


def _section(title: str, run: Simulation, remark: str | None) -> dict[str, Any]:
    total, rate = (
        axes("round", "regret so far", 2.8),
        axes("round (log scale)", "regret a round, so far", 2.8),
    )
    shown = run.checkpoints >= min(10, run.rounds)
    for index, outcome in enumerate(run.standings):
        curves = outcome.curves[Against.PER_CONTEXT]
        _band(total, run.checkpoints, curves, colour(index))
        _band(rate, run.checkpoints[shown], (curves / run.checkpoints)[:, shown], colour(index))
    rate.set_xscale("log")
    rate.xaxis.set_major_formatter(PLAIN)

    # Past the last colour, the actions played least share one band.
    plays = sum(outcome.choices[-1] for outcome in run.learners)
    own_band = np.arange(len(run.actions))
    if len(own_band) > len(COLOURS):
        own_band = np.sort(np.argsort(-plays, kind="stable")[: len(COLOURS) - 1])
    others = len(run.actions) - len(own_band)
    bands = [str(run.actions[a]) for a in own_band] + ([f"{others:,} others"] if others else [])
    return {
        "title": title,
        "remark": remark,
        "run": run,
        "colours": [colour(index) for index in range(max(len(run.learners), len(bands)))],
        "charts": [as_svg(total), as_svg(rate)],
        "bands": bands,
        "learners": [
            (
                outcome,
                _own_regret(run, outcome, colour(index), total.get_ylim()),
                _shares(run, outcome, own_band),
            )
            for index, outcome in enumerate(run.standings)
        ],
    }


def _band(plot: Any, rounds: Ints, curves: Floats, shade: str) -> None:
    plot.fill_between(rounds, curves.min(axis=0), curves.max(axis=0), color=shade, alpha=0.2, lw=0)
    plot.plot(rounds, curves.mean(axis=0), color=shade, linewidth=1.8)


def _own_regret(run: Simulation, outcome: LearnerResult, shade: str, scale: Any) -> Markup:
    plot, curves = axes("round", "regret so far", 2.0), outcome.curves[Against.PER_CONTEXT]
    _band(plot, run.checkpoints, curves, shade)
    if outcome.bound_curve is None:
        plot.set_ylim(scale)
    else:
        # A bound against a weaker rival is raised by that rival's own regret.
        bound = outcome.bound_curve + (curves - outcome.curves[outcome.regret_against]).mean(axis=0)
        plot.plot(run.checkpoints, bound, "--", color="#555", label="proven bound")
        plot.legend(frameon=False, loc="upper left")
    return as_svg(plot)


def _shares(run: Simulation, outcome: LearnerResult, own_band: Ints) -> Markup:
    even = np.linspace(0, run.rounds, _SHARE_STEPS + 1)[1:].round()
    marks = np.unique(np.searchsorted(run.checkpoints, even))
    counts = np.diff(outcome.choices[marks], axis=0, prepend=0)
    shares = (counts / counts.sum(axis=1, keepdims=True))[:, own_band]
    shares = np.column_stack([shares, 1 - shares.sum(axis=1)])
    plot = axes("round", "share of actions", 2.0)
    edges = np.concatenate([[0], run.checkpoints[marks]])
    plot.stackplot(edges, np.vstack([shares[:1], shares]).T, step="pre", colors=COLOURS, lw=0)
    plot.set(xlim=(0, run.rounds), ylim=(0, 1))
    plot.yaxis.set_major_formatter(PercentFormatter(1))
    return as_svg(plot)
