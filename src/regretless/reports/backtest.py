"""The page that `backtest` writes."""

import numpy as np
from matplotlib.ticker import PercentFormatter

from regretless.backtesting.result import Backtest
from regretless.core.files import PathLike
from regretless.reports.charts import as_svg, axes, colour
from regretless.reports.interval_bars import interval_bars
from regretless.reports.pages import write_page


def write_backtest_page(result: Backtest, path: PathLike) -> None:
    ends, values, best, lifts = zip(*result.curve, strict=True)
    plot, edges = axes("live visitors", "mean reward", 3.0), [0, *ends]
    low, high = np.add(best, np.transpose(lifts)[1:])
    plot.stairs(high, edges, baseline=low, fill=True, color=colour(0), alpha=0.2)
    for index, (label, means) in enumerate({"learner": values, "best fixed action": best}.items()):
        plot.stairs(means, edges, baseline=None, color=colour(index), linewidth=1.8, label=label)
    plot.use_sticky_edges = False
    plot.figure.legend(loc="outside upper center", ncols=2, frameon=False)
    if result.style.percent:
        plot.yaxis.set_major_formatter(PercentFormatter(1))
    bars = interval_bars(lifts, 0.0)
    write_page("backtest.html", path, result=result, chart=as_svg(plot), bars=bars)
