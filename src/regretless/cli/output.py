"""What commands share: tables and JSON on standard output, progress on standard error."""

import json
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from regretless.core.errors import InputError
from regretless.core.files import writable_path

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Guaranteed = Annotated[
    bool, typer.Option("--guaranteed", help="Wider intervals, proven at any sample size.")
]


def check_page(out: Path) -> None:
    if writable_path(out).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out is a web page, so its name must end in .html, unlike {out}.")


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, allow_nan=False))


def print_wrapped(*paragraphs: str) -> None:
    for paragraph in paragraphs:
        print(textwrap.fill(paragraph, 100, break_long_words=False, break_on_hyphens=False))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """The first row is the header. Cells stay text, and are never cut short."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, (header, *cells) in enumerate(zip(*rows, strict=True)):
        least = max(map(len, [*textwrap.wrap(header, 9), *cells]))
        table.add_column(Text(header), justify="right" if index else "left", width=least)
    for row in rows[1:]:
        table.add_row(*map(Text, row))
    Console(width=10_000).print(table)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """A function of the work done and its total. The bar shows only on a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
