"""Each bound holds where uniform play breaks it, and is withheld where its proof fails."""

import math

import numpy as np
import pytest
from subjects import build, each_learner, feedback, messy_contexts, play

import regretless as rl
from regretless import theory
from regretless.policies import AllTables, Constants
from regretless.theory import Against

PER_CONTEXT = rl.FiniteWorld([[0.95, 0.05], [0.05, 0.95]])
ONE_BEST = rl.FiniteWorld([[0.95, 0.05], [0.9, 0.1]])


@pytest.mark.parametrize(
    ("name", "world", "rounds", "against"),
    [
        ("per-context", PER_CONTEXT, 10_000, Against.PER_CONTEXT),
        ("ignore-context", ONE_BEST, 10_000, Against.SINGLE_ACTION),
        ("policy-bandit", PER_CONTEXT, 10_000, Against.POLICY),
        ("follow-the-leader", PER_CONTEXT, 4_000, Against.POLICY),
        ("explore-then-commit", PER_CONTEXT, 25_000, Against.POLICY),
        ("exp4", PER_CONTEXT, 4_000, Against.POLICY),
    ],
)
def test_a_learner_keeps_the_bound_that_uniform_play_breaks(name, world, rounds, against):
    result = rl.simulate(world, [name, rl.Uniform], rounds=rounds, seeds=2)
    outcome = result[name]
    assert outcome.regret_against == against
    assert (outcome.curves[against] <= outcome.bound_curve).all()
    assert (result["uniform"].curves[against][:, -1] > outcome.bound).all()


def test_the_bounds_have_the_constants_of_the_proofs():
    t, k, n, delta = 50_000, 3, 27, 0.05
    options = {"policies": AllTables(range(k), ["p", "q", "r"])}

    def ucb(arms, delta):
        return math.sqrt(8 * arms * t * math.log(2 * arms * (arms + 1) * t * (t + 1) / delta))

    def noise(size):
        return math.sqrt(2 * t * math.log(2 * size / delta))

    leader = rl.FollowTheLeader(range(k), **options)
    found_and_expected = [
        (rl.PerContext(range(k)).regret_bound(t, contexts=3), ucb(9, delta)),
        (rl.IgnoreContext(range(k)).regret_bound(t), ucb(k, delta / 2) + noise(k)),
        (rl.PolicyBandit(range(k), **options).regret_bound(t), ucb(n, delta / 2) + noise(n)),
        (
            leader.regret_bound(t),
            math.sqrt(8 * t * math.log(4 * n * t * (t + 1) / delta)) + noise(n),
        ),
        (leader.expected_regret_bound(t), 575),
        (theory.commit_bound(t, t, k, math.log(n)), 15_715),
        (
            rl.ExploreThenCommit(range(k), horizon=t, **options).regret_bound(t),
            1 + 10 / 3 * math.cbrt(2 * k * t**2 * math.log(4 * n / delta)) + noise(n),
        ),
        (rl.Exp4(range(k), horizon=t, **options).regret_bound(t), 2_856),
    ]
    for found, expected in found_and_expected:
        assert found == pytest.approx(expected, abs=0.6)


def test_a_bound_says_what_it_bounds():
    learner = rl.PerContext(["a", "b"], delta=0.01)
    play(learner, ["p", "q", "r", "p"], lambda *_: 1)
    bound = learner.regret_bound(1000)
    assert (bound.against, bound.delta) == ("best action per context", 0.01)
    assert "at most 3 distinct contexts" in repr(bound)


def late(learner):
    learner.decide({})
    learner.decide({})


def twice(learner):
    decision = learner.decide({})
    for _ in range(2):
        learner.learn(decision, feedback(learner, decision, lambda _: 1))


@each_learner(without=["takes_any_reward"])
@pytest.mark.parametrize(
    ("misuse", "why"),
    [
        (late, "before the last one's reward"),
        (lambda learner: learner.decide_many([{}, {}]), "before the last one's reward"),
        (lambda learner: learner.decide({}, ["a", "b"]), "on offer changed"),
        (twice, "not its own latest"),
    ],
)
def test_no_bound_is_given_where_the_proof_does_not_apply(name, misuse, why):
    learner = build(name)
    play(learner, messy_contexts(5), lambda *_: 1, ["c", "b", "a"])
    assert rl.load(learner.to_bytes()).regret_bound(100) == learner.regret_bound(100) > 0
    misuse(learner)
    for own in (learner, rl.load(learner.to_bytes())):
        assert own.regret_bound(100) is None
        assert why in own.why_no_bound


def test_follow_the_leaders_mean_regret_keeps_its_bound_in_expectation():
    world = rl.FiniteWorld([[0.6, 0.3], [0.3, 0.6]])
    learner = rl.FollowTheLeader(world.actions, policies=world.default_policies())
    result = rl.simulate(world, [learner, rl.Uniform], rounds=600, seeds=10)
    assert result.learners[0].regret < learner.expected_regret_bound(600) < result["uniform"].regret


def test_the_notes_bound_without_the_class_size_fails_on_ten_thousand_contexts():
    world, rounds = rl.FiniteWorld([[0, 1]] * 10_000), 2000
    result = rl.simulate(world, ["follow-the-leader", "exp4"], rounds=rounds, seeds=1)
    slipped = 1 + sum(
        2 * math.sqrt(math.log(2 * rounds / 0.05) / (2 * t)) for t in range(1, rounds)
    )
    assert world.default_policies().size == 2**10_000
    for outcome in result.learners:
        assert slipped < outcome.regret < outcome.bound


def test_ignoring_context_breaks_its_bound_when_contexts_are_not_independent():
    learner, earned, rounds = rl.IgnoreContext([0, 1], seed=0), np.zeros(2), 6000
    for _ in range(rounds):
        context = int(learner.probabilities({})[0].argmin())  # against its favourite
        decision = learner.decide(context)
        learner.learn(decision, decision.action == context)
        earned += np.arange(2) == context
        earned -= decision.action == context
    assert "i.i.d." in learner.regret_bound(rounds).assumes
    assert earned.max() > learner.regret_bound(rounds)


def test_the_two_guarantees_cross_where_stated():
    world = rl.FiniteWorld([[0.9, 0.5], [0.9, 0.5], [0.1, 0.9], [0.1, 0.9]] * 3)
    crossing = world.crossing_round()
    for rounds in (1, 100, crossing - 1, crossing, 10 * crossing):
        with_context, without = world.guarantees(rounds)
        assert (with_context >= without) == (rounds >= crossing)
    assert world.guarantees(1000)[0] == pytest.approx(900 - theory.ucb_bound(1000, 24))
    assert ONE_BEST.crossing_round() is None


def test_explore_then_commit_weighs_by_probability_and_then_stops_learning():
    learner = rl.ExploreThenCommit(["a", "b"], policies=Constants(["a", "b"]), horizon=100)
    count = learner.exploring_rounds
    # "a" is seen most and so earns most, but "b" pays more a play.
    logged = [
        rl.Decision({}, "b", 0.1, actions=["a", "b"])
        if turn % 10 == 0
        else rl.Decision({}, "a", 0.9, actions=["a", "b"])
        for turn in range(count)
    ]
    assert learner.probabilities({}).tolist() == [[0.5, 0.5]]
    learner.learn_many(logged, [1.0 if d.action == "b" else 0.5 for d in logged])
    learner.learn_many([rl.Decision({}, "a", 0.01)] * 50, [1] * 50)
    assert learner.decide({}).probabilities == {"a": 0, "b": 1}
