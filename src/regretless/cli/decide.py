"""`regretless decide`."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from regretless.cli.log_options import Costs, Encoding, named_numbers, objective_flags, split_names
from regretless.cli.output import Json, print_json, print_table, print_wrapped, progress_bar
from regretless.core.errors import counted, listed

if TYPE_CHECKING:
    from regretless.campaign.deciding import DecidedBatch

_ACTIONS_SHOWN = 30

Budget = Annotated[
    list[str] | None,
    typer.Option(
        metavar="PERIOD=AMOUNT", help="A limit on costs: per_decision, per_hour or per_day."
    ),
]
AtMost = Annotated[
    list[str] | None,
    typer.Option(metavar="OUTCOME=MEAN", help="The most that an outcome's mean may be."),
]
AcceptShift = Annotated[
    bool, typer.Option("--accept-shift", help="These rows are truly unlike the earlier ones.")
]


def limit_flags(budget: list[str] | None, at_most: list[str] | None) -> dict[str, Any]:
    return {
        "budget": named_numbers("--budget", budget, "PERIOD=NUMBER, as in per_decision=0.3"),
        "guardrails": named_numbers("--at-most", at_most, "OUTCOME=NUMBER, as in leave=0.003"),
    }


def decide(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A learner or a policy file.")],
    contexts: Annotated[
        str, typer.Argument(metavar="TABLE", help="A table with a row for each decision.")
    ],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="Gets those rows, each with its decision.")
    ],
    actions: Annotated[
        str | None,
        typer.Option(metavar="A,B,C", help="What is on offer. Creates MODEL if there is none."),
    ] = None,
    context: Annotated[
        str | None,
        typer.Option(metavar="A,B,C", help="The columns to choose by. At first, all of them."),
    ] = None,
    holdout: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE", help="The share held out: 0.1 on a baseline, or 0.05 at random."
        ),
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="ACTION", help="What the holdout gets.")
    ] = None,
    unit: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The customer, who stays in or out of the holdout."),
    ] = None,
    offered: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The actions that each row may get, as a|b."),
    ] = None,
    worth: Annotated[
        list[str] | None,
        typer.Option(metavar="OUTCOME=AMOUNT", help="What one is worth. Repeat it for each."),
    ] = None,
    cost: Costs = None,
    margin: Annotated[
        float | None, typer.Option(metavar="X", help="What one unit of a plain reward is worth.")
    ] = None,
    minimize: Annotated[bool, typer.Option("--minimize", help="Lower is better.")] = False,
    budget: Budget = None,
    at_most: AtMost = None,
    max_share: Annotated[
        list[str] | None,
        typer.Option(metavar="ACTION=SHARE", help="At most that share of rows gets the action."),
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace assignments that still await results.")
    ] = False,
    accept_shift: AcceptShift = False,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Choose an action for each row of a table. A learner remembers the options."""
    from regretless.campaign.deciding import decide_file
    from regretless.campaign.settings import Requested, Stated

    amounts = objective_flags(worth, None) | limit_flags(budget, at_most)
    amounts["costs"] = named_numbers("--cost", cost)
    with progress_bar("Deciding"):
        done = decide_file(
            model,
            contexts,
            out,
            actions=split_names(actions),
            context=split_names(context),
            requested=Requested(
                holdout, baseline, unit, named_numbers("--max-share", max_share), offered
            ),
            stated=Stated(**amounts, margin=margin, minimize=minimize),
            replace=replace,
            accept_shift=accept_shift,
            encoding=encoding,
        )
    rows, settings, created = done.counts.total(), _settings(done), done.model.stamp is None
    if as_json:
        print_json(
            {"rows": rows, "actions": dict(done.counts.most_common()), "context": done.context}
            | {"batch": done.name, "holdout_rows": done.held_out, **settings, "created": created}
            | {"out": str(out), "kept": done.kept and str(done.kept)}
        )
        return
    if created:
        print(f"Created {model}.")
    counts = [[name, f"{count:,}"] for name, count in done.counts.most_common(_ACTIONS_SHOWN)]
    print_table([["Action", "Rows"], *counts])
    if len(done.counts) > len(counts):
        print(f"{len(done.counts) - len(counts):,} more actions have the other rows.")
    print_wrapped(f"Context: {listed(done.context, 30) or 'none'}.", *_settings_in_words(done))
    if done.kept:
        print(f"The earlier {out} is kept as {done.kept.name}.")
    print(f"Wrote {counted(rows, 'row')} to {out}. Keep every row and column with the results.")


def _settings(done: "DecidedBatch") -> dict[str, Any]:
    experiment, policy = done.model.experiment, done.model.policy
    held = {"holdout": experiment.share(policy), "baseline": experiment.baseline}
    held |= {"unit": done.model.unit, "offered": policy.notes.offered, "max_share": experiment.caps}
    return held | asdict(policy.objective) | {"limits": [each._asdict() for each in done.limits]}


def _settings_in_words(done: "DecidedBatch") -> Iterator[str]:
    experiment, policy, unit = done.model.experiment, done.model.policy, done.model.unit
    objective = policy.objective
    if share := experiment.share(policy):
        gets = "the baseline policy's action" if experiment.control else "a random action"
        gets = gets if experiment.baseline is None else repr(experiment.baseline)
        whole = "" if unit is None else f", by {unit!r}"
        yield f"Holdout: {100 * share:g}%{whole}. {done.held_out:,} rows get {gets}."
    if objective.worth or objective.margin != 1:
        yield f"Worth: {_amounts(objective.worth) or f'{objective.margin:g} for a reward of 1'}."
    if objective.costs:
        yield f"Costs: {_amounts(objective.costs)}."
    if objective.minimize:
        yield "Lower is better."
    if caps := [f"{100 * cap:g}% for {action!r}" for action, cap in experiment.caps.items()]:
        yield f"Caps: {', '.join(caps)}."
    yield from map(str, done.limits)


def _amounts(amounts: Mapping[Any, Any]) -> str:
    return ", ".join(
        f"{f'({_amounts(each)})' if isinstance(each, Mapping) else f'{each:g}'} for {name!r}"
        for name, each in amounts.items()
    )
