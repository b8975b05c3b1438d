"""`regretless learn`."""

from pathlib import Path
from typing import Annotated

import typer

from regretless.cli.decide import AcceptShift, AtMost, Budget, limit_flags
from regretless.cli.log_options import LogOptions, reads_log, split_names
from regretless.cli.output import Json, print_json, print_wrapped, progress_bar
from regretless.core.errors import counted, listed

Partial = Annotated[bool, typer.Option("--partial", help="The results lack rows on purpose.")]


@reads_log
def learn(
    call: typer.Context,
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="The learner's file, to update.")],
    results: Annotated[
        list[str], typer.Argument(metavar="RESULTS...", help="Assignments with rewards, or logs.")
    ],
    options: LogOptions,
    actions: Annotated[
        str | None,
        typer.Option(
            metavar="A,B,C", help="Creates MODEL if there is none. A vw or dsjson log needs none."
        ),
    ] = None,
    budget: Budget = None,
    at_most: AtMost = None,
    again: Annotated[
        bool, typer.Option("--again", help="Learn even from rows that it seems to have seen.")
    ] = False,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Start afresh, and learn all results so far.")
    ] = False,
    forget: Annotated[
        bool, typer.Option("--forget", help="Rebuild even if some learned rows are not given.")
    ] = False,
    partial: Partial = False,
    accept_shift: AcceptShift = False,
    as_json: Json = False,
) -> None:
    """Teach a model the results of past decisions, each once."""
    from regretless.campaign.learning import learn_files

    if getattr(call.get_parameter_source("margin"), "name", "") == "DEFAULT":
        options["margin"] = None  # the model's own
    with progress_bar("Learning"):
        done = learn_files(
            model,
            results,
            options | limit_flags(budget, at_most),
            actions=split_names(actions),
            again=again,
            rebuild=rebuild,
            forget=forget,
            partial=partial,
            accept_shift=accept_shift,
        )
    if as_json:
        found = {"rows": done.rows, "skipped": done.skipped, "context": done.context}
        print_json({**found, "notes": done.notes, "created": done.created, "model": str(model)})
        return
    verb = "Created" if done.created else "Rebuilt" if rebuild else "Updated"
    print(f"{verb} {model} from {counted(done.rows, 'row')}." if done.rows else "No row is new.")
    if done.skipped:
        print(f"Skipped {done.skipped:,} rows whose decisions it had already learned.")
    print_wrapped(f"Context: {listed(done.context or (), 30) or 'none'}.", *done.notes)
