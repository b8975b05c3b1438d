"""From checked requests to the records of their decisions, by way of the experiment."""

import secrets
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from regretless.core.contexts import Contexts, stacked
from regretless.core.objective import Costs
from regretless.core.pacing import Pacer
from regretless.experiment.assigning import Assigned, Requests, assign
from regretless.service.limits import Forecast
from regretless.service.offers import ServedOffer
from regretless.service.served import ServedBandit
from regretless.service.store.journal import Insert
from regretless.service.store.records import DecisionRecord, packed, text_of
from regretless.service.store.schema import WAITING

_BY_ROW = attrgetter("unit", "baseline", "costs")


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


def decide(pending: Sequence[PendingDecision], now: float) -> dict[Any, Insert | Exception]:
    groups = defaultdict(list)
    for each in pending:
        groups[each.bandit, each.offer, each.count].append(each)
    results: dict[Any, Insert | Exception] = {}
    for group in groups.values():
        try:
            results.update(zip(group, _inserts(group, _draw(group, now), now), strict=True))
        except Exception as error:
            if len(group) == 1:
                results[group[0]] = error
                continue
            for half in (group[: len(group) // 2], group[len(group) // 2 :]):
                results |= decide(half, now)  # a bad request must not fail the others
    return results


def _draw(group: Sequence[PendingDecision], now: float) -> Assigned:
    bandit, (units, baselines, costs) = group[0].bandit, zip(*map(_BY_ROW, group), strict=True)
    contexts, positions = stacked([each.parsed for each in group]), group[0].count or 1
    by_row = bandit.prices.by_row(costs) if bandit.policy.weighs_costs else None
    requests = Requests(contexts, group[0].offer.parsed, positions, units, baselines, by_row, now)
    return assign(bandit.experiment, bandit.policy, requests, bandit.pacer, bandit.fell_back)


def _forecasts(pacer: Pacer, drawn: Assigned) -> Sequence[Forecast | None]:
    rows, outlook = len(drawn.chosen), drawn.outlook
    if outlook is None:
        return [None] * rows
    closed, uses = pacer.closed(outlook), outlook.used_by(drawn.chosen[:, 0])[0].T.tolist()
    gone = [[]] * rows if closed is None else [np.flatnonzero(row).tolist() for row in closed]
    return [Forecast(pacer, *each, pacer.limits) for each in zip(uses, gone, strict=True)]


def _inserts(group: Sequence[PendingDecision], drawn: Assigned, now: float) -> list[Insert]:
    bandit, offer, ranked = group[0].bandit, group[0].offer, group[0].count is not None
    settings, ids, prices = bandit.settings, offer.ids, bandit.prices
    holdout = bandit.holdout
    # The baseline alone says nothing about the learner, and it overrides what a unit had before.
    baseline_only = bandit.fell_back or holdout == 1
    epoch, due = 0 if baseline_only else bandit.epoch, now + bandit.wait
    since = now - settings.sticky_seconds if settings.sticky_seconds else None
    # Ids that rise with time keep the index's writes together.
    stem, inserts = f"{int(now * 1000):012x}{secrets.token_hex(4)}", []
    tails = secrets.token_hex(4 * len(group))
    texts = {at: text_of(ids[at]) for at in set(drawn.chosen[:, 0].tolist())}
    usual = {at: prices.usual(ids[at]) for at in texts}
    columns = zip(
        group, *(part.tolist() for part in drawn[:4]), _forecasts(bandit.pacer, drawn), strict=True
    )
    for row, (each, chosen, own, held_out, weight, forecast) in enumerate(columns):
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
            each.unit, repeats, held_out, holdout, weight, epoch, bandit.version, cost,
            own[0][top], each.catalogue, texts[top], ranking, priced, each.offered,
            each.given_costs, each.excluded, baseline, packed(own if ranked else own[0]),
            each.context,
        )  # fmt: skip
        sticks = None if baseline_only and held_out else since
        key, fresh_id = (bandit.key, id), each.id is None
        inserts.append(Insert(key, record, offer, fresh_id, sticks, prices, each.costs, forecast))
    return inserts
