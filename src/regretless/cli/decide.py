"""`regretless decide`."""

from pathlib import Path
from typing import Annotated

import typer

from regretless.cli.log_options import split_names
from regretless.cli.output import Json, print_json, print_table, print_wrapped, progress_bar
from regretless.core.errors import listed


def decide(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A learner or a policy file.")],
    contexts: Annotated[
        str, typer.Argument(metavar="CONTEXTS", help="A table with a row for each decision.")
    ],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="Gets those rows, with action and probability.")
    ],
    actions: Annotated[
        str | None,
        typer.Option(metavar="A,B,C", help="What is on offer. Creates MODEL if there is none."),
    ] = None,
    context: Annotated[
        str | None,
        typer.Option(metavar="A,B,C", help="The columns to choose by. At first, all of them."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Choose an action for each row of a table."""
    from regretless.campaign.deciding import decide_file

    with progress_bar("Deciding"):
        done = decide_file(model, contexts, out, split_names(actions), split_names(context))
    rows, counts = done.counts.total(), dict(done.counts.most_common())
    if as_json:
        found = {"rows": rows, "actions": counts, "context": done.context}
        print_json({**found, "created": done.created, "out": str(out)})
        return
    if done.created:
        print(f"Created {model}.")
    print_table([["Action", "Rows"], *([name, f"{count:,}"] for name, count in counts.items())])
    print_wrapped(f"Context: {listed(done.context, 30) or 'none'}.")
    print(f"Wrote {rows:,} rows to {out}. Keep its probability column with the results.")
