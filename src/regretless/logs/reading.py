"""`read_log`."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from regretless.core.actions import ActionLookup
from regretless.core.errors import InputError, listed, shown
from regretless.core.objective import Costs, Worth
from regretless.logs import influence
from regretless.logs.cluster import OnCluster
from regretless.logs.detection.finding import find_design
from regretless.logs.exports import late_notes
from regretless.logs.formats import FORMATS
from regretless.logs.log import Log, Run
from regretless.logs.offers import OffersInStrata
from regretless.logs.options import DROP, ReadOptions
from regretless.logs.propensities import (
    ESTIMATE_FLOOR,
    ESTIMATED_FROM,
    AmongMeasured,
    Estimated,
    Shares,
    SharesInStrata,
)
from regretless.logs.row_checks import check_rows
from regretless.logs.row_reader import RowReader
from regretless.logs.rows import Part, Rows
from regretless.logs.summary import LogSummary, by_name, summary_of
from regretless.tables.lookalikes import lookalike_notes, quoted_value_notes


def read_log(
    source: Any,
    *,
    action: str | None = None,
    reward: str | None = None,
    worth: Worth | None = None,
    propensity: str | None = None,
    context: Iterable[str] | None = None,
    randomized: bool = False,
    estimate_propensity: bool = False,
    propensity_of: Any = None,
    strata: str | None = None,
    min_propensity: float | None = None,
    reward_range: tuple[float, float] | None = None,
    missing_reward: float | Literal["drop"] | None = None,
    trials: str | None = None,
    over: str | None = None,
    weight: str | None = None,
    offered: str | None = None,
    costs: Costs | None = None,
    margin: float = 1.0,
    minimize: bool = False,
    unit: str | None = None,
    per_unit: Literal["sum", "any", ""] | None = None,
    time: str | None = None,
    events: Any = None,
    wait: Any = None,
    as_of: Any = None,
    format: str = "table",
    encoding: str | None = None,
    seed: int = 0,
    cluster: Any = None,
    run: Run = map,
) -> Log:
    """Read and check a log of decisions, or raise an `InputError` that names the cause.

    Args:
        source: A file, a folder or glob of files, or a data frame.
        action: The column of the action taken. Its ids are read as text.
        reward: The column of what followed. Higher is better, unless `minimize`.
        worth: In place of `reward`: the columns of several outcomes, and what one of each is worth.
        propensity: The column of the probability with which that action was chosen.
        context: The columns that were known before the action was chosen.
        randomized: In place of `propensity`: actions were assigned at fixed odds.
        estimate_propensity: In place of `propensity`: guess it from the context. Results are
            then observational, and never certified.
        propensity_of: With two actions: `propensity` holds this one's probability on every row.
        strata: The column within each of whose values the odds and the offer were fixed.
            `""` says that they never changed, whatever the log suggests.
        min_propensity: The smallest probability that the logger ever gave an action.
        reward_range: The lowest and highest reward. By default it is fixed from a slice of rows.
        missing_reward: The reward of a row that has none. By default such a row is refused.
            `"drop"` leaves it out.
        trials: Where a row is a total, the column of its trials; `reward` counts the successes.
            `""` says that each row is one decision, whatever the log suggests.
        over: A column to divide by: the figures are the sum of the reward over the sum of this.
        weight: The column of one over the probability that a row was kept in the log.
        offered: The column that lists the actions which each row could have had.
        costs: What each action costs: an amount, or amounts by outcome. They come off the reward.
        margin: What one unit of the reward is worth.
        minimize: Lower is better. A cost then adds to the reward.
        unit: The column of the customer or household, where rows repeat or were assigned together.
            By default it is found from the data, and `""` says that there is none.
        per_unit: Compare each unit's `"sum"`, or whether it had `"any"` reward, or with `""` the
            rows as written. The default is rows, unless the action changes a unit's number of them.
        time: The column of when each decision was made. It too is found, unless it is `""`.
        events: Another table, which holds the outcomes. Each of its rows has a `decision_id`, or
            the `unit` and the `time`, and then goes to that unit's latest decision before it.
        wait: How long after a decision its events count, such as `"14d"`. Decisions whose wait is
            not over are left out.
        as_of: When the table of events ends. By default, at its latest time.
        format: `table`, or Vowpal Wabbit's `vw` or `dsjson`. Those two, and a table from
            `regretless export`, need no columns named.
        encoding: That of a text file, if it is not UTF-8.
        seed: Fixes which rows are held out.
        cluster: A Dask scheduler's address, or a client. Its workers then read the Parquet files,
            here and in `evaluate` and `analyze`.
        run: Like `map`; it runs each pass over the log's files, and may do so elsewhere.
    """
    return open_log(**locals())


def open_log(source: Any, *, cluster: Any = None, run: Run = map, **keywords: Any) -> Log:
    """`read_log`, with any of the `ReadOptions`."""
    options = ReadOptions(**keywords)
    if options.format not in FORMATS:
        raise InputError(f"The formats are {listed(FORMATS)}, not {shown(options.format)}.")
    if cluster is not None and options.events is not None:
        raise InputError("--events are joined on one machine, so leave out --cluster.")
    if cluster is not None:
        run = OnCluster.for_source(cluster, source, options.format)
    checks, is_new = options.check_influence, options.design is None
    opened = FORMATS[options.format](source, options)
    options, reading = opened.options, RowReader(options.seed, options.missing_reward)
    reading = replace(reading, objective=opened.objective)
    work = partial(_first_pass, reading, options, opened.own_contexts)
    found = sum(run(work, list(enumerate(opened.parts))), LogSummary())
    if not found.rows:
        cause = "no row has a reward" if found.missing else "it has no data rows"
        raise InputError(f"Cannot read {opened.label}: {cause}.")
    names = tuple(sorted(found.chosen.keys() | (found.offered or ())))
    if problems := options.objective.mismatches(names):
        raise InputError(problems[0].replace("the actions", "the log's actions"))
    notes = (*lookalike_notes(sorted(found.chosen)), *_missing(found, options))
    log = Log(
        opened,
        found,
        replace(reading, names=names),
        partial(open_log, run=run),
        context=_own_context(options.context, found) if opened.own_contexts else options.context,
        reward_range=options.reward_range,
        min_propensity=options.min_propensity,
        notes=(*late_notes(found.late), *opened.notes, *notes),
        run=run,
    )
    if log.design.regroups:
        log = _recounted(log.regrouped())
    log = _with_propensities(log)
    if opened.own_contexts:
        if options.per_unit or options.over or options.weight or options.offered:
            raise InputError(
                "--per-unit, --over, --weight and --offered are for tables of your own, and this "
                "log records its decisions itself."
            )
        if checks and opened.joined:  # its own context came first for certain, unlike these
            rows = influence.tested_rows(log)
            influence.refuse_late(log, rows, rows.contexts, among=opened.joined)
        return log
    if is_new:
        design = find_design(log)
        if design.regroups or design.strata != log.design.strata:
            return log.reopen(design=design)
        log = log.read_by(design)
    log = replace(log, notes=(*log.design.notes, *log.notes))
    return _with_context_checked(log) if checks and log.context and not log.observational else log


def _first_pass(
    reading: RowReader, options: ReadOptions, context: bool, numbered: tuple[int, Part]
) -> LogSummary:
    missing: Counter[str] = Counter()

    def check(rows: Rows) -> None:
        check_rows(rows, numbered[1].label, options, reading.objective.outcomes)
        if reading.missing_reward is not None:
            lacking = rows.actions[np.isnan(rows.rewards)]
            missing.update(by_name(rows, np.bincount(lacking, minlength=len(rows.names))))

    found = sum(map(summary_of, reading.measured(numbered, context, check)), LogSummary())
    return replace(found, missing=missing)


def _missing(found: LogSummary, options: ReadOptions) -> list[str]:
    if not (rows := found.missing.total()):
        return []
    if options.missing_reward != DROP:
        return [f"{rows:,} rows had no reward, and count as {options.missing_reward:g}."]
    shares = [
        f"{found.missing[name] / (found.missing[name] + found.chosen[name]):.0%} of {shown(name)}"
        for name in sorted(found.chosen | found.missing)
    ]
    return [
        f"{rows:,} rows had no reward and are left out"
        + ("" if options.trials else f": {', '.join(shares[:12])}{', …' * (len(shares) > 12)}")
        + ". The figures are for measured rows, and mislead if those differ from the rest."
    ]


def _with_propensities(log: Log) -> Log:
    options, reading = log.options, log.reading
    if (treated := options.propensity_of) is not None and not (
        len(log.actions) == 2 and treated in ActionLookup(log.actions)
    ):
        raise InputError(
            f"--propensity-of names one of two actions, but it is {shown(treated)}, and the log "
            f"has {listed(log.actions)}."
        )
    if options.estimate_propensity:
        return _with_estimates(log)
    if log.summary.strata:
        within = SharesInStrata.of(log.summary.strata, log.actions)
        compared = ~np.isnan(within.shares).any(axis=1) | (not options.randomized)
        if not (within.on_offer[compared].all() or options.offered):
            offers = OffersInStrata.of(within.strata, within.on_offer, log.actions)
            reading = replace(reading, offers=offers)
            log = replace(log, summary=replace(log.summary, offered=frozenset(log.actions)))
        log = replace(log, reading=reading)
        if options.randomized:
            least = within.shares[within.shares > 0].min(initial=1)
            log = replace(log, reading=replace(reading, propensities=within), min_propensity=least)
            log = replace(log, summary=replace(log.summary, smallest=least))
            why = f"not every action was tried at their value of {shown(log.strata)}"
            return log if compared.all() else _trimmed(log, why)
    if options.randomized:
        reading, least = (
            replace(reading, propensities=Shares(log.shares)),
            log.shares[log.shares > 0].min(),
        )
        return replace(log, reading=reading, randomized=True, min_propensity=least)
    missing = log.summary.missing if options.missing_reward == DROP and not options.trials else None
    if missing or options.over:
        all_rows = log.counts + np.array([(missing or Counter())[name] for name in log.actions])
        factors = log.shares * all_rows.sum() / np.maximum(all_rows, 1)
        least = factors[factors > 0].min()
        return replace(
            log,
            reading=replace(reading, propensities=AmongMeasured(factors)),
            summary=replace(log.summary, smallest=log.summary.smallest * least, calibration={}),
            min_propensity=log.min_propensity and log.min_propensity * least,
        )
    return log


def _recounted(log: Log) -> Log:
    summary = log.gather(summary_of, log.own_contexts) or LogSummary()
    return replace(log, summary=replace(summary, missing=log.summary.missing))


def _with_estimates(log: Log) -> Log:
    if not log.context:
        raise InputError(
            "--estimate-propensity needs --context: the columns on which the choice of action "
            "depended, all known before it was made."
        )
    model = Estimated.fit(log.sample(ESTIMATED_FROM))
    note = (
        "Observational, not certified: the propensities are estimates. If anything outside the "
        "context swayed both the action and the reward, or a context column came after the "
        "action, these figures are wrong and their intervals do not show it."
    )
    log = replace(
        log,
        reading=replace(log.reading, propensities=model, needs_context=True),
        observational=True,
        min_propensity=ESTIMATE_FLOOR,
        notes=(note, *log.notes),
    )
    return _trimmed(log, "hardly any row like them had another action") if model.trims else log


def _trimmed(log: Log, why: str) -> Log:
    """Without the rows that have no propensity."""
    kept = _recounted(replace(log, reading=replace(log.reading, trims=True)))
    left_out = f"{len(log) - len(kept):,} of {len(log):,} rows"
    if len(kept) < len(log) / 10:
        refusal = f"This log cannot tell which action is better. For {left_out}, {why}."
        raise InputError(" ".join([refusal, *log.design.notes]))
    note = f"{left_out} are left out, since {why}. The figures are for the rest."
    return replace(kept, notes=(*log.notes, *[note] * (len(kept) < len(log))))


def _with_context_checked(log: Log) -> Log:
    rows = influence.tested_rows(log)
    if not log.options.over:
        influence.refuse_late(log, rows, rows.contexts)
    if rows.table is not None and log.source.again.typed:
        log = replace(log, notes=(*log.notes, *quoted_value_notes(rows.table.head(1000))))
    return log


def _own_context(asked: tuple[str, ...] | None, found: LogSummary) -> tuple[str, ...]:
    def has(name: str) -> bool:
        starts = (f"{name}.", f"{name}[")
        return any(field == name or field.startswith(starts) for field in found.fields)

    if absent := [n for n in asked or () if not (has(n) or has(n.removeprefix("context.")))]:
        raise InputError(f"No context in the log has {listed(absent)}.")
    return tuple(sorted(found.fields))
