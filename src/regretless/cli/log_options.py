"""The options that say how to read a log, shared by evaluate, analyze and learn."""

import csv
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Annotated, Any

import typer

from regretless.core.errors import InputError, shown

LogPath = Annotated[
    str,
    typer.Argument(
        metavar="LOG", help="CSV, Parquet, JSON Lines or a workbook: a file, folder or glob."
    ),
]
Cluster = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="A Dask scheduler, whose workers read a Parquet folder."),
]
LogOptions = dict[str, Any]  # the keyword arguments of `read_log`

_ENCODING = "That of a text file, such as cp1252, if it is not UTF-8."
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help=_ENCODING)]
_COST = "What an action costs; with --worth, also ACTION:OUTCOME=AMOUNT. Repeat it for each."
_WORTH = "In place of --reward: an outcome's column, and what one is worth. Repeat it for each."
Worth = Annotated[list[str] | None, typer.Option(metavar="OUTCOME=AMOUNT", help=_WORTH)]
Costs = Annotated[list[str] | None, typer.Option(metavar="ACTION=AMOUNT", help=_COST)]

_EVENTS = "A table of the outcomes, by decision_id, or by --unit and --time."
_WAIT = "How long after a decision its events count. Younger decisions are left out."
_AS_OF = "When the table of events ends. By default, at its latest time."
Events = Annotated[str | None, typer.Option(metavar="TABLE", help=_EVENTS)]
Wait = Annotated[str | None, typer.Option(metavar="14d", help=_WAIT)]
AsOf = Annotated[str | None, typer.Option(metavar="TIME", help=_AS_OF)]

_OPTIONS: list[tuple[str, Any, Any, str | None, str]] = [
    ("action", str | None, None, "COLUMN", "The action that was taken."),
    ("reward", str | None, None, "COLUMN", "What followed. Higher is better, unless --minimize."),
    ("worth", list[str] | None, None, "OUTCOME=AMOUNT", _WORTH),
    ("propensity", str | None, None, "COLUMN", "The probability with which it was chosen."),
    ("propensity_of", str | None, None, "ACTION", "Of two actions, that column is this one's."),
    ("randomized", bool, False, None, "Actions were assigned at fixed odds, as in an A/B test."),
    ("strata", str | None, None, "COLUMN", "The odds were fixed only within each of its values."),
    ("estimate_propensity", bool, False, None, "Guess them. Results are observational."),
    ("context", str | None, None, "A,B,C", "The columns known before the action was chosen."),
    ("min_propensity", float | None, None, "P", "The smallest probability that any action had."),
    ("reward_range", str | None, None, "LOW,HIGH", "The lowest and highest possible reward."),
    (
        "missing_reward",
        str | None,
        None,
        "X",
        "The reward of a row that has none: 0, say, or drop.",
    ),
    ("trials", str | None, None, "COLUMN", "A row is a total: so many successes among these."),
    ("over", str | None, None, "COLUMN", "Compare the reward's sum over the sum of this column."),
    ("weight", str | None, None, "COLUMN", "One over the probability that a row was kept."),
    ("offered", str | None, None, "COLUMN", "The actions that a row could have had, as a list."),
    ("cost", list[str] | None, None, "ACTION=AMOUNT", _COST),
    ("margin", float, 1.0, "X", "What one unit of the reward is worth, before costs."),
    ("minimize", bool, False, None, "Lower is better."),
    ("unit", str | None, None, "COLUMN", "The customer or household, if rows share one."),
    ("per_unit", str | None, None, "HOW", 'Compare each unit\'s sum, or any; or "" for its rows.'),
    ("time", str | None, None, "COLUMN", "When each decision was made."),
    ("events", str | None, None, "TABLE", _EVENTS),
    ("wait", str | None, None, "14d", _WAIT),
    ("as_of", str | None, None, "TIME", _AS_OF),
    ("format", str, "table", "NAME", "table, vw (Vowpal Wabbit text) or dsjson."),
    ("encoding", str | None, None, "NAME", _ENCODING),
    ("seed", int, 0, "N", "Fixes which rows are held out."),
]


def reads_log(command: Callable[..., None]) -> Callable[..., None]:
    """Puts these options in place of the command's parameter `options`, and collects them."""

    @wraps(command)
    def collecting(**given: Any) -> None:
        options = {name: given.pop(name) for name, *_ in _OPTIONS}
        options["context"] = split_names(options["context"])
        options["reward_range"] = _split_range(options["reward_range"])
        options |= objective_flags(options["worth"], options.pop("cost"))
        options["missing_reward"] = read_missing_reward(options["missing_reward"])
        command(options=options, **given)

    parameters = []
    for parameter in inspect.signature(command).parameters.values():
        if parameter.name != "options":
            parameters.append(parameter)
            continue
        for name, kind, default, metavar, text in _OPTIONS:
            option = typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=text)
            annotation = Annotated[kind, option]  # type: ignore[valid-type]
            parameters.append(parameter.replace(name=name, default=default, annotation=annotation))
    collecting.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    collecting.__annotations__ = {each.name: each.annotation for each in parameters}
    return collecting


def objective_flags(worth: list[str] | None, cost: list[str] | None) -> dict[str, Any]:
    """The keywords `worth` and `costs`."""
    from regretless.logs.options import split_costs

    costs = named_numbers("--cost", cost)
    amounts = named_numbers("--worth", worth, "OUTCOME=NUMBER, as in sale=40")
    return {"worth": amounts, "costs": split_costs(costs) if amounts else costs}


def split_names(text: str | None) -> list[str] | None:
    """A,B,C as a list. A name that holds a comma goes in double quotes."""
    if text is None:
        return None
    cells = next(csv.reader([text.replace("\n", " ").replace("\r", " ")], skipinitialspace=True))
    return [cell.strip() for cell in cells if cell.strip()]


def named_numbers(
    flag: str, given: list[str] | None, form: str = "ACTION=NUMBER, as in mail=0.1"
) -> dict[str, float] | None:
    """The values of a repeated flag, each as NAME=NUMBER."""
    found: dict[str, float] = {}
    for text in given or ():
        name, _, value = (part.strip() for part in text.rpartition("="))
        try:
            number = float(value) if name else float("")
        except ValueError:
            raise InputError(f"{flag} takes {form}, not {shown(text)}.") from None
        if found.setdefault(name, number) is not number:
            raise InputError(f"{flag} is given twice for {shown(name)}.")
    return found or None


def read_missing_reward(text: str | None) -> float | str | None:
    with suppress(ValueError):  # read_log knows the one word that it may be
        return None if text is None else float(text)
    return text


def _split_range(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise InputError(
            f"--reward-range takes LOW,HIGH, as in 0,500, not {shown(text)}."
        ) from None
    return low, high
