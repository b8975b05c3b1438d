"""Drawing actions for a batch of requests.

Each request is either held out, and follows the control, or follows the model. The control is the
baseline, or else uniform play. The logged probability is that of the mixture of the two.
"""

import secrets
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from regretless.core.arrays import Floats, Ints
from regretless.core.contexts import Contexts, stacked
from regretless.core.errors import InputError, listed
from regretless.core.kernel import kernel
from regretless.core.objective import Costs
from regretless.core.ranking import Ranker
from regretless.core.sampling import pick, pick_rows, settle_seed
from regretless.service.offers import ServedOffer
from regretless.service.served import ServedBandit
from regretless.service.store.journal import Insert
from regretless.service.store.records import DecisionRecord, packed, text_of
from regretless.service.store.schema import WAITING


@dataclass(slots=True, eq=False)
class PendingDecision:
    """A request that has been checked. Its text fields are JSON, but for `id` and `unit`."""

    bandit: ServedBandit
    parsed: Contexts
    offer: ServedOffer
    count: int | None
    baseline: list[int] | None  # the request's own, as indices in the offer
    costs: Costs | None  # the same, by the ids of the offer
    id: str | None
    unit: str | None
    active: bool
    context: str
    catalogue: str | None
    offered: str | None
    given_costs: str | None
    excluded: str | None
    size: int  # roughly, in bytes, once it is decided


class _Drawn(NamedTuple):
    chosen: Ints  # (rows, positions)
    probabilities: Floats  # (rows, positions, actions)
    held_out: Any
    weights: Floats  # NaN where the baseline was not on offer


def decide(pending: Sequence[PendingDecision], now: float) -> dict[Any, Insert | Exception]:
    groups = defaultdict(list)
    for each in pending:
        groups[each.bandit, each.offer, each.count].append(each)
    results: dict[Any, Insert | Exception] = {}
    for group in groups.values():
        try:
            results.update(zip(group, _inserts(group, _draw(group), now), strict=True))
        except Exception as error:
            if len(group) == 1:
                results[group[0]] = error
                continue
            for half in (group[: len(group) // 2], group[len(group) // 2 :]):
                results |= decide(half, now)  # a bad request must not fail the others
    return results


def _draw(group: Sequence[PendingDecision]) -> _Drawn:
    bandit, offer, rows = group[0].bandit, group[0].offer, len(group)
    contexts, positions = stacked([each.parsed for each in group]), group[0].count or 1
    control = _control(group, contexts)
    share, usable = _shares(group, control)
    model, costs = control, None
    if bandit.model.policy.weighs_costs:
        costs = bandit.prices.by_row([each.costs for each in group])
    if share.min() < 1:
        model = bandit.model.ranker(contexts, offer.parsed, positions, costs)

    # The seed comes from the operating system, never from a model that replicas share.
    seed = settle_seed(None)
    held_out = _held_out(group, share, seed)
    chosen = np.empty((rows, positions), np.int64)
    probabilities, weights = np.empty((rows, positions, len(offer.ids))), np.ones(rows)
    for position in range(positions):
        placed = chosen[:, :position].copy()
        theirs, ours = np.ascontiguousarray(control(placed)), np.ascontiguousarray(model(placed))
        _mix(theirs, ours, share, held_out, position, seed, probabilities, chosen, weights)
    by_unit = [row for row, each in enumerate(group) if each.unit is not None]
    if by_unit and 0 < bandit.holdout < 1:  # what a unit saw earlier counts, so arms are compared
        weights[by_unit] = held_out[by_unit] / bandit.holdout
    weights[~usable] = np.nan
    return _Drawn(chosen, probabilities, held_out, weights)


@kernel
def _mix(
    theirs: Floats, ours: Floats, share: Floats, held_out: Any, position: int, seed: int,
    probabilities: Floats, chosen: Ints, weights: Floats,
) -> None:  # fmt: skip
    """Draw one position from the control's probabilities or the model's, and log their mixture."""
    for row in range(len(chosen)):
        control, model, mixture = theirs[row], ours[row], probabilities[row, position]
        _or_uniform(control, chosen[row, :position])
        _or_uniform(model, chosen[row, :position])
        given_placed = min(share[row] * weights[row], 1.0)  # that it was held out
        for action in range(len(mixture)):
            mixture[action] = given_placed * control[action] + (1 - given_placed) * model[action]
        drawn = pick(control if held_out[row] else model, seed, (position + 1) * len(chosen) + row)
        chosen[row, position] = drawn
        weights[row] *= control[drawn] / mixture[drawn]


@kernel
def _or_uniform(probabilities: Floats, placed: Ints) -> None:
    for probability in probabilities:
        if probability:
            return
    for action in range(len(probabilities)):
        probabilities[action] = 1 / (len(probabilities) - len(placed))
    for action in placed:
        probabilities[action] = 0.0


def warm_up() -> None:
    """Compile or load the kernels."""
    ones, one, chosen = np.ones((1, 1)), np.ones(1), np.empty((1, 1), np.int64)
    pick_rows(ones, 0, 0, chosen[0])
    _mix(ones, ones, one, one > 0, 0, 0, ones[None], chosen, one)


def _shares(group: Sequence[PendingDecision], control: Ranker) -> tuple[Floats, Any]:
    """Each request's probability of being held out, and whether the control can decide it."""
    bandit, rows, positions = group[0].bandit, len(group), group[0].count or 1
    usable = _can_fill(control, rows, positions) if bandit.baseline else np.ones(rows, bool)
    if not (bandit.fell_back or bandit.holdout == 1):
        return bandit.holdout * usable, usable
    has_baseline = usable & [bool(bandit.baseline or each.baseline) for each in group]
    if bandit.holdout == 1 and not has_baseline.all():
        raise InputError(_no_baseline(bandit, group[0].offer, positions))
    return np.where(has_baseline, 1.0, bandit.holdout * usable), usable


def _control(group: Sequence[PendingDecision], contexts: Contexts) -> Ranker:
    """A request's own baseline, or the bandit's. With neither a row is all 0."""
    baseline, offer = group[0].bandit.baseline, group[0].offer
    own = [(row, each.baseline) for row, each in enumerate(group) if each.baseline]
    default = baseline.ranker(contexts, offer.parsed, group[0].count or 1) if baseline else None

    def after(placed: Ints) -> Floats:
        found = default(placed) if default else np.zeros((len(group), len(offer.ids)))
        if own:
            rows = [row for row, _ in own]
            found[rows] = 0.0
            found[rows, [order[placed.shape[1]] for _, order in own]] = 1.0
            np.put_along_axis(found, placed, 0.0, axis=1)
        return found

    return after


def _can_fill(control: Ranker, rows: int, positions: int) -> Any:
    placed, able = np.empty((rows, 0), np.int64), np.ones(rows, bool)
    for _ in range(positions):
        found = control(placed)
        able &= found.any(axis=1)
        np.put_along_axis(found, placed, -1.0, axis=1)  # a row of 0s must not take one again
        placed = np.column_stack([placed, found.argmax(axis=1)])
    return able


def _held_out(group: Sequence[PendingDecision], share: Floats, seed: int) -> Any:
    arm, shares = np.empty(len(group), np.int64), np.empty((len(group), 2))
    shares[:, 0], shares[:, 1] = share, 1 - share
    pick_rows(shares, seed, 0, arm)
    held_out, salt = arm == 0, group[0].bandit.salt
    for row, each in enumerate(group):
        if each.unit is not None:
            held_out[row] = (xxh3_64_intdigest(each.unit.encode(), salt) >> 11) < share[row] * 2**53
    return held_out


def _no_baseline(bandit: ServedBandit, offer: ServedOffer, positions: int) -> str:
    cause = "there is none. Send `baseline`, or set one"
    if bandit.baseline:
        need = "its action" if positions == 1 else f"{positions} of its actions"
        cause = f"{listed(offer.ids)} does not offer {need}. It has "
        cause += listed(bandit.baseline.policy.actions)
    return f"With holdout 1 every decision is the baseline's, but {cause}."


def _inserts(group: Sequence[PendingDecision], drawn: _Drawn, now: float) -> list[Insert]:
    bandit, offer, ranked = group[0].bandit, group[0].offer, group[0].count is not None
    settings, ids, prices = bandit.settings, offer.ids, bandit.prices
    # The baseline alone says nothing about the learner, and it overrides what a unit had before.
    baseline_only = bandit.fell_back or bandit.holdout == 1
    epoch, due = 0 if baseline_only else bandit.epoch, now + bandit.wait
    since = now - settings.sticky_seconds if settings.sticky_seconds else None
    # Ids that rise with time keep the index's writes together.
    stem, inserts = f"{int(now * 1000):012x}{secrets.token_hex(4)}", []
    tails = secrets.token_hex(4 * len(group))
    texts = {at: text_of(ids[at]) for at in set(drawn.chosen[:, 0].tolist())}
    usual = {at: prices.stored([ids[at]], None) for at in texts}
    columns = zip(group, *(part.tolist() for part in drawn), strict=True)
    for row, (each, chosen, own, held_out, weight) in enumerate(columns):
        id, top = each.id or f"{stem}{row:04x}{tails[8 * row : 8 * row + 8]}", chosen[0]
        weight, repeats, ranking = weight if weight == weight else None, None, None
        if ranked:
            ranking = text_of([(ids[at], p[at]) for at, p in zip(chosen, own, strict=True)])
        baseline = text_of([ids[at] for at in each.baseline]) if each.baseline else None
        cost, priced = usual[top]
        if ranked or each.costs:
            cost, priced = prices.stored([ids[at] for at in chosen], each.costs)
        # By position, since so many keywords would take a tenth of an array's time.
        record = DecisionRecord(
            bandit.key, id, WAITING, now, due, each.size, each.active, settings.default_reward,
            each.unit, repeats, held_out, bandit.holdout, weight, epoch, bandit.version, cost,
            own[0][top], each.catalogue, texts[top], ranking, priced, each.offered,
            each.given_costs, each.excluded, baseline, packed(own if ranked else own[0]),
            each.context,
        )  # fmt: skip
        sticks = None if baseline_only and held_out else since
        key, fresh_id = (bandit.key, id), each.id is None
        inserts.append(Insert(key, record, offer, fresh_id, sticks, prices, each.costs))
    return inserts
