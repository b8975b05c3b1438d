"""What one draw of an action was for: a row, a unit, or a stretch of time."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import polars as pl

from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import token
from regretless.core.errors import InputError, shown
from regretless.logs.design import DAY, HOUR, PERIOD, RUN, UNIT, Design, Periods
from regretless.logs.detection.agreement import Agreement
from regretless.logs.detection.names import (
    is_named_as_id,
    is_named_as_period,
    is_named_as_place,
    is_named_as_variant,
)
from regretless.logs.detection.survey import MOST_LABELS, Survey, has_fractions
from regretless.logs.influence import assigned_together
from regretless.logs.log import Log
from regretless.logs.rows import Rows

_ROWS_IN_ORDER = 50_000
_MANY_VALUES = 8  # for each action; fewer are taken for its variants or its other names
_FEW_VALUES = 16  # below this, they may be either
_PURE = 0.8  # Cohen's kappa
_FEWEST_SWITCHES, _MOST_PLACES_TRIED = 2, 6  # to each of two actions
_LENGTHS = (
    *(7 * DAY, DAY),
    *(hours * HOUR for hours in (12, 8, 6, 4, 3, 2, 1)),
    *(minutes * 60.0 for minutes in (30, 20, 15, 10, 5, 2, 1)),
)
_AFRESH = 'If each row was drawn afresh, pass --unit "".'


def with_assignment(design: Design, survey: Survey, excluded: set[str | None]) -> Design:
    """The grouping in which most rows share their action: a household rather than its members."""
    if survey.rows.trials is not None:
        return _of_totals(design, survey)
    names = sorted((n for n in survey.columns if n not in excluded), key=survey.times.__contains__)
    candidates = [_by_column(design, survey, name) for name in names]
    if not any(candidates):
        pairs = combinations(
            [n for n in survey.uneven_labels if n in names][:_MOST_PLACES_TRIED], 2
        )
        candidates = [_by_pair(design, survey, *pair) for pair in pairs if survey.fixed_odds]
    if design.time in survey.times:
        times = survey.times[design.time]
        places = [name for name in survey.labels if name not in excluded][:_MOST_PLACES_TRIED]
        tried = (_by_period(design, survey, times, place) for place in (None, *places))
        candidates.append(next(filter(None, tried), None))
    return max(filter(None, candidates), key=lambda pair: round(pair[0]), default=(0, design))[1]


def with_runs(design: Design, log: Log) -> Design:
    """A unit's rows may lie together with no id. Sorting by day and action also makes runs of one
    action, but of lengths too even to be those of random draws."""
    rows = log.head(_ROWS_IN_ORDER)
    if assigned_together(rows) == 1:
        return design
    actions, counts = rows.actions, np.bincount(rows.actions)
    starts = np.flatnonzero(np.diff(actions, prepend=-1))
    lengths = np.diff(starts, append=len(rows))[actions[starts] == counts.argmax()]
    ranks = pl.Series(rows.totals).rank().to_numpy()
    ranks = ranks - (np.bincount(actions, ranks) / counts.clip(1))[actions]
    products = (ranks[1:] * ranks[:-1])[np.diff(actions) == 0]
    alike = products.sum() > 3 * np.sqrt(products @ products)
    if not alike or lengths.std() < 0.8 * lengths.mean() * np.sqrt(counts.max() / len(rows)):
        return design
    note = (
        "Neighbouring rows share their action and are alike in reward, as a household's are. No "
        f"column names those groups, so the unit is each run of rows with one action. {_AFRESH}"
    )
    return replace(design, assigned=RUN, notes=(*design.notes, note))


def _by_column(design: Design, survey: Survey, name: str) -> tuple[float, Design] | None:
    cells, groups, rows = survey.columns[name], survey.codes[name], survey.rows
    if cells.null_count() > len(cells) / 2 or groups.max() + 1 == len(groups):
        return None
    guests = _guests(groups, rows.actions)
    groups = np.where(guests, groups.max() + 1 + np.arange(len(groups)), groups)
    shared, filled = survey.agreement(groups), cells.is_not_null().to_numpy() & ~guests
    # Where the odds follow the context, a column of that context is expected to sway the action.
    partly = survey.fixed_odds and (shared.has_strays or survey.codes[name].max() >= MOST_LABELS)
    if not (shared.sure and (shared.kappa > _PURE or partly)):
        return None
    are_places = is_named_as_place(name) and not shared.mixed and shared.kappa > _PURE
    are_places &= filled.all() and groups.max() + 1 >= 2 * len(rows.names)
    counts = np.bincount(rows.actions)
    if not (are_places or _has_many_values(groups[filled], rows.actions[filled], counts)):
        return None
    # Rows that share a measurement or a time are one unit only if they are copies of each other.
    copies = not shared.mixed and len(groups) < 20 * groups.max() and repeats(groups, rows.totals)
    if not (copies or are_places) and (
        name in survey.times or _is_measurement(name, cells, rows.actions, shared)
    ):
        return None
    if is_named_as_variant(name) and groups.max() < MOST_LABELS:
        return None
    few = groups.max() < _FEW_VALUES * len(rows.names) and rows.trials is None
    if (
        few
        and not (is_named_as_id(name) or is_named_as_period(name))
        and _hides_a_lead(groups, rows)
    ):
        raise InputError(
            f"Each of the {groups.max() + 1} values of {shown(name)} has one action. If those were "
            f"assigned, as stores are, pass --unit {shown(name)}. If they are versions of the "
            'actions, and each row was drawn afresh, pass --unit "". The answer depends on which.'
        )
    how = "share their action" if shared.kappa > 0 else "have different actions"
    note = (
        f"Rows with the same {shown(name)} {how} more often than chance allows, so that is the "
        f"unit which was assigned. {_AFRESH}"
    )
    return shared.evidence, replace(design, assigned=UNIT, unit=name, notes=(*design.notes, note))


def _hides_a_lead(groups: Ints, rows: Rows) -> bool:
    """Whether some action differs from the rest if rows are separate draws, and not otherwise."""
    from scipy.special import stdtrit

    freedom = max(groups.max() - 1, 1)
    student = stdtrit(freedom, 0.975) * np.sqrt(1 + 2 / freedom)
    means = np.bincount(rows.actions, rows.totals) / np.bincount(rows.actions).clip(1)
    for action in np.unique(rows.actions):
        taken = (rows.actions == action) - np.mean(rows.actions == action)
        errors = taken * (rows.totals - means[rows.actions])
        by_row, by_group = np.linalg.norm(errors), np.linalg.norm(np.bincount(groups, errors))
        if 2 * by_row < abs(taken @ rows.totals) < student * by_group:
            return True
    return False


def _by_pair(design: Design, survey: Survey, name: str, other: str) -> tuple[float, Design] | None:
    """Such as a store's number within its region, or an hour within its day."""
    paired, actions = replace(design, assigned=UNIT, unit=name, within=other), survey.rows.actions
    shared = survey.agreement(groups := np.asarray(survey.units(paired)))
    if (
        not shared.sure
        or shared.mixed
        or not _has_many_values(groups, actions, np.bincount(actions))
    ):
        return None
    # Columns that say which variant of an action was shown decide it, each by itself.
    if max(survey.agreement(survey.labels[each]).kappa for each in (name, other)) > 0.6:
        return None
    note = (
        f"Rows with the same {shown(name)} and {shown(other)} share their action, so the two "
        f"together are the unit which was assigned. {_AFRESH}"
    )
    return shared.evidence, replace(paired, notes=(*design.notes, note))


def with_placeholder(design: Design, survey: Survey) -> Design:
    units, actions = survey.units(design), survey.rows.actions
    if design.assigned != UNIT or units is None or not (guests := _guests(units, actions)).any():
        return design
    if not survey.agreement(np.where(guests, -1 - np.arange(len(units)), units)).sure:
        return design  # all rows were drawn afresh, and this is just a frequent visitor
    at, cells = int(guests.argmax()), survey.columns.get(design.unit or "")
    note = (
        f"One value of {shown(design.unit)} has {guests.mean():.0%} of the rows and several "
        "actions, so it is taken to stand for nobody, and each of its rows is a unit."
    )
    key = int(units[at] if cells is None else token(cells[at]))
    return replace(design, placeholder=key, notes=(*design.notes, note))


def _guests(groups: Ints, actions: Ints) -> np.ndarray:
    """The rows of a value that is far commoner than any other, and whose actions are mixed."""
    values, sizes = np.unique(groups, return_counts=True)
    rows: np.ndarray = groups == values[sizes.argmax()]
    if len(sizes) < 2 * _MANY_VALUES or sizes.max() < max(5 * np.sort(sizes)[-2], 50):
        return np.zeros(len(groups), bool)
    return rows if np.bincount(actions[rows]).max() < 0.97 * sizes.max() else np.zeros_like(rows)


def _is_measurement(name: str, cells: pl.Series, actions: Ints, shared: Agreement) -> bool:
    """Of something that the action moved, such as a page's latency: near values share an action.

    So do ids that were given out arm by arm. Those leave no gap, or else only the name can tell.
    """
    numbers = cells.cast(pl.Float64, strict=False)
    if (fractions := has_fractions(cells)) or is_named_as_id(name):
        return fractions
    values, firsts = np.unique(numbers.fill_null(np.inf).to_numpy(), return_index=True)
    if not shared.mixed and np.all(np.diff(values) == 1):
        return False
    chance = np.sum((np.bincount(actions[firsts]) / len(firsts)) ** 2)
    changes = np.count_nonzero(np.diff(actions[firsts]))
    expected = (len(firsts) - 1) * (1 - chance)
    return bool(changes < expected - 2.5 * np.sqrt(expected * chance))


def repeats(groups: Ints, values: Floats) -> bool:
    """Whether all rows of a group have one value, which is too much for chance."""
    order = np.argsort(groups, kind="stable")
    paired, ordered = np.diff(groups[order]) == 0, values[order]
    unusual = np.count_nonzero(ordered[1:][paired] != np.median(values))
    return bool(unusual >= 10 and not np.diff(ordered)[paired].any())


def _has_many_values(groups: Ints, actions: Ints, counts: Ints) -> bool:
    """For every common action, with no one value on most of its rows."""
    cells, sizes = np.unique(groups * len(counts) + actions, return_counts=True)
    values, largest = np.bincount(cells % len(counts), None, len(counts)), np.zeros(len(counts))
    np.maximum.at(largest, cells % len(counts), sizes)
    common = counts >= counts.max() / 4
    return bool(np.all((values >= _MANY_VALUES) & (largest < counts / 2) | ~common))


def _by_period(
    design: Design, survey: Survey, times: Floats, place: str | None
) -> tuple[float, Design] | None:
    """A switchback. Each value of the column `place`, such as a city, may switch on its own."""
    actions = survey.rows.actions
    places = np.zeros(len(times), np.int64) if place is None else survey.labels[place]
    order = np.lexsort((survey.rows.draws, times, places))
    apart = survey.agreement(places)
    if np.mean(np.diff(actions[order]) != 0) > (1 - apart.chance) / 2 or apart.kappa > 0.6:
        return None
    fits = {n: survey.agreement(Periods(n)(times) * (places.max() + 1) + places) for n in _LENGTHS}
    kappas = {length: fit.kappa for length, fit in fits.items() if fit.sure and fit.kappa > _PURE}
    if not kappas:
        return None
    length = next(length for length, kappa in kappas.items() if kappa > max(kappas.values()) - 0.05)
    periods, words = Periods(length), f"each stretch of {_duration(length)}"
    steps = periods(times)
    steps, span = steps - (earliest := steps.min()), np.ptp(steps) + 1
    starts, usual = _usual_actions(steps + places * span, actions)
    begins = np.diff(usual, prepend=-1) != 0
    switches = begins[1:] & (np.diff(starts // span) == 0)
    if np.sort(np.bincount(usual[1:][switches], None, 2))[-2] < _FEWEST_SWITCHES * (
        1 + bool(place)
    ):
        return None  # one action before and another after is a change of odds
    if place is not None:
        words += f" in each {shown(place)}"
    elif np.mean(~begins) > apart.chance + 1 / np.sqrt(len(begins)):  # a draw lasted for several
        periods = Periods(cuts=tuple(((starts[begins][1:] + earliest) * length).tolist()))
        words = "each stretch with one action"
    note = (
        f"The action changes only from one stretch of {shown(design.time)} to another, as in a "
        f"switchback, so the unit is {words}. {_AFRESH}"
    )
    found = replace(design, assigned=PERIOD, unit=place, periods=periods)
    return fits[length].evidence, replace(found, notes=(*design.notes, note))


def _usual_actions(periods: Ints, actions: Ints) -> tuple[Ints, Ints]:
    """In order, the periods in which one action has nearly all rows, and those actions."""
    counted = pl.DataFrame({"period": periods, "action": actions}).group_by(pl.all()).len()
    usual = counted.filter(pl.col("len") > _PURE * pl.sum("len").over("period")).sort("period")
    return usual["period"].to_numpy(), usual["action"].to_numpy()


def _duration(seconds: float) -> str:
    size, word = next(p for p in ((DAY, "day"), (HOUR, "hour"), (60, "minute")) if seconds >= p[0])
    return f"{seconds / size:g} {word}{'s' * (seconds > size)}"


def _of_totals(design: Design, survey: Survey) -> Design:
    """Totals by day or segment hold separate draws. Those by user hold one draw each."""
    rows, counts = survey.rows, np.bincount(survey.rows.actions)
    assert rows.trials is not None
    keys: list[np.ndarray] = [
        survey.codes[name] for name in survey.columns if _is_key(survey, name)
    ]
    keys += [] if rows.times is None else [rows.times]
    cells = pl.DataFrame([*keys, rows.actions], orient="col")
    if keys and cells[:, :-1].is_duplicated().sum() > 0.8 * len(rows) and cells.is_unique().all():
        return design
    by_column = filter(None, (_by_column(design, survey, name) for name in survey.columns))
    if found := max(by_column, key=lambda pair: pair[0], default=None):
        return found[1]
    if counts.max() < _MANY_VALUES or rows.trials.max() == 1:
        return design
    note = (
        "No day or segment has a total for each action, so each total is taken as one unit, such "
        'as a user, whose trials go together. If each trial was drawn afresh, pass --unit "".'
    )
    return replace(design, assigned=UNIT, notes=(*design.notes, note))


def _is_key(survey: Survey, name: str) -> bool:
    """Whether its values have totals of several actions. A column of counts does so by chance."""
    codes, actions = survey.codes[name], survey.rows.actions
    if survey.agreement(codes).mixed < 0.6:
        return False
    is_text = survey.columns[name].cast(pl.Float64, strict=False).has_nulls()
    if is_text or name in survey.times or is_named_as_period(name):
        return True
    counts = np.zeros((codes.max() + 1, actions.max() + 1))
    np.add.at(counts, (codes, actions), 1)
    return bool(np.abs(counts - counts.mean(axis=1, keepdims=True)).sum() <= len(codes) / 10)
