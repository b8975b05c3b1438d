"""Learning from files of results, each decision once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from regretless.campaign.decision_ids import (
    ADDED,
    batch_in,
    batches_of,
    read_ids,
)
from regretless.campaign.ledger import Ledger, differ, first_copies
from regretless.campaign.model import ModelFile
from regretless.campaign.repeats import refuse_repeat
from regretless.campaign.settings import REBUILD, Stated, restate
from regretless.core.actions import ActionLookup, read_offer
from regretless.core.arrays import Floats, Ints
from regretless.core.errors import InputError, listed
from regretless.core.files import PathLike
from regretless.core.learner import Learner
from regretless.evaluation.remembered import columns_read_by, dated_columns
from regretless.evaluation.shift import SAMPLED_ROWS, profiles_of, refuse_shift
from regretless.learners.limited import LimitedLearner
from regretless.logs.events import decided_at, with_events
from regretless.logs.log import Log
from regretless.logs.options import DROP, ReadOptions
from regretless.logs.reading import open_log
from regretless.logs.row_reader import RowReader
from regretless.logs.rows import Rows
from regretless.logs.summary import LogSummary, summary_of
from regretless.logs.terms import DECISION_ID
from regretless.logs.usable import candidates
from regretless.tables import column_names, open_table, scan_table
from regretless.tables.names import loose

_FEW_ACTIONS = 100


@dataclass
class Learned:
    created: bool
    rows: int = 0
    skipped: int = 0  # rows whose decisions the model had learned
    context: tuple[str, ...] | None = None
    notes: list[str] = field(default_factory=list)


def learn_files(
    model: PathLike,
    sources: Sequence[str],
    options: dict[str, Any],
    *,
    actions: list[str] | None,
    again: bool,
    rebuild: bool,
    forget: bool,
    partial: bool,
    accept_shift: bool,
) -> Learned:
    """`options` are those of `read_log`. Columns that `decide` added need not be named."""
    if forget and not rebuild:
        raise InputError("--forget goes with --rebuild.")
    options, is_table = dict(options), options["format"] == "table"
    stated = Stated(*(options.pop(name) for name in Stated._fields))
    if stated.worth and options["reward"]:
        raise InputError("--worth names the columns of the outcomes, so leave out --reward.")
    if not is_table and actions is None:
        actions = _actions_to_offer(open_log(sources[-1], **options))
    opened = ModelFile.open(model, actions)
    if not isinstance(opened.policy, Learner):
        raise InputError(
            f"{model} is a fixed policy, which does not learn. Use the learner.rgl that analyze "
            "may have written beside it, or give a new file name and --actions A,B,C."
        )
    earlier, earlier_rows = Ledger(dict(opened.ledger.batches)), _rows_learned(opened)
    taught, before = opened.policy, opened.policy.objective
    if rebuild:
        opened.forget_all()
    restate(opened.policy, stated, read_offer(opened.policy.actions), with_results=True)
    # The log gives the outcomes as written, and the learner alone applies the objective.
    options["worth_if_unnamed"] = named = opened.policy.objective.before_costs.worth or None

    wanted = [options["reward"]] if options["reward"] else list(named or ())
    files = [open_table(s, options["encoding"], wanted) if is_table else s for s in sources]
    batches = [batch_in(file) if is_table else None for file in files]
    if options["events"] is not None:
        asked = ReadOptions(**{**options, "unit": options["unit"] or opened.unit})
        joined = with_events(files, asked)  # type: ignore[arg-type]
        if all(batches) and not partial:
            opened.refuse_missing_batches(_batches_in(files), joined[0].outcomes.reach)
        files = [*joined]
        options |= asked.after_joining
    done = Learned(opened.stamp is None)
    ripe = [at for at, file in enumerate(files) if getattr(file, "has_rows", True)]
    for at in sorted(ripe, key=lambda at: batches[at] or ""):  # oldest first
        log = _open(opened, files[at], options, has_ids=batches[at] is not None)
        _learn(opened, log, sources[at], done, again, rebuild, accept_shift)
        _remember_columns(opened, log, named=options["context"] is not None)
        done.context = log.context
        done.notes += [n for n in (*log.notes, *_unoffered(opened, log)) if n not in done.notes]
    if isinstance(taught, LimitedLearner) and isinstance(opened.policy, LimitedLearner):
        taught.pacer.follow(opened.policy.objective.limits)
        opened.policy.pacer = taught.pacer  # what was spent stays spent, even after a rebuild
    if not partial and options["missing_reward"] != DROP:
        opened.ledger.refuse_lost_rows(earlier)
    if rebuild and not forget:
        lost = max(earlier.count_missing_from(opened.ledger), earlier_rows - done.rows)
        if lost > 0:
            raise InputError(
                f"These files lack {lost:,} rows that the model has learned, and it was not "
                "changed. Give all results so far, or pass --forget to go on without those."
            )
    if done.rows or opened.policy.objective != before:
        opened.save()
    return done


def _batches_in(files: Sequence[object]) -> set[str]:
    ids = (ids for file in files for ids in scan_table(file, text=[DECISION_ID], columns=[]))
    return {batch for each in ids for batch in batches_of(each[DECISION_ID]).drop_nulls().unique()}


def _actions_to_offer(log: Log) -> list[str]:
    """Where there are many and the offer changes, most were probably withdrawn long ago."""
    if len(log.actions) <= _FEW_ACTIONS or log.summary.offered is None:
        return log.actions
    last = [rows.offers[-1:] for rows in log.chunks(context=False) if rows.offers][-1]
    return list(last.kinds[0].ids)


def _rows_learned(opened: ModelFile) -> int:
    return sum(log["rows"] for log in opened.policy.notes.learned)


def _open(opened: ModelFile, source: object, options: dict[str, Any], has_ids: bool) -> Log:
    if options["format"] != "table":
        return open_log(source, **options)
    options, names = dict(options), {*map(loose, column_names(source))}
    if {"action", "probability"} <= names:
        options["action"] = options["action"] or "action"
        if not (options["propensity"] or options["randomized"] or options["estimate_propensity"]):
            options["propensity"] = "probability"
    for role, name in (("unit", opened.unit), ("offered", opened.policy.notes.offered)):
        if name and loose(name) in names:
            options[role] = options[role] or name
    if has_ids:  # they tell the time, and each row is a decision to be learned once
        options["time"], options["per_unit"] = options["time"] or "", ""
    if has_ids and opened.unit and opened.experiment.share(opened.policy):
        # Units that stay held out come to differ from the rest, so their context tells the action.
        options["check_influence"] = options["context"] is not None
    remembered, text = columns_read_by(opened.policy)
    ids = DECISION_ID if has_ids else None
    log = open_log(source, text=text, columns_if_unnamed=remembered, advice=ids, **options)
    if log.context is None:
        spare = tuple(name for name in log.spare if not has_ids or loose(name) not in ADDED)
        usable = candidates(replace(log, source=log.source._replace(spare=spare))).usable
        log = log.reopen(context=usable, check_influence=False)
    return log


def _learn(
    opened: ModelFile, log: Log, source: str, done: Learned, again: bool, rebuild: bool,
    accept_shift: bool,
) -> None:  # fmt: skip
    learner = opened.policy
    assert isinstance(learner, Learner)
    learner.notes.dated = dated_columns(learner, next(log.chunks()).table)
    earlier, new = [] if again else learner.notes.learned, np.ones(len(log), bool)
    if log.advice is not None:
        ids, rewards = _ids_and_rewards(log, source)
        if not again:
            new = _unlearned(opened.ledger, ids, rewards, source, rebuild)
        opened.ledger.add(ids.filter(new), rewards[new])
        earlier = [each for each in earlier if not each.get("has_ids")]
    done.rows += int(new.sum())
    done.skipped += int((~new).sum())
    if not new.any():
        return
    if log.advice is not None:
        log = _only(log, new, ids)
    bag, sequence = refuse_repeat(log, earlier, learner.objective.sign * learner.objective.margin)
    sample = None if log.own_contexts else log.sample(SAMPLED_ROWS).table
    if not accept_shift:
        refuse_shift(learner.notes.profiles, sample, source)
    learner.notes.profiles = profiles_of(sample, learner.notes.profiles)
    learner.learn_log(log)
    has_ids = log.advice is not None
    learner.notes.learned[-1].update({"bag": bag, "sequence": sequence, "has_ids": has_ids})


def _ids_and_rewards(log: Log, source: str) -> tuple[pl.DataFrame, np.ndarray]:
    ids, rewards, done = [], [], 0
    for rows in log.chunks(context=False):
        assert rows.advice is not None
        ids.append(read_ids(rows.advice, source, done))
        rewards.append(rows.totals)
        done += len(rows)
    return pl.concat(ids), np.concatenate(rewards)


def _unlearned(
    ledger: Ledger, ids: pl.DataFrame, rewards: np.ndarray, source: str, rebuild: bool
) -> np.ndarray:
    """Which rows are new. Refuses a decision that comes again with another reward."""
    is_first, learned = first_copies(ids, rewards[:, None]), ledger.rewards_of(ids)
    if (changed := np.flatnonzero(~np.isnan(learned) & differ(rewards, learned))).size:
        row = changed[0]
        fix = "Leave out the outdated file" if rebuild else f"To correct them, run {REBUILD}"
        raise InputError(
            f"In {source}, the reward has changed for {len(changed):,} decisions that the model "
            f"has already learned: row {row + 1:,} had {learned[row]:g}, and now has "
            f"{rewards[row]:g}. The model was not changed. {fix}."
        )
    new: np.ndarray = np.isnan(learned) & is_first
    return new


@dataclass(frozen=True)
class _KeptRows:
    """Some rows of a checked log, with what their ids tell, as the one part of another."""

    log: Log
    kept: np.ndarray
    times: Floats
    units: Ints | None
    label: str = "the results"

    def read(self, context: bool) -> Iterator[Rows]:
        done = 0
        for rows in self.log.chunks(context):
            own, done = slice(done, done + len(rows)), done + len(rows)
            times = self.times[own] if rows.times is None else rows.times
            units = rows.units if self.units is None else self.units[own]
            told = replace(rows, rewards=rows.totals, raw=None, times=times, units=units)
            yield told.where(self.kept[own])


def _only(log: Log, kept: np.ndarray, ids: pl.DataFrame) -> Log:
    units = None if ids["unit"].has_nulls() else ids["unit"].to_numpy()
    part = _KeptRows(log, kept, decided_at(ids["batch"]), units)
    summaries = (summary_of(rows) for rows in part.read(False) if len(rows))
    return replace(
        log,
        source=log.source._replace(parts=[part]),
        reading=RowReader(log.reading.seed, names=log.reading.names, objective=log.objective),
        summary=log.summary if kept.all() else sum(summaries, LogSummary()),
    )


def _remember_columns(opened: ModelFile, log: Log, named: bool) -> None:
    notes = opened.policy.notes
    if not log.own_contexts and (named or notes.columns is None):
        table = next(log.chunks()).table
        notes.columns = list(log.context or ())
        notes.text = [] if table is None else [c.name for c in table if c.dtype.to_python() is str]


def _unoffered(opened: ModelFile, log: Log) -> list[str]:
    own = ActionLookup(opened.policy.actions)
    others = listed(sorted(action for action in log.summary.chosen if action not in own))
    if others and log.summary.offered is None:
        return [f"The log has {others}, which the model offers only when --actions says so."]
    if others and opened.stamp is None:
        return [f"Unless it is given them, the model does not offer {others}."]
    return []
