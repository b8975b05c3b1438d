"""An action for each row of a table."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path

import polars as pl

from regretless.campaign.customers import Customers, CustomerTable
from regretless.campaign.decision_ids import ADDED, new_batch, write_ids
from regretless.campaign.earlier_output import keep_copy, refuse_pending
from regretless.campaign.model import ModelFile, stamp_of
from regretless.campaign.settings import Requested, Stated, on_offer, restate
from regretless.core.actions import Offer, action_text, read_offer
from regretless.core.contexts import Contexts
from regretless.core.errors import InputError, renumbered
from regretless.core.files import PathLike, as_path, replacing
from regretless.core.frames import read_contexts
from regretless.core.learner import Learner
from regretless.core.model_file import encode
from regretless.core.usage import LimitStatus
from regretless.evaluation.remembered import dated_columns
from regretless.evaluation.shift import profiles_of, refuse_shift
from regretless.experiment.batches import BatchAssigner
from regretless.experiment.design import unit_hashes
from regretless.learners.limited import LimitedLearner
from regretless.logs.events import decided_at
from regretless.logs.terms import PAYOFF_TERMS, terms_by_action
from regretless.tables.files import SEPARATORS, extension
from regretless.tables.writing import table_path, write_draft


@dataclass
class DecidedBatch:
    name: str
    context: list[str]
    model: ModelFile
    counts: Counter[str] = field(default_factory=Counter)
    held_out: int = 0
    kept: Path | None = None  # a copy of the file that the output replaced

    @property
    def limits(self) -> list[LimitStatus]:
        policy = self.model.policy
        return policy.limits() if isinstance(policy, LimitedLearner) else []


def decide_file(
    model: PathLike,
    source: str,
    out: PathLike,
    *,
    actions: list[str] | None,
    context: list[str] | None,
    requested: Requested,
    stated: Stated,
    replace: bool,
    accept_shift: bool,
    encoding: str | None,
) -> DecidedBatch:
    """Write the table `source` to `out`, with a decision in each row.

    `actions` are on offer this time, and create the model if there is none. A learner remembers
    what was `requested` and `stated`, and its context columns: at first, all unless some are named.
    """
    target = table_path(out)
    target_stamp, opened = stamp_of(target), ModelFile.open(model, actions)
    policy, notes, before = opened.policy, opened.policy.notes, _remembered(opened)
    offer = read_offer(policy.actions if actions is None else actions)
    opened.experiment = requested.applied_to(opened.experiment, offer)
    opened.unit = opened.unit if requested.unit is None else requested.unit or None
    notes.offered = notes.offered if requested.offered is None else requested.offered or None
    restate(policy, stated, offer, with_results=False)

    table = CustomerTable(source, encoding, policy, context, opened.unit, notes.offered)
    if target in [as_path(path).resolve() for path in (model, *table.paths)]:
        raise InputError("--out would overwrite the model or the contexts. Give another name.")
    chunks = table.chunks(as_written=extension(target) in SEPARATORS)
    first = next(chunks)
    notes.dated = dated_columns(policy, first.contexts)
    if not replace and (isinstance(policy, Learner) or opened.experiment.share(policy)):
        refuse_pending(target, opened.ledger)
    columns = list(table.context.values())
    batch = DecidedBatch(new_batch(), columns, opened)

    with replacing(target) as file:
        decided = _with_decisions(batch, offer, chain([first], chunks))
        write_draft(decided, file, target, table.numbers)
        file.flush()
        if accept_shift:
            notes.profiles = profiles_of(table.sample, notes.profiles)
        else:
            refuse_shift(notes.profiles, table.sample, source)
            notes.profiles = profiles_of(table.sample) | notes.profiles
        # The last of all that can fail comes while the output is still a draft.
        if stamp_of(target) != target_stamp:
            raise InputError(f"{out} changed during this run, and was left so.")
        if isinstance(policy, Learner):
            notes.columns = columns
            notes.text = [c.name for c in first.contexts if c.dtype == pl.String]
            has_changed = accept_shift or policy.objective.limits or _remembered(opened) != before
            has_changed = has_changed or opened.stamp is None
            if has_changed or opened.unit:
                latest = opened if has_changed else ModelFile.open(model, None)  # runs may overlap
                latest.sent += [batch.name] if opened.unit else []
                latest.save()
        batch.kept = keep_copy(target)
    return batch


def _remembered(opened: ModelFile) -> object:
    notes, experiment = opened.policy.notes, encode(opened.experiment.state())
    columns = notes.columns, notes.text, notes.dated, opened.unit, notes.offered
    return columns, experiment, opened.policy.objective


def _with_decisions(
    batch: DecidedBatch, offer: Offer, chunks: Iterator[Customers]
) -> Iterator[pl.DataFrame]:
    model = batch.model
    assigner = BatchAssigner(
        model.experiment, model.policy, offer, decided_at(pl.Series([batch.name]))[0]
    )
    names = pl.Series([action_text(action) for action in assigner.offer.ids])
    terms = pl.Series(terms_by_action(model.policy.objective, names.to_list()))
    is_whole = assigner.is_limited or model.unit is not None
    for together in [list(chunks)] if is_whole else ([chunk] for chunk in chunks):
        units = [unit for chunk in together for unit in chunk.units or ()] or None
        offered = [ids for chunk in together for ids in chunk.offered or ()]
        for action in {action for ids in set(offered) for action in ids}:
            on_offer(offer, action, "The offered action")
        rows = sum(len(chunk.cells) for chunk in together)
        assigned = assigner.assign(partial(_contexts, together), rows, units, offered)
        for chunk in together:
            start = chunk.rows_before - together[0].rows_before
            actions, probabilities, held = assigned.take(slice(start, start + len(chunk.cells)))
            hashes = None if chunk.units is None else unit_hashes(chunk.units)
            ids = write_ids(batch.name, chunk.rows_before, len(actions), hashes)
            columns = names[actions], probabilities, ids, held, terms[actions]
            added = pl.DataFrame(dict(zip(ADDED, columns, strict=True)))
            batch.counts.update(dict(added["action"].value_counts().iter_rows()))
            batch.held_out += int(held.sum())
            yield chunk.cells.hstack(added.drop([PAYOFF_TERMS] * model.policy.objective.is_plain))


def _contexts(chunks: list[Customers], at_once: int) -> Iterator[Contexts]:
    for chunk in chunks:
        for start in range(0, len(chunk.cells), at_once):
            rows = min(at_once, len(chunk.cells) - start)
            given = chunk.contexts.slice(start, rows) if chunk.contexts.width else [None] * rows
            try:
                yield read_contexts(given)
            except InputError as error:
                first = chunk.rows_before + start + 1
                raise renumbered(error, lambda row: f"{first + row:,}") from None  # noqa: B023
