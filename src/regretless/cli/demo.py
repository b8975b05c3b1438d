"""`regretless demo`."""

import textwrap
from pathlib import Path
from typing import Annotated

import typer

from regretless.cli.output import Json, print_json, progress_bar
from regretless.cli.simulate import print_simulation
from regretless.core.files import writable_path


def demo(
    report: Annotated[
        Path, typer.Option(metavar="FILE", help="Where to write the HTML page.")
    ] = Path("regretless-demo.html"),
    as_json: Json = False,
) -> None:
    """See the learners at work, in a small world and on real data."""
    from regretless.reports.simulation import write_report
    from regretless.simulation.examples import EXAMPLES

    writable_path(report)
    results, remarks = {}, {}
    for title, example in EXAMPLES.items():
        with progress_bar(title) as progress:
            results[title], remarks[title] = example(progress)
        if not as_json:
            print(f"{title}\n{'=' * len(title)}")
            print_simulation(results[title])
            print(textwrap.fill(remarks[title], 88), end="\n\n", flush=True)
    write_report(results, report, remarks)
    if as_json:
        parts = [{"title": title, **result.to_dict()} for title, result in results.items()]
        print_json({"simulations": parts, "report": str(report)})
        return
    print(f"Charts: {report}\n\nNow try your own table:\n")
    print("    regretless simulate YOUR_TABLE.csv --label COLUMN --report report.html")
