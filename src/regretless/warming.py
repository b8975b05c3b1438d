"""Running every kernel on made-up data, so that each is compiled or loaded before it is needed.

A kernel is compiled for the types of its arguments, which only a call can tell.
tests/kernels/test_warming.py names any kernel that is left out here.
"""

import inspect
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

import regretless as rl
from regretless.core.frames import read_contexts
from regretless.core.pacing import Pacer
from regretless.experiment.assigning import Requests, assign
from regretless.experiment.design import Experiment
from regretless.learners.registry import LEARNERS, learner_class

ACTIONS = ["a", "b", "c"]
DESCRIBED = {name: {"size": size, "kind": f"k{size % 2}"} for size, name in enumerate(ACTIONS)}


def serving() -> None:
    """What the default learner needs to answer a request."""
    numbers = _contexts(70)
    with_ids = [context | {"id": f"u{row}"} for row, context in enumerate(numbers)]
    for actions, contexts in product((ACTIONS, DESCRIBED), (numbers, with_ids)):
        bandit = rl.Bandit(actions, seed=0)
        _serve(_taught(bandit, contexts, 1))
        bandit.predict(contexts[:1])  # as for several outcomes


def everything() -> None:
    for exercise in (serving, _default_learner, _every_learner, _logs):
        exercise()


def _contexts(rows: int, *, messy: bool = False) -> list[dict[str, Any]]:
    rng, contexts = np.random.default_rng(0), list[dict[str, Any]]()
    for row in range(rows):
        contexts.append({"size": rng.lognormal()})
        if messy:
            text = " ".join(f"w{word}" for word in rng.integers(300, size=9))
            contexts[-1] |= {"id": f"u{rng.integers(400)}", "text": text, f"tag{row % 300}": 1}
            contexts[-1]["kind"] = f"k{rng.integers(3)}"
    return contexts


def _taught(
    learner: rl.Learner,
    contexts: list[dict[str, Any]],
    times: int,
    outcome: Callable[[Any], Any] = np.asarray,
) -> rl.Learner:
    rng = np.random.default_rng(0)
    liked = np.array([ACTIONS[context["size"] > 1] for context in contexts])
    for _ in range(times):
        decisions = learner.decide_many(contexts)
        sales = rng.binomial(1, np.where(liked == decisions.action, 0.7, 0.2))
        learner.learn_many(decisions, outcome(sales))
    return learner


def _serve(policy: rl.Policy) -> None:
    requests = Requests(read_contexts(_contexts(2)), policy._offer)
    assign(Experiment(caps={"a": 0.1}), policy, requests, Pacer())
    assign(Experiment(holdout=0.5), policy, requests._replace(positions=2), Pacer())


def _play_singly(learner: rl.Learner) -> None:
    for turn, context in enumerate(_contexts(70)):
        reward = dict.fromkeys(ACTIONS, 1.0) if learner.full_information else float(turn % 2)
        learner.learn(learner.decide(context), reward)
    if learner.learns_rankings:
        learner.learn(learner.rank(context, 2), [1.0, 0.0])
    learner.rank_many([context], 2)


def _default_learner() -> None:
    rng = np.random.default_rng(0)
    for actions in (ACTIONS, DESCRIBED):
        for outcome in (
            lambda sales: sales * rng.lognormal(3, 1, len(sales)),
            lambda sales: sales + rng.normal(size=len(sales)),
        ):
            bandit = rl.Bandit(actions, seed=0)
            _taught(bandit, _contexts(600, messy=True), 4, outcome)
            bandit.explain()
            bandit.compact()
            _play_singly(rl.load(bandit.to_bytes()))
    limits: Any = {"budget": {"per_day": 9}, "guardrails": {"leave": 0.9}, "costs": {"a": 1}}
    bandit = rl.Bandit(ACTIONS, worth={"sale": 9}, seed=0, **limits)
    _taught(bandit, _contexts(300), 3, lambda sales: {"sale": sales, "leave": 1 - sales})
    bandit.decide({})
    bandit = rl.Bandit(ACTIONS, wait_seconds=100, seed=0)
    decisions = bandit.decide_many(_contexts(600), time=0.0)
    for during in ((0, 10), (10, 100)):
        bandit.learn_many(decisions, rng.binomial(1, 0.2, 600), during=during)
    bandit.decide({})


def _every_learner() -> None:
    world = rl.FiniteWorld([[0.2, 0.5, 0.7], [0.7, 0.5, 0.2]])
    rl.simulate(world, list(LEARNERS), rounds=300, seeds=1)
    needs = {"policies": rl.policies.Thresholds(ACTIONS, _contexts(20)), "horizon": 100}
    for kind in map(learner_class, LEARNERS):
        takes = inspect.signature(kind).parameters
        learner = kind(ACTIONS, seed=0, **{name: needs[name] for name in needs if name in takes})
        _play_singly(learner)
        if not learner.full_information:
            _taught(learner, _contexts(700, messy=kind is rl.LinUCB), 2)
            learner.decide_many(_contexts(700, messy=True))
        _serve(learner)


def _logs() -> None:
    from regretless.analysis.example import CONTEXT, shop_test

    frame = shop_test(8_000)
    frame = frame.with_columns(p=1 / 3, user=np.arange(len(frame)) // 2)
    named: Any = {"action": "offer", "reward": "bought", "context": CONTEXT}
    for design in ({"randomized": True}, {"propensity": "p", "unit": "user"}):
        log = rl.read_log(frame, **named, **design)
        policy = rl.analyze(log, max_share={"gift": 0.2}).policy
        rl.evaluate(log, policy, against=rl.Always("gift"))
        rl.evaluate(log, rl.Always("gift"), guaranteed=True)
    rl.Bandit(policy.actions).learn_log(log)
    frame = frame.with_columns(offer=frame["offer"] == "gift", p=0.5, time=1.8e9 + frame["user"])
    joined: Any = {"events": frame.select("user", "time", "bought"), "time": "time", "wait": "1m"}
    named["context"] = []
    log = rl.read_log(frame.drop("bought"), **named, **joined, unit="user", propensity="p")
    rl.evaluate(log, rl.Uniform(log.actions)).to_dict()


if __name__ == "__main__":
    everything()
