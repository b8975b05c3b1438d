"""`regretless backtest`."""

from pathlib import Path
from typing import Annotated

import typer

from regretless.cli.log_options import LogOptions, LogPath, reads_log, split_names
from regretless.cli.output import (
    Json,
    check_page,
    print_json,
    print_table,
    print_wrapped,
    progress_bar,
)
from regretless.learners.registry import LEARNERS


@reads_log
def backtest(
    log: LogPath,
    options: LogOptions,
    learner: Annotated[
        str, typer.Option(metavar="NAME", help=f"One of {', '.join(LEARNERS)}.")
    ] = "bandit",
    versus: Annotated[
        str | None, typer.Option(metavar="COLUMNS", help="Other columns to compare with --context.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="The page to write.")] = None,
    alpha: Annotated[float, typer.Option(metavar="P", help="The probability of a miss.")] = 0.05,
    as_json: Json = False,
) -> None:
    """Estimate what a learner would have earned on a log, while it learned."""
    import regretless as rl

    if out:
        check_page(out)
    with progress_bar("Replaying") as progress:
        read = rl.read_log(log, **options)
        result = rl.backtest(
            read, learner, versus=split_names(versus), alpha=alpha, progress=progress
        )
    if out:
        from regretless.reports.backtest import write_backtest_page

        write_backtest_page(result, out)
    if as_json:
        print_json({**result.to_dict(), "report": out and str(out)})
        return
    print_wrapped(f"{result.headline}.", *result.explanation(), "")
    print_table(result.table())
    print_wrapped("", *result.notes, *[f"Report: {out}"] * bool(out))
