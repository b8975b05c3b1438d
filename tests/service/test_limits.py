"""Budgets, guardrails and caps, across replicas and restarts."""

import numpy as np
import pytest

import regretless as rl
from regretless.service.store import usage

HOUR = 3_600


def statuses(service):
    with service.database.reading() as connection:
        return usage.statuses(connection, service.row(), service.clock.now)


def visit(replica, rng, rates, requests):
    """Returns each decision's action, and the events that followed it."""
    made = replica.ok("POST", "shop/decisions", requests)
    events = [[e for e, rate in rates[m["action"]].items() if rng.random() < rate] for m in made]
    rewards = [
        {"id": each["id"], "event": event, "value": 1}
        for each, own in zip(made, events, strict=True)
        for event in own
    ]
    replica.ok("POST", "shop/rewards", rewards)
    return [(each["action"], own) for each, own in zip(made, events, strict=True)]


@pytest.mark.slow
def test_replicas_share_an_hourly_budget_that_outlasts_them(start, url):
    replicas, rng = [start(url), start(url)], np.random.default_rng(0)
    replicas[0].create(margin=20, costs={"b": 1}, budget={"per_hour": 200}, holdout=0.1)
    rates, spent = {"a": {None: 0.1}, "b": {None: 0.5}}, np.zeros((2, 30))
    for turn in range(spent.size):
        if turn % 20 == 10:
            replicas[0] = start(url)  # as after a crash
        spent.flat[turn] = sum(
            a == "b" for a, _ in visit(replicas[turn % 2], rng, rates, [{}] * 30)
        )
        if turn == spent.size - 1:
            (status,) = statuses(replicas[0])
        replicas[1].wait(HOUR / 30)
        replicas[0].engine.served.refresh()
    assert spent.sum(axis=1) == pytest.approx(200, abs=10)
    assert spent[1, 15:].sum() == pytest.approx(100, abs=25)
    assert (status.used, 3 < status.price < 12) == (spent[1].sum(), True)


def test_once_it_is_spent_what_costs_leaves_the_offer_even_for_a_unit_that_had_it(service):
    service.create(costs={"b": 1}, budget={"per_day": 5}, baseline="b", holdout=0.9)
    service.create(sticky_seconds=HOUR)
    assert statuses(service)[0].used == 0
    unit = next(n for n in range(20) if service.decide(unit=n, id=n)["action"] == "b")
    service.decide(unit=unit, id=unit)  # a retry, which costs nothing
    assert [service.decide(unit=unit)["action"] for _ in range(6)] == [*"bbbbaa"]
    assert service.stored(service.decide()["id"])["probabilities"] == [1, 0]
    assert statuses(service)[0].used == 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "used"),
    [
        ({"guardrails": {"leave": 0.1}}, lambda _, events: "leave" in events),
        ({"max_share": {"b": 0.1}}, lambda action, _: action == "b"),
        (
            {"costs": {"b": {"sale": 1}}, "budget": {"per_decision": 0.1}},
            lambda action, events: action == "b" and "sale" in events,
        ),
    ],
)
def test_a_limit_on_a_mean_is_used_and_kept(service, limit, used):
    service.create(worth={"sale": 10, "leave": 0}, **limit)
    rates = {"a": {"sale": 0.1, "leave": 0.02}, "b": {"sale": 0.5, "leave": 0.3}}
    rng, uses = np.random.default_rng(1), []
    for _ in range(40):
        uses += [used(*each) for each in visit(service, rng, rates, [{}] * 150)]
        service.wait()
    assert 0.07 < np.mean(uses) < 0.106
    assert statuses(service)[0].used == pytest.approx(np.mean(uses))
    assert service.status()["lift"]["decisions"] == 6_000


def test_a_limit_that_would_not_be_kept_is_refused(service, tmp_path):
    rl.Always("a").save(path := tmp_path / "fixed.rgl")
    fixed = {"model": str(path), "budget": {"per_day": 1}}
    assert "needs the default learner" in service.refused("PUT", "shop", fixed)
    assert "per_hour" in service.refused("PUT", "shop", {"budget": {"per_week": 1}})
    service.create(budget={"per_day": 1})
    assert "not rankings" in service.refused("POST", "shop/decisions", {"count": 2})
