"""`regretless analyze`."""

import csv
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from regretless.cli.decide import AtMost, Budget, limit_flags
from regretless.cli.log_options import Cluster, LogOptions, LogPath, named_numbers, reads_log
from regretless.cli.output import (
    Guaranteed,
    Json,
    print_json,
    print_table,
    print_wrapped,
    progress_bar,
)
from regretless.core.errors import InputError

if TYPE_CHECKING:
    from regretless.analysis.result import Analysis

_ROWS_SHOWN = 10


@reads_log
def analyze(
    log: LogPath,
    options: LogOptions,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to write. By default, the log's name + -analysis."),
    ] = None,
    control: Annotated[
        str | None, typer.Option(metavar="ACTION", help="Measure the other actions against it.")
    ] = None,
    max_share: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ACTION=SHARE", help="Give it to at most that share of rows. Repeatable."
        ),
    ] = None,
    budget: Budget = None,
    at_most: AtMost = None,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Give the lift in each of its segments.")
    ] = None,
    guardrails: Annotated[
        list[str] | None,
        typer.Option(
            "--guardrails",
            "--guardrail",
            metavar="COLUMNS",
            help="Give the lift on other outcomes too.",
        ),
    ] = None,
    guaranteed: Guaranteed = False,
    alpha: Annotated[float, typer.Option(metavar="P", help="The probability of a miss.")] = 0.05,
    dialect: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of rule.sql: bigquery, postgres and others.")
    ] = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Compare the actions, say whether personalizing is worth it, and write the policy to use."""
    import regretless as rl
    from regretless.policies.sql_dialects import dialect_named
    from regretless.reports.analysis import output_paths, write_analysis

    dialect, name = dialect_named(dialect), Path(log).name
    stem = re.sub(r"[^\w-]", "", name.partition(".")[0]) or "log"
    out = out or Path(f"{stem}-analysis")
    paths = output_paths(out, with_learner=bool(options["worth"] or at_most))
    if Path(log).resolve() in [path.resolve() for path in paths.values()]:
        raise InputError("--out would overwrite the log. Give another folder.")
    caps, limits = named_numbers("--max-share", max_share), limit_flags(budget, at_most)
    outcomes = [name.strip() for row in csv.reader(guardrails or ()) for name in row]
    with progress_bar("Reading"):
        read = rl.read_log(log, cluster=cluster, **options)
    with progress_bar("Analyzing") as progress:
        result = rl.analyze(
            read,
            control=control,
            max_share=caps,
            budget=limits["budget"],
            at_most=limits["guardrails"],
            by=by,
            guardrails=outcomes,
            alpha=alpha,
            guaranteed=guaranteed,
            progress=progress,
        )
    files = write_analysis(result, out, name, dialect)
    if as_json:
        print_json({**result.to_dict(), "sql": result.rule.to_sql(dialect), **files})
        return
    print_analysis(result)
    print_wrapped("", *result.notes, "")
    print(f"Report: {files['report']}\nPolicy: {files['policy_file']}")
    if not result.rule.is_random:
        print(f"SQL:    {files['sql_file']}")
    if "learner_file" in files:
        print(f"To go on learning, give decide, learn or the service: {files['learner_file']}")


def print_analysis(result: "Analysis") -> None:
    from regretless.reports.analysis import rule_lines
    from regretless.reports.analysis_tables import tables_of

    print_wrapped(f"Verdict: {result.headline}", *result.explanation())
    for table in tables_of(result):
        print_wrapped("", f"{table.title}. {table.caption}")
        print_table(table.rows[: _ROWS_SHOWN + 1])
        if more := len(table.rows[_ROWS_SHOWN + 1 :]):
            print(f"The report has {more:,} more.")
    print_wrapped("", *rule_lines(result))
