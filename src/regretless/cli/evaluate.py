"""`regretless evaluate`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from regretless.cli.log_options import Cluster, LogOptions, LogPath, reads_log
from regretless.cli.output import Guaranteed, Json, print_json, print_wrapped, progress_bar
from regretless.core.errors import InputError


@reads_log
def evaluate(
    log: LogPath,
    options: LogOptions,
    policy: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Evaluate a saved policy or learner.")
    ] = None,
    always: Annotated[
        str | None, typer.Option(metavar="ACTION", help="Evaluate one action.")
    ] = None,
    uniform: Annotated[
        bool, typer.Option("--uniform", help="Evaluate a uniform choice of action.")
    ] = False,
    policy_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Evaluate the actions in a column.")
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="ACTION|FILE", help="Give the lift over an action or a saved policy."),
    ] = None,
    guaranteed: Guaranteed = False,
    alpha: Annotated[float, typer.Option(metavar="P", help="The probability of a miss.")] = 0.05,
    monitoring: Annotated[
        bool, typer.Option("--monitoring", help="Intervals that hold however often you look.")
    ] = False,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Estimate what a policy would have earned on a log."""
    if sum([policy is not None, always is not None, uniform, policy_column is not None]) != 1:
        raise InputError("Give one of --policy, --always, --uniform and --policy-column.")
    import regretless as rl
    from regretless.evaluation.remembered import columns_read_by
    from regretless.logs.options import split_costs
    from regretless.logs.reading import open_log

    target = always if policy is None else rl.load(policy)
    needed, text = columns_read_by(target)
    if isinstance(target, rl.Policy) and target.objective.worth and not options["reward"]:
        options["costs"] = split_costs(options["costs"])
        options["worth_if_unnamed"] = target.objective.worth
    with progress_bar("Evaluating"):
        read = open_log(
            log,
            advice=policy_column,
            text=text,
            columns_if_unnamed=needed,
            cluster=cluster,
            **options,
        )
        if uniform:  # where offers are logged, each row's takes the place of this list
            target = rl.Uniform(read.actions[: 1 if read.summary.offered else None])
        is_file = against is not None and against not in read.actions and os.path.isfile(against)  # noqa: PTH113
        other = rl.load(against) if against and is_file else against
        result = rl.evaluate(
            read,
            target,
            column=policy_column,
            against=other,
            guaranteed=guaranteed,
            alpha=alpha,
            monitoring=monitoring,
        )
    if as_json:
        print_json(result.to_dict())
    else:
        print_wrapped(*str(result).split("\n"))
