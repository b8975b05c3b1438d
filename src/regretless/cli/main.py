"""The `regretless` command. Each command imports what it needs only when it runs."""

import signal
import sys
from typing import Annotated

import typer

from regretless import __version__
from regretless.cli.analyze import analyze
from regretless.cli.backtest import backtest
from regretless.cli.backup import backup, restore
from regretless.cli.decide import decide
from regretless.cli.demo import demo
from regretless.cli.evaluate import evaluate
from regretless.cli.export import export
from regretless.cli.learn import learn
from regretless.cli.plan import plan
from regretless.cli.report import report
from regretless.cli.serve import serve
from regretless.cli.simulate import simulate
from regretless.cli.versions import versions
from regretless.cli.warm import warm
from regretless.core.errors import InputError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(demo)
app.command()(simulate)
app.command()(plan)
app.command()(analyze)
app.command()(evaluate)
app.command()(backtest)
app.command()(decide)
app.command()(learn)
app.command()(report)
app.command()(serve)
app.command()(export)
app.command()(versions)
app.command()(backup)
app.command()(restore)
app.command()(warm)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"regretless {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Contextual bandits: see a context, choose an action, learn from its reward."""


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # As an exception, so that unfinished files are removed on the way out.
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="regretless")
    except (InputError, OSError) as error:
        named = isinstance(error, OSError) and error.filename
        cause = f"{error.filename}: {error.strerror}." if named else error  # type: ignore[union-attr]
        print(f"Error: {cause}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        signal.signal(signal.SIGTERM, before)
