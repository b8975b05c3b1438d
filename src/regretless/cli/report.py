"""`regretless report`."""

from pathlib import Path
from typing import Annotated

import typer

from regretless.cli.learn import Partial
from regretless.cli.log_options import (
    AsOf,
    Costs,
    Encoding,
    Events,
    Wait,
    Worth,
    objective_flags,
    read_missing_reward,
)
from regretless.cli.output import (
    Json,
    check_page,
    print_json,
    print_table,
    print_wrapped,
    progress_bar,
)


def report(
    results: Annotated[
        list[str], typer.Argument(metavar="RESULTS...", help="Assignments, with their rewards.")
    ],
    reward: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="What followed, unless outcomes have names."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The page to write.")] = Path(
        "campaign-report.html"
    ),
    worth: Worth = None,
    cost: Costs = None,
    margin: Annotated[
        float, typer.Option(metavar="X", help="What one unit of the reward is worth, before costs.")
    ] = 1.0,
    minimize: Annotated[bool, typer.Option("--minimize", help="Lower is better.")] = False,
    missing_reward: Annotated[
        str | None, typer.Option(metavar="X", help="The reward of a row that has none, or drop.")
    ] = None,
    unit: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The customer, if decide was not told.")
    ] = None,
    events: Events = None,
    wait: Wait = None,
    as_of: AsOf = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="With events by unit: it tells if a batch is missing."),
    ] = None,
    partial: Partial = False,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Say what a campaign earned over its holdout, in total and by batch."""
    from regretless.campaign.reporting import report_on
    from regretless.campaign.results import read_results
    from regretless.logs.options import ReadOptions
    from regretless.reports.campaign import write_campaign_page

    check_page(out)
    options = ReadOptions(
        reward=reward,
        unit=unit,
        events=events,
        wait=wait,
        as_of=as_of,
        missing_reward=read_missing_reward(missing_reward),
        **objective_flags(worth, cost),
        margin=margin,
        minimize=minimize,
        encoding=encoding,
    )
    with progress_bar("Reading"):
        found = report_on(read_results(results, options, partial, model))
    write_campaign_page(found, out)
    if as_json:
        print_json({**found.to_dict(), "report": str(out)})
        return
    print_wrapped(f"{found.headline}.", *found.explanation(), "")
    print_table(found.table())
    print_wrapped("", *found.notes, f"Report: {out}")
