"""`regretless demo`."""

import textwrap
from pathlib import Path
from typing import Annotated

import typer

from regretless.cli.analyze import print_analysis
from regretless.cli.output import Json, print_json, progress_bar
from regretless.cli.simulate import print_simulation
from regretless.core.files import writable_path


def demo(
    report: Annotated[
        Path, typer.Option(metavar="FILE", help="Where to write the HTML page.")
    ] = Path("regretless-demo.html"),
    as_json: Json = False,
) -> None:
    """See the learners at work, and a verdict on a generated A/B test."""
    import regretless as rl
    from regretless.analysis.example import CONTEXT, shop_test
    from regretless.reports.analysis import write_analysis_page
    from regretless.reports.simulation import write_report
    from regretless.simulation.examples import EXAMPLES

    writable_path(report)
    verdict_page = report.with_name(f"{report.stem}-analysis.html")
    writable_path(verdict_page)
    results, remarks = {}, {}
    for title, example in EXAMPLES.items():
        with progress_bar(title) as progress:
            results[title], remarks[title] = example(progress)
        if not as_json:
            print(f"{title}\n{'=' * len(title)}")
            print_simulation(results[title])
            print(textwrap.fill(remarks[title], 88), end="\n\n", flush=True)
    write_report(results, report, remarks)
    title = "A generated A/B test: is personalizing worth it?"
    with progress_bar(title) as progress:
        log = rl.read_log(
            shop_test(), action="offer", reward="bought", randomized=True, context=CONTEXT
        )
        analysis = rl.analyze(log, progress=progress)
    write_analysis_page(analysis, verdict_page, "a generated A/B test")
    if as_json:
        verdict = {**analysis.to_dict(), "report": str(verdict_page)}
        parts = [{"title": title, **result.to_dict()} for title, result in results.items()]
        print_json({"simulations": parts, "analysis": verdict, "report": str(report)})
        return
    print(f"{title}\n{'=' * len(title)}")
    print_analysis(analysis)
    print(f"\nCharts: {report}\nVerdict: {verdict_page}\n\nNow try your own log or table:\n")
    print("    regretless analyze YOUR_LOG.csv --action COLUMN --reward COLUMN --randomized")
    print("    regretless simulate YOUR_TABLE.csv --label COLUMN --report report.html")
