"""The columns in which `regretless export` keeps offers, contexts, costs and the objective."""

import json
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from regretless.core.actions import Offer, action_text, read_offer
from regretless.core.arrays import Ints
from regretless.core.errors import InputError, shown
from regretless.core.objective import Objective
from regretless.logs.offers import Offers, in_order
from regretless.logs.options import ReadOptions
from regretless.logs.rows import Rows
from regretless.logs.terms import overridden
from regretless.tables import scan_table
from regretless.tables.json_values import only_fields
from regretless.tables.names import loose
from regretless.tables.reading import first_rows
from regretless.tables.table import Table

JSON_COLUMNS = ("offered", "offered_probabilities", "offered_features", "context_json")
OUTCOME_PREFIX, _PREFIX = "outcome.", "context."
_LATE, _COSTS = "late_reward", ("cost", "outcome_cost")
_OWN_COLUMNS = {"action", "probability", "reward", "id", "unit", "time", _LATE, *_COSTS}


class Export(NamedTuple):
    """What a table from the service holds beside the usual columns."""

    text: tuple[str, ...]  # the columns that `ExportReader` takes
    numbers: tuple[str, ...] = ()
    objective: Objective = Objective()  # the bandit's, when it was exported
    bandit: str | None = None
    joined: tuple[str, ...] = ()  # columns of the user's own, which are part of the context


def export_in(table: Table, names: Collection[str]) -> Export | None:
    """None unless the service wrote the table."""
    has = {*map(loose, names)}
    if not {"action", "probability", "reward", *JSON_COLUMNS} <= has:
        return None
    # Without `holdout`, a column named `unit` or `position` is a field of the context.
    text = (*JSON_COLUMNS, *(n for n in ("id", "position") if n in has and "holdout" in has))
    if not {"bandit", "objective", _LATE} <= has:  # and so is `cost` without these
        return Export(text)
    first = next(scan_table(table, text=["bandit", "objective"], columns=[], rows_per_chunk=1))
    try:
        objective = Objective.from_state(json.loads(first["objective"][0]))
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise InputError(f"In {table.label}, 'objective' is not as the service wrote it.") from None
    numbers = tuple(name for name in (_LATE, *_COSTS) if name in has)
    return Export((*text, *{"state"} & has), numbers, objective, first["bandit"][0])


def with_joined(export: Export, table: Table, given: ReadOptions, has_events: bool) -> Export:
    """Events take the place of the rewards, and so of the costs and marks that went with those."""
    asked = (*(given.context or ()), *(given.columns_if_unnamed or ()))
    columns = [n for n in dict.fromkeys(asked) if n in table.names and not n.startswith(_PREFIX)]
    joined = [name for name in columns if name not in _OWN_COLUMNS]
    if joined:  # a field of the context has a column too, for people to query
        sent = first_rows(table, ["context_json"], 1000).to_series().str.join().item()
        joined = [
            n for n in joined if json.dumps(n.split(".")[0], ensure_ascii=False) + ":" not in sent
        ]
    return export._replace(joined=tuple(joined), numbers=() if has_events else export.numbers)


def with_defaults(
    given: ReadOptions, export: Export, names: Collection[str]
) -> tuple[ReadOptions, Export, Objective]:
    """A unit's decisions share their holdout, and a ranking's positions their visitor."""
    has, stated, own = {*map(loose, names)}, given.objective, export.objective
    grouping = [n for n in ("unit", "position") if n in has and "id" in export.text]
    if loose(given.reward or "reward") != "reward" or (stated.worth and not own.worth):
        own, export = Objective(), export._replace(numbers=())  # the reward is another column
    elif stated.costs:
        export = export._replace(numbers=tuple({_LATE} & {*export.numbers}))
    objective = overridden(own, stated)
    given = replace(
        given,
        action=given.action or "action",
        reward=None if objective.worth else given.reward or "reward",
        propensity="probability" if given.needs_propensity else given.propensity,
        unit=given.unit or ("unit" if "unit" in grouping else "id" if grouping else None),
        time="time" if given.time is None and "time" in has else given.time,
    )
    return given, export, objective


def late_shares(counts: Mapping[str, Ints]) -> str | None:
    """The two most unlike, if Pearson's test tells them apart. From each action's count of late
    rewards, and of all."""
    names = [name for name in sorted(counts) if counts[name][1]]
    late, rewarded = np.array([counts[name] for name in names]).reshape(-1, 2).T
    if len(names) < 2 or late.sum() in (0, rewarded.sum()):
        return None
    from scipy.special import chdtrc

    shares, usual = late / rewarded, late.sum() / rewarded.sum()
    if chdtrc(len(names) - 1, rewarded @ (shares - usual) ** 2 / usual / (1 - usual)) > 0.01:
        return None
    gaps = (shares - usual) * np.sqrt(rewarded)
    ends = gaps.argmax(), gaps.argmin()
    return " and ".join(f"{shares[at]:.0%} for {shown(names[at])}" for at in ends)


def late_notes(counts: Mapping[str, Ints]) -> list[str]:
    if not (shares := late_shares(counts)):
        return []
    return [
        f"The share of rewards that came late, after the wait, differs by action: {shares}. "
        "Late rewards are not counted, so these figures favour the quicker action. If "
        "they should count, give the bandit a longer wait_seconds."
    ]


class ExportReader:
    """Reads one file's chunks in order, since a ranking may run from one into the next."""

    def __init__(self, export: Export, fields: tuple[str, ...] | None, label: str) -> None:
        self._export, self._label = export, label
        self._wanted = fields and {n for f in fields for n in (f, f.removeprefix(_PREFIX))}
        self._ranking: tuple[str | None, tuple[str, ...]] = None, ()  # its id, and its actions
        self._top = Offer(()), 1.0  # its first offer, and the probability of those actions

    def completed(self, rows: Rows, chunk: pl.DataFrame, context: bool, done: int) -> Rows:
        """`rows` with their offers, and with their contexts if asked."""
        offer_of = lru_cache(maxsize=None)(_offer)
        offers: list[Offer] = []
        records, logged = [], []
        try:
            for ids, probabilities, features, text in chunk.select(JSON_COLUMNS).iter_rows():
                offer = offer_of(ids, features)
                if context:
                    records.append(self._only_wanted(json.loads(text or "null")))
                logged.append(_probabilities(probabilities, offer))
                offers.append(offer)
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            raise InputError(
                f"In {self._label}, row {done + len(offers) + 1:,} has an offer or a context that "
                f"cannot be read: {str(error).rstrip('.')}."
            ) from None
        if context and (joined := self._export.joined):
            added = pl.DataFrame([chunk.get_column(name) for name in joined]).to_dicts()
            for at, (record, more) in enumerate(zip(records, added, strict=True)):
                records[at] = more | record if isinstance(record, dict) else record or more
        amounts = {name: chunk[name].fill_null(0).to_numpy() for name in self._export.numbers}
        costs = [amounts[name] for name in _COSTS if name in amounts]
        rows = replace(rows, offers=Offers.of(offers, np.arange(len(rows)), in_order(logged)))
        rows = replace(rows, records=records if context else None)
        rows = replace(rows, late=amounts.get(_LATE), paid=np.sum(costs, 0) if costs else None)
        kept = np.ones(len(rows), bool)
        if "position" in self._export.text:  # a position that was not seen has no reward
            rows = self._ranked(rows, offers, chunk, done)
            kept = chunk["position"].is_null().to_numpy() | ~np.isnan(rows.outcomes).all(axis=1)
        if "state" in self._export.text:
            kept &= chunk["state"].eq_missing("finished").to_numpy()
        return rows.where(kept)

    def _only_wanted(self, record: Any) -> Any:
        if self._wanted is None:
            return record
        if isinstance(record, dict):
            return only_fields(record, self._wanted)
        return record if "context" in self._wanted or "x0" in self._wanted else None

    def _ranked(self, rows: Rows, offers: list[Offer], chunk: pl.DataFrame, done: int) -> Rows:
        before: list[tuple[str, ...]] = [()] * len(rows)
        tops = [(offer, 1.0) for offer in offers]
        for row, (id, position) in enumerate(chunk.select("id", "position").iter_rows()):
            if position is None:
                continue
            above = self._ranking[1] if id == self._ranking[0] and position != "1" else ()
            if position.removesuffix(".0") != str(len(above) + 1):
                raise InputError(
                    f"In {self._label}, row {done + row + 1:,} has the position {shown(position)} "
                    "out of turn. Keep each ranking's rows together, whole and in order."
                )
            before[row] = above
            tops[row] = self._top if above else tops[row]
            drawn = 1.0 if rows.propensities is None else float(rows.propensities[row])
            self._top = tops[row][0], tops[row][1] * drawn
            self._ranking = id, (*above, rows.names[rows.actions[row]])
        positions = np.array(list(map(len, before)), np.int64)
        return replace(rows, positions=positions, above=before, tops=tops)


def _offer(ids: str | None, features: str | None) -> Offer:
    given = json.loads(ids or "null")
    if not isinstance(given, list):
        raise InputError(f"'offered' must be a list of ids, not {shown(ids)}")
    offer = read_offer([action_text(action) for action in given])
    described = json.loads(features or "[]")
    if described and (not isinstance(described, list) or len(described) != len(offer)):
        raise InputError("'offered_features' must be a list with an entry for each id")
    return read_offer(dict(zip(offer.ids, described, strict=True))) if described else offer


def _probabilities(text: str | None, offer: Offer) -> list[float]:
    if text is None:
        return []
    probabilities = list(map(float, json.loads(text)))
    if len(probabilities) != len(offer) or not (
        min(probabilities) >= 0 and abs(sum(probabilities) - 1) < 0.01
    ):
        raise InputError(
            "'offered_probabilities' must have a probability for each id, summing to 1"
        )
    return probabilities
