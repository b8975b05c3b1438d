"""The library, a campaign and the service agree on what an objective means."""

import tempfile
from collections import Counter
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command import regretless
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import regretless as rl

ACTIONS, OUTCOMES, ROWS = ["a", "b", "c"], ["click", "sale", "leave"], 400
FLAG_OF = {"per_decision": ""} | {name: f":{name}" for name in OUTCOMES}


@st.composite
def problems(draw):
    """An objective's keywords, and each action's mean of each outcome."""
    amounts = st.sampled_from([0.5, 2, 5, 12])
    names = draw(st.sampled_from([[], OUTCOMES[:2], OUTCOMES]))
    objective = {"minimize": draw(st.booleans())}
    if names:
        objective["worth"] = {n: draw(amounts) * (-1 if n == "leave" else 1) for n in names}
    else:
        objective["margin"] = draw(amounts)
    cost = st.dictionaries(st.sampled_from(["per_decision", *names]), amounts, min_size=1)
    objective["costs"] = draw(st.dictionaries(st.sampled_from(ACTIONS), cost))
    means = {name: draw(st.permutations([0.5, 1.0, 2.0])) for name in names or ["reward"]}
    return objective, means


def true_payoffs(objective, means):
    """Worked out apart from the product."""
    sign = -1 if objective["minimize"] else 1
    worth = objective.get("worth") or {"reward": objective["margin"]}
    payoffs = {}
    for at, action in enumerate(ACTIONS):
        cost = objective["costs"].get(action, {})
        gains = [(sign * worth[n] - cost.get(n, 0)) * means[n][at] for n in means]
        payoffs[action] = sum(gains) - cost.get("per_decision", 0)
    return payoffs


def outcomes_of(actions, means):
    at, rng = [ACTIONS.index(action) for action in actions], np.random.default_rng(0)
    return {n: np.take(means[n], at) + rng.uniform(-0.03, 0.03, len(at)) for n in means}


def commonest(actions):
    return Counter(actions).most_common(1)[0][0]


def in_the_library(objective, means, baseline):
    bandit = rl.Bandit(ACTIONS, **objective, seed=0)
    first = bandit.decide_many([{}] * ROWS)
    outcomes = outcomes_of(first.action, means)
    bandit.learn_many(first, outcomes.get("reward", outcomes))

    tested = ACTIONS * ROWS
    table = pl.DataFrame({"action": tested, "p": 1 / 3, **outcomes_of(tested, means)})
    reward = {"reward": "reward"} if "reward" in means else {}
    log = rl.read_log(
        table.sample(fraction=1, shuffle=True, seed=0),
        action="action",
        propensity="p",
        **reward,
        **objective,
    )
    lift = rl.evaluate(log, bandit, against=baseline).lift
    return commonest(bandit.decide_many([{}] * ROWS).action), lift.value


def in_a_campaign(objective, means, baseline, folder):
    model, customers, results = (folder / n for n in ("m.rgl", "customers.csv", "results.csv"))
    pl.DataFrame({"kind": ["x"] * ROWS}).write_csv(customers)
    flags = ["--actions", ",".join(ACTIONS), "--baseline", baseline, "--holdout", 0.5]
    flags += ["--minimize"] * objective["minimize"]
    flags += [f"--worth={name}={x}" for name, x in objective.get("worth", {}).items()]
    flags += [f"--margin={objective['margin']}"] if "margin" in objective else []
    for action, cost in objective["costs"].items():
        flags += [f"--cost={action}{FLAG_OF[name]}={x}" for name, x in cost.items()]
    reward = ["--reward", "reward"] * ("reward" in means)

    def batch(out, *flags):
        assert regretless("decide", model, customers, "--out", folder / out, *flags, "--json").json
        assigned = pl.read_csv(folder / out)
        assigned.with_columns(**outcomes_of(assigned["action"], means)).write_csv(results)
        return assigned.filter(~pl.col("holdout"))["action"]

    batch("first.csv", *flags)
    assert regretless("learn", model, results, *reward, "--json").json
    chosen = batch("second.csv")
    report = regretless("report", results, *reward, "--out", folder / "r.html", "--json").json
    return commonest(chosen), report["lift"]["value"]


def in_the_service(objective, means, baseline, service, name):
    def batch():
        made = service.ok("POST", f"{name}/decisions", [{}] * ROWS)
        outcomes = outcomes_of([each["action"] for each in made], means)
        for outcome, amounts in outcomes.items():
            event = {} if outcome == "reward" else {"event": outcome}
            pairs = zip(made, amounts.tolist(), strict=True)
            service.ok(
                "POST", f"{name}/rewards", [{"id": d["id"], "value": x, **event} for d, x in pairs]
            )
        service.wait()
        return [each["action"] for each in made]

    service.create(name, actions=ACTIONS, **objective)
    batch()
    service.create(name, actions=ACTIONS, baseline=baseline, holdout=0.3)  # starts the lift afresh
    return commonest(batch()), service.status(name)["lift"]["value"]


@pytest.mark.slow
def test_every_interface_prefers_the_same_action_and_reports_the_same_lift(service, monkeypatch):
    numbers = count()
    monkeypatch.setattr("regretless.experiment.batches.settle_seed", lambda _: next(numbers))

    @settings(max_examples=10)
    @given(problems())
    def check(problem):
        payoffs = true_payoffs(*problem)
        worst, second, best = sorted(ACTIONS, key=payoffs.get)
        gap = payoffs[best] - payoffs[worst]
        assume(payoffs[best] - payoffs[second] > gap / 5 > 0.2)
        lift = -gap if problem[0]["minimize"] else gap  # in the user's own terms
        with tempfile.TemporaryDirectory() as folder:
            answers = {
                "library": in_the_library(*problem, worst),
                "campaign": in_a_campaign(*problem, worst, Path(folder)),
                "service": in_the_service(*problem, worst, service, f"b{next(numbers)}"),
            }
        assert answers == dict.fromkeys(answers, (best, pytest.approx(lift, rel=0.06)))

    check()
