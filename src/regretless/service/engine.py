"""The request path, free of HTTP. Whatever it returns is already on disk.

Each method takes a list, and gives each item its own result or the exception that refuses it.
"""

import asyncio
import logging
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from regretless.core.errors import InputError, listed, shown
from regretless.core.learner import Learner
from regretless.core.objective import PER_DECISION, Costs
from regretless.core.rewards import PLAIN
from regretless.core.single import read_context
from regretless.service import events, fairness
from regretless.service.batcher import Batcher
from regretless.service.deciding import PendingDecision, decide
from regretless.service.errors import NotFoundError, UnavailableError
from regretless.service.offers import ServedOffer, offer_from
from regretless.service.requests import Activation, AddressedReward, DecisionRequest
from regretless.service.served import ServedBandit, ServedBandits
from regretless.service.store import journal, usage
from regretless.service.store.crediting import NO_DECISION, AddReward
from regretless.service.store.database import Database
from regretless.service.store.journal import Receipt
from regretless.service.store.records import ID_PATTERN, MAX_ID_LENGTH, DecisionRecord, text_of
from regretless.service.times import time_of_event

REFRESH_SECONDS = 0.25
MAX_SCORED = 1_000_000  # actions × positions, over all the decisions of one request

_ID = re.compile(ID_PATTERN)
_UNHEALTHY_SECONDS = 2.0
_STALLED_SECONDS = 2.0
_USAGE_SECONDS = 0.05

_Result = TypeVar("_Result")


def only(results: Sequence[_Result | Exception]) -> _Result:
    """The result of a list of one."""
    if isinstance(result := results[0], Exception):
        raise result
    return result


class Engine:
    def __init__(self, database: Database) -> None:
        self.database, self.served = database, ServedBandits(database)
        self.batcher, self.large_requests = Batcher(self._write), fairness.LargeRequests()
        self._refreshed, self._failed = time.monotonic(), -_UNHEALTHY_SECONDS
        self._broken = False  # whether the database has failed since it last took a write

    @property
    def healthy(self) -> bool:
        now = time.monotonic()
        recovered = not self._broken and now - self._failed > _UNHEALTHY_SECONDS
        moving = self.batcher.stalled_seconds < _STALLED_SECONDS and now - self._refreshed < 30
        return recovered and moving

    async def bandit(self, name: str) -> ServedBandit:
        return self.served.loaded.get(name) or await asyncio.to_thread(self.served.load, name)

    async def decide(
        self, name: str, requests: Sequence[DecisionRequest | Exception]
    ) -> list[DecisionRecord | Exception]:
        bandit = await self.bandit(name)
        usual, scored, listed_here = len(bandit.settings.actions or ()), 0, 0
        for each in requests:
            if type(each) is DecisionRequest:
                scored += (len(each.actions) if each.actions else usual) * (each.count or 1)
                listed_here += len(each.actions or ())
        if scored > MAX_SCORED:
            raise InputError(
                f"One request can score at most {MAX_SCORED:,} actions, over all its decisions and "
                f"positions, not {scored:,}. Split the array."
            )
        if scored + fairness.OWN_ACTION * listed_here > fairness.LARGE_OFFERS:
            async with self.large_requests.turn(name):
                return await self._submit(bandit, _pending, requests)
        self.large_requests.note_small(name)
        return await self._submit(bandit, _pending, requests)

    async def reward(
        self, name: str, rewards: Sequence[AddressedReward | Exception]
    ) -> list[Receipt | Exception]:
        return await self._submit(await self.bandit(name), _reward, rewards)

    async def activate(
        self, name: str, activations: Sequence[Activation | Exception]
    ) -> list[Receipt | Exception]:
        return await self._submit(await self.bandit(name), _activation, activations)

    async def keep_fresh(self) -> None:
        while True:
            try:
                await asyncio.to_thread(self.served.refresh)
                self._refreshed = time.monotonic()
                if self._broken:  # a full disk still reads, and no caller may be left to try it
                    await asyncio.to_thread(self.database.try_writing)
                    self._broken = False
            except UnavailableError as error:
                self._note(error)
            except Exception:
                events.failure("refresh failed")
            await asyncio.sleep(REFRESH_SECONDS)

    async def keep_unblocked(self) -> None:
        while not self.database.is_sqlite:
            with suppress(UnavailableError):  # `keep_fresh` reports outages
                if ended := await asyncio.to_thread(self.database.end_frozen_transactions):
                    events.event("ended a frozen replica's sessions", logging.WARNING, count=ended)
            await asyncio.sleep(2 * REFRESH_SECONDS)

    async def _submit(
        self, bandit: ServedBandit, prepare: Callable[..., Any], items: Sequence[Any]
    ) -> list[Any]:
        jobs, size, refused = [], 0, 0
        for item in items:
            try:
                job = item if isinstance(item, Exception) else prepare(bandit, item)
            except InputError as error:
                job = error
            jobs.append(job)
            if type(job) is PendingDecision:
                size += job.size
            elif isinstance(job, Exception):
                refused += 1
        return jobs if refused == len(jobs) else await self.batcher.submit(bandit.key, jobs, size)

    def _write(self, jobs: list[Any]) -> list[Any]:
        now = time.time()
        pending = [job for job in jobs if type(job) is PendingDecision]
        try:
            self._read_usage({each.bandit for each in pending}, now)
            decided = decide(pending, now)
            steps = [decided[job] if type(job) is PendingDecision else job for job in jobs]
            writes = [step for step in steps if not isinstance(step, Exception)]
            answers = iter(journal.commit(self.database, writes, now))
        except UnavailableError as error:
            self._note(error)
            raise
        return [step if isinstance(step, Exception) else next(answers) for step in steps]

    def _read_usage(self, bandits: set[ServedBandit], now: float) -> None:
        """A replica learns what the others have used with each commit, so only after a pause."""
        for bandit in bandits:
            limited = bandit.experiment.limits(bandit.policy)
            if limited and abs(now - bandit.pacer.time) > _USAGE_SECONDS:
                with self.database.reading() as connection:
                    bandit.pacer.usage = usage.read(connection, bandit.key)

    def _note(self, error: UnavailableError) -> None:
        if time.monotonic() - self._failed > _UNHEALTHY_SECONDS:  # once an outage
            events.event("database unavailable", logging.ERROR, cause=str(error))
        self._failed, self._broken = time.monotonic(), True


def _pending(bandit: ServedBandit, request: DecisionRequest) -> PendingDecision:
    catalogue, actions, count = bandit.catalogue, request.actions, request.count
    if actions is None and catalogue is None:
        raise InputError("This bandit has no actions set, so the request must give them.")
    if isinstance(actions, dict) or (actions and isinstance(bandit.settings.actions, list)):
        catalogue = None  # it has no features to add
    offered = None if actions is None else text_of(actions)
    excluded = text_of(request.exclude) if request.exclude else None
    offer = offer_from(offered, excluded, catalogue)
    if count and count > len(offer.ids):
        raise InputError(f"count is {count}, but only {len(offer.ids)} actions are on offer.")
    policy = bandit.policy
    if count and count > 1 and isinstance(policy, Learner) and not policy.learns_rankings:
        raise InputError(f"{policy.name} cannot learn from rankings. Leave out count.")
    context = {} if request.context is None else request.context
    text = text_of(context)
    size = len(text) + 20 * len(offer.ids) * (count or 1)
    costs = text_of(request.costs) if request.costs else None
    if offered or excluded or costs:
        size += len(offered or "") + len(excluded or "") + len(costs or "") + offer.size
    return PendingDecision(
        bandit,
        read_context(context),
        offer,
        count,
        None if request.baseline is None else _baseline(request.baseline, offer, count or 1),
        _costs(bandit, request.costs, offer) if request.costs else None,
        _name("An id", request.id),
        _name("A unit", request.unit),
        not request.defer,
        text,
        catalogue.digest if catalogue else None,
        offered,
        costs,
        excluded,
        size,
    )


def _costs(bandit: ServedBandit, given: dict[str, Any], offer: ServedOffer) -> Costs:
    policy, known = bandit.policy, (PER_DECISION, *bandit.prices.objective.outcomes)
    if isinstance(policy, Learner) and not policy.weighs_costs:
        raise InputError(f"A request's costs need the default learner, not {policy.name}.")
    for cost in given.values():
        for name in cost if isinstance(cost, dict) else ():
            if name not in known or name == PLAIN:
                outcomes = listed(bandit.prices.objective.worth) or "one plain reward"
                raise InputError(
                    f"A cost is paid for each {shown(name)}, but this learns {outcomes}."
                )
    return offer.by_own_ids(given)


def _baseline(given: Any, offer: ServedOffer, count: int) -> list[int]:
    ids = given[:count] if isinstance(given, list) else [given]
    places = offer.parsed.position.indices(ids).tolist()
    if absent := [id for id, at in zip(ids, places, strict=True) if at < 0]:
        raise InputError(f"The baseline, {listed(absent)}, is not on offer: {listed(offer.ids)}.")
    if len(set(places)) < count:
        raise InputError(f"The baseline must be a list of {count} different actions, in order.")
    return list(places)


def _name(what: str, given: str | int | None) -> str | None:
    """A number is its text, as it will be in a path."""
    if given is None:
        return None
    if not _ID.fullmatch(str(given)):
        raise InputError(
            f"{what} is 1 to {MAX_ID_LENGTH} characters, none of them a control character."
        )
    return str(given)


def _key(bandit: ServedBandit, id: str | int) -> journal.Key:
    if not _ID.fullmatch(str(id)):
        raise NotFoundError(f"There is no decision {shown(id)}.")
    return bandit.key, str(id)


def _reward(bandit: ServedBandit, given: AddressedReward) -> AddReward:
    if (given.id is None) == (given.unit is None):
        raise InputError("A reward names its decision's `id` or else a `unit`, and not both.")
    objective, event = bandit.prices.objective, _name("An event's name", given.event)
    outcomes = objective.outcomes if objective.worth else ()
    if event is None and given.event_id is not None and len(outcomes) == 1:
        event = outcomes[0]  # so that it is known again if it comes with its name
    return AddReward(
        (bandit.key, NO_DECISION) if given.id is None else _key(bandit, given.id),
        float(given.value),
        event,
        given.action,
        _name("An event_id", given.event_id),
        _name("A unit", given.unit),
        time_of_event(given.time, time.time()),
        outcomes,
    )


def _activation(bandit: ServedBandit, given: Activation) -> journal.Activate:
    return journal.Activate(_key(bandit, given.id), bandit.wait)
