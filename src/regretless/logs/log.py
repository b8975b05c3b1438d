"""A log: its parts, what the first pass found, and the one way to pass over it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from regretless.core.arrays import Floats, Ints
from regretless.core.decision import Decisions
from regretless.core.errors import InputError, listed
from regretless.core.notes import Fingerprint, Sketch
from regretless.core.objective import Objective
from regretless.core.options import Range
from regretless.core.policy import Policy
from regretless.logs import feedback, overlap
from regretless.logs.by_unit import ByUnit
from regretless.logs.design import PERIOD, ROW, RUN, UNIT, Design
from regretless.logs.formats import FORMATS
from regretless.logs.options import ReadOptions
from regretless.logs.row_reader import RowReader
from regretless.logs.rows import Part, Rows, draws_for, joined
from regretless.logs.source import LogSource
from regretless.logs.summary import LogSummary, merged, summary_of
from regretless.tables.reading import first_rows

# Like `map`: it calls a function on each part, anywhere, and gives the results in order.
Run: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


@dataclass(frozen=True, repr=False)
class Log:
    """Checked decisions and their rewards. `read_log` makes one."""

    source: LogSource
    summary: LogSummary
    reading: RowReader
    open_again: Callable[..., "Log"]
    context: tuple[str, ...] | None = None  # None if the user named none and the format has none
    reward_range: Range | None = None  # of the plain reward, or of the payoff of named outcomes
    min_propensity: float | None = None
    randomized: bool = False  # at the same odds throughout
    observational: bool = False  # its propensities are estimates
    notes: tuple[str, ...] = ()  # what reading it showed, for the user
    run: Run = map

    def __len__(self) -> int:
        return self.summary.rows

    def __repr__(self) -> str:
        return f"Log({len(self):,} rows, {len(self.actions):,} actions)"

    @property
    def actions(self) -> list[str]:
        """Every action that was chosen or on offer, as text, sorted."""
        return list(self.reading.names)

    @property
    def options(self) -> ReadOptions:
        return self.source.options

    @property
    def parts(self) -> Sequence[Part]:
        return self.source.parts

    @property
    def own_contexts(self) -> bool:
        return self.source.own_contexts

    @property
    def spare(self) -> tuple[str, ...]:
        return self.source.spare

    @property
    def reward_name(self) -> str:
        return self.options.reward or ("payoff" if self.objective.worth else "reward")

    @property
    def design(self) -> Design:
        """How the test was run."""
        unit = self.options.unit or None
        return self.options.design or Design(UNIT if unit else ROW, unit)

    @property
    def unit(self) -> str | None:
        """What to call the group of rows that shared a draw, if rows did."""
        design = self.design
        named = " and ".join(filter(None, (design.unit, design.within))) or "total"
        return {ROW: None, PERIOD: PERIOD, RUN: RUN}.get(design.assigned, named)

    @property
    def strata(self) -> str | None:
        return self.design.strata or (self.options.offered if self.options.randomized else None)

    @property
    def advice(self) -> str | None:
        return self.options.advice

    @property
    def objective(self) -> Objective:
        return self.reading.objective

    @property
    def is_net(self) -> bool:
        """Whether a margin, a worth or a cost stands between the outcomes and the payoff."""
        aim = self.objective
        return bool(
            aim.worth or aim.margin != 1 or any(aim.costs.values()) or any(self.summary.paid)
        )

    @property
    def is_rate(self) -> bool:
        return self.summary.binary and not self.is_net

    @property
    def stated_range(self) -> Range | None:
        """Of the payoff."""
        if self.reward_range and self.objective.worth:
            low, high = sorted(self.objective.sign * end + 0.0 for end in self.reward_range)
            return low, high
        return self.reward_range and self.payoff_range(self.reward_range)

    def payoff_range(self, ends: Range = (0.0, 1.0)) -> Range:
        """Given that of each outcome."""
        paid = self.summary.paid
        gains, costs = (self.objective.before_costs if paid else self.objective).terms(self.actions)
        corners = gains[:, 0] * np.reshape(ends, (2, 1, 1))
        low, high = (pick(corners, axis=0).sum(axis=0) - costs[0] for pick in (np.min, np.max))
        return float(low.min() - max(paid or [0])), float(high.max() - min(paid or [0]))

    def with_objective(self, objective: Objective) -> "Log":
        """It must have the same outcomes."""
        return replace(self, reading=replace(self.reading, objective=objective))

    def objective_for(self, learner: Policy) -> Objective:
        """The learner's own, completed by the log's. A contradiction is refused."""
        own, logged = learner.objective, self.objective
        objective = own.completed_by(logged if own.is_plain else self.options.objective)
        if own.is_plain and logged.minimize and learner.notes.learned:
            raise InputError(
                "The model has learned with higher rewards as better, and this log takes lower "
                "ones as better. Teach a new model, or first assign this one's objective."
            )
        if logged.minimize and not objective.minimize:
            raise InputError("The log's bandit minimizes its reward, and this model maximizes it.")
        named = list(own.costs)
        if not all(map(np.array_equal, own.terms(named), objective.terms(named))) and (
            own.before_costs == objective.before_costs
        ):
            raise InputError(
                f"The costs {dict(self.options.objective.costs)} contradict the model's own, "
                f"{dict(own.costs)}. Leave them out, or first assign the model's."
            )
        if {*objective.outcomes} - {*logged.outcomes} and (logged.worth or objective.outcomes[1:]):
            has, wants = (listed(o.worth) or "one plain reward" for o in (logged, objective))
            raise InputError(f"The model learns {wants}, but the log was read with {has}.")
        return objective

    @property
    def ranked(self) -> bool:
        """Whether a row may be one position of a ranking."""
        return self.summary.ranked

    @property
    def recorded_propensities(self) -> bool:
        return not (self.randomized or self.observational)

    @cached_property
    def counts(self) -> Ints:
        """The rows of each action."""
        return np.array([self.summary.chosen[name] for name in self.reading.names], np.int64)

    @cached_property
    def shares(self) -> Floats:
        """Of each action, among the rows as they are weighted."""
        weighted = self.summary.weighted or self.summary.chosen
        return np.array([weighted[name] / weighted.total() for name in self.reading.names])

    @property
    def fingerprint(self) -> Fingerprint:
        """What a model keeps, so that it can tell this log again."""
        found, split = self.summary, [self.reading.seed, self.unit]
        return Fingerprint(rows=len(self), content=found.content, order=found.order, split=split)

    def sketch(self, earlier: Sketch | None) -> Sketch:
        """What a learner keeps, so that it can tell some of these rows again."""
        columns = overlap.sketched_columns(self.context)
        return overlap.added(earlier, columns, self.gather(partial(overlap.luck, columns), True))

    def opening(self, rows: int) -> Fingerprint:
        """The fingerprint that it had when it held only its first `rows` rows."""
        found, chunks = LogSummary(), self.chunks(context=False)
        while found.rows < rows < len(self):
            first = next(chunks).take(slice(rows - found.rows))
            found += summary_of(replace(first, propensities=None, offers=None))
        return replace(self, summary=found if found.rows else self.summary).fingerprint

    def has_columns(self, names: Sequence[str], text: Sequence[str]) -> bool:
        return {*names} <= {*(self.context or ())} and {*text} <= {*self.options.text}

    def reopen(self, **changes: Any) -> "Log":
        """`read_log` on the same rows, with some options changed."""
        return self.open_again(self.source.again, **{**vars(self.options), **changes})

    def with_columns(self, names: Iterable[str] = (), numbers: Iterable[str] = ()) -> "Log":
        """The same log, with these columns in each chunk's `extra`. `numbers` come as floats."""
        extra = {
            **dict.fromkeys(names, False),
            **self.options.extra,
            **dict.fromkeys(numbers, True),
        }
        log = self._with_options(extra=extra)
        return log.regrouped() if self.design.per_unit and any(extra.values()) else log

    def read_by(self, design: Design) -> "Log":
        """With other units or times. Whatever changes its rows or propensities needs `reopen`."""
        if replace(design, notes=()) == self.design:
            options = replace(self.options, design=design)
            return replace(self, source=self.source._replace(options=options))
        return self._with_options(design=design)

    def regrouped(self) -> "Log":
        """With each unit's first action, and its rows as one, as far as the design says."""
        reading = replace(self.reading, by_unit=None)
        chunks = (rows for part in enumerate(self.parts) for rows in reading.measured(part, False))
        numbers = tuple(name for name, numeric in self.options.extra.items() if numeric)
        by_unit = ByUnit.of(chunks, self.design.per_unit, numbers, bool(self.options.per_unit))
        return replace(self, reading=replace(reading, by_unit=by_unit))

    def with_only(self, names: Sequence[str]) -> "Log":
        """For a check: no context, and these columns in `extra`, whatever they hold."""
        text = () if self.source.again.typed else tuple(names)
        return self._with_options(context=(), extra=dict.fromkeys(names, False), text=text)

    def _with_options(self, **changes: Any) -> "Log":
        options = replace(self.options, **changes)
        return replace(self, source=FORMATS[options.format](self.source.again, options))

    def first_rows(self, names: Sequence[str], rows: int) -> pl.DataFrame:
        """Those columns of its table, as text."""
        (table,) = self.run(partial(first_rows, names=names, rows=rows), [self.source.again])
        return table  # type: ignore[no-any-return]

    def head(self, rows: int) -> Rows:
        """At most that many, in order and with no context."""
        (head,) = self.run(partial(_head, self.reading, rows), [(0, self.parts[0])])
        return head or next(self.chunks(context=False))

    def chunks(self, context: bool = True) -> Iterator[Rows]:
        """All rows, in order, in this process."""
        for numbered in enumerate(self.parts):
            yield from self.reading.chunks(numbered, context)

    def gather(self, summarize: Callable[[Rows], Any], context: bool = False) -> Any:
        """Every chunk's summary, merged within each part and then in the parts' order.

        `summarize` must be fit to send to another process. See `merged` for what it may return.
        """
        work = partial(_summarize_part, self.reading, summarize, context)
        return reduce(merged, self.run(work, list(enumerate(self.parts))), None)

    def sample(self, rows: float, context: bool = True) -> Rows:
        """About that many rows: those with the lowest draws, so units stay whole."""
        share = rows / len(self)
        while not len(found := joined(self.gather(partial(_below, share), context))):
            share *= 2  # a few large units may all have been missed
        return found

    def thinned(self, rows: Rows) -> Rows:
        """A sample that needs no weights: each row is kept in proportion to its own."""
        if rows.weights is None or not self.options.weight:
            return rows
        return rows.where(
            draws_for(rows.places, rows.seed + 2) * self.summary.heaviest < rows.weights
        )

    def feedback(self, learner: Policy) -> Iterator[tuple[Decisions, Any]]:
        """The rows as decisions with `learner`'s own ids, and their outcomes as written."""
        if self.options.over:
            raise InputError("A learner maximizes a mean, not a ratio, so leave out --over.")
        if self.own_contexts and self.summary.offered is not None:
            batches = feedback.as_offered(self.chunks(), learner)
        else:
            cells = len(self) * (len(self.context or ()) + 8)
            chunks = lambda: map(self.thinned, self.chunks())  # noqa: E731
            batches = feedback.shuffled(chunks, self.actions, cells, learner)
        return ((decisions, self.as_taught(learner, outcomes)) for decisions, outcomes in batches)

    def as_taught(self, learner: Policy, outcomes: Floats) -> Any:
        """Some rows' `outcomes` as `learner.learn_many` takes them."""
        names, wanted = self.objective.outcomes, learner.objective.outcomes
        if len(wanted) == 1:
            return outcomes[:, names.index(wanted[0]) if names[1:] else 0]
        return {name: outcomes[:, names.index(name)] for name in wanted}


def _summarize_part(
    reading: RowReader, summarize: Callable[[Rows], Any], context: bool, numbered: tuple[int, Part]
) -> Any:
    return reduce(merged, map(summarize, reading.chunks(numbered, context)), None)


def _head(reading: RowReader, most: int, numbered: tuple[int, Part]) -> Rows | None:
    return next((rows.take(slice(most)) for rows in reading.chunks(numbered, False)), None)


def _below(share: float, rows: Rows) -> list[Rows]:
    return [rows.where(rows.draws < share)]
