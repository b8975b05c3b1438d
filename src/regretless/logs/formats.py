"""Each format of log, by name. A reader turns a source into parts."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from regretless.core.errors import InputError, listed, shown
from regretless.logs.columns import Columns, table_parts
from regretless.logs.exports import is_export
from regretless.logs.rows import Part
from regretless.tables import column_names, parquet_files
from regretless.tables.names import loose


class Wanted(NamedTuple):
    """The columns that the user named. A format that has no columns reads only `context`."""

    action: str | None
    reward: str | None
    propensity: str | None
    unit: str | None
    advice: str | None
    context: tuple[str, ...] | None
    text: tuple[str, ...]
    needs_propensity: bool  # no other way to get one was given
    columns_if_unnamed: tuple[str, ...] | None  # the context, for a table that records none


class Opened(NamedTuple):
    parts: Sequence[Part]
    own_contexts: bool  # it recorded each context when it decided, so none came after the action
    notes: tuple[str, ...] = ()
    spare: tuple[str, ...] = ()  # columns that have no role


def source_label(source: object) -> str:
    return os.fsdecode(source) if isinstance(source, str | os.PathLike) else "the table"


def table_columns(source: object) -> list[str]:
    files = parquet_files(source)
    return column_names(source if files is None else files[0])


def _open_table(source: object, wanted: Wanted) -> Opened:
    names = table_columns(source)
    if exported := is_export(names):
        wanted = wanted._replace(
            action=wanted.action or "action",
            reward=wanted.reward or "reward",
            propensity="probability" if wanted.needs_propensity else wanted.propensity,
        )
    elif wanted.context is None:
        wanted = wanted._replace(context=wanted.columns_if_unnamed)
    if wanted.action is None or wanted.reward is None:
        lacking = (
            "Name the columns of the action and of its reward, with --action and --reward. "
            "For a Vowpal Wabbit or Personalizer log, pass --format vw or dsjson instead."
            if wanted.action is None
            else "Name the column of the reward with --reward."
        )
        raise InputError(f"{lacking} The columns are {listed(names, 100)}.")
    if wanted.needs_propensity and not exported:
        raise InputError(
            "The chance with which each action was chosen is needed. Name its column with "
            "--propensity; or pass --randomized if actions were assigned at fixed odds, as in an "
            "A/B test; or pass --estimate-propensity, whose results are observational and not "
            f"certified. The columns are {listed(names, 100)}."
        )
    columns = Columns(wanted.action, wanted.reward, *wanted[2:7])
    roles = {"action": columns.action, "reward": columns.reward, "propensity": columns.propensity}
    for role, name in roles.items():
        others = [n for other, n in roles.items() if other != role and n is not None]
        others += [] if columns.advice is None else [columns.advice]
        others += [] if exported else list(columns.context or ())
        if name is not None and _actual(name, names) in [_actual(n, names) for n in others]:
            raise InputError(
                f"Column {shown(name)} is the {role}, so it cannot be anything else too. A "
                "context or a policy holds only what was known before the action was chosen."
            )
    parts = table_parts(source, replace(columns, exported=exported), source_label(source))
    used = {_actual(name, names) for name in (*roles.values(), columns.unit) if name is not None}
    return Opened(parts, exported, spare=tuple(name for name in names if name not in used))


def _actual(name: str, names: list[str]) -> str:
    return next((n for n in names if name not in names and loose(n) == loose(name)), name)


def _open_events(format: str, source: object, wanted: Wanted) -> Opened:
    from regretless.logs.vw.opening import open_events

    return open_events(format, source, wanted)


FORMATS: dict[str, Callable[[object, Wanted], Opened]] = {
    "table": _open_table,
    "vw": partial(_open_events, "vw"),
    "dsjson": partial(_open_events, "dsjson"),
}
