import numpy as np
import polars as pl
import pytest

import regretless as rl
from regretless.policies import Functions
from regretless.simulation import Rounds, examples
from regretless.theory import Against


class Scripted(rl.World):
    """Deals the given means in uneven pieces."""

    def __init__(self, means):
        super().__init__(["a", "b", "c"])
        self.means = means

    def stream(self, rounds, rng):
        for rows in np.split(np.arange(len(self.means)), [1, 8, 8, 100, 333]):
            yield Rounds([{"turn": turn} for turn in rows], self.means[rows], self.means[rows])


def test_the_three_regrets_equal_their_definitions_at_every_checkpoint():
    means = np.random.default_rng(0).random((500, 3))
    rules = [lambda c: "abc"[c["turn"] % 3], lambda c: "abc"[c["turn"] % 2]]
    policies = Functions(["c", "b", "a"], rules)
    result = rl.simulate(Scripted(means), rl.Always("b"), rounds=500, seeds=1, policies=policies)
    turns, marks, outcome = np.arange(500), result.checkpoints - 1, result["always"]
    rivals = {
        Against.PER_CONTEXT: means.max(axis=1).cumsum(),
        Against.SINGLE_ACTION: means.cumsum(axis=0).max(axis=1),
        Against.POLICY: np.maximum(
            means[turns, turns % 3].cumsum(), means[turns, turns % 2].cumsum()
        ),
    }
    for against, rival in rivals.items():
        expected = (rival - means[:, 1].cumsum())[marks]
        np.testing.assert_allclose(outcome.curves[against][0], expected, atol=1e-9)
    assert outcome.mean_reward == pytest.approx(means[:, 1].mean())
    assert outcome.choices[-1].tolist() == [0, 500, 0]


def test_a_world_that_promises_nothing_gets_no_bound_and_must_deal_the_rounds_asked():
    world = Scripted(np.zeros((500, 3)))
    assert rl.simulate(world, "per-context", rounds=500).learners[0].bound is None
    for rounds, cause in [(499, "too many"), (501, "too few")]:
        with pytest.raises(rl.InputError, match=cause):
            rl.simulate(world, "linucb", rounds=rounds)


def test_a_delay_holds_rewards_back_for_exactly_that_many_decisions():
    world = rl.FiniteWorld([[0, 1]])
    leader = rl.FollowTheLeader([0, 1], policies=[lambda _: 0] * 999 + [lambda _: 1])
    for delay in (0, 7):
        outcome = rl.simulate(world, leader, rounds=30, seeds=1, delay=delay).learners[0]
        assert outcome.regret == delay + 1
        assert (outcome.bound is None) == (delay > 0)


def test_a_seed_repeats_and_an_instance_is_left_alone():
    world, learner = examples.shop(), rl.LinTS(["nothing", "10% off", "free shipping"])
    before = learner.to_bytes()
    runs = [rl.simulate(world, learner, rounds=2000, seed=seed).to_dict() for seed in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2]
    assert runs[0]["learners"][0]["mean_reward"] > 0.68
    assert learner.to_bytes() == before


def test_contexts_are_drawn_from_nu_and_rewards_from_their_means():
    world = rl.FiniteWorld([[0.1], [0.9]], [0.8, 0.2])
    outcome = rl.simulate(world, rl.Uniform, rounds=20_000).learners[0]
    assert outcome.mean_reward == pytest.approx(0.26, abs=0.01)


def test_a_table_is_played_once_through_unless_rounds_are_given():
    table = pl.DataFrame({"x": range(41), "y": ["no"] * 30 + ["yes"] * 10 + [None]})
    world = rl.LabelledTable(table, "y")
    learners = [rl.Always("yes"), "ignore-context", "per-context"]
    once, drawn = rl.simulate(world, learners), rl.simulate(world, learners, rounds=40)
    assert (once.rounds, world.unlabelled) == (40, 1)
    assert once["always"].curves[Against.PER_CONTEXT][:, -1].tolist() == [30] * 3
    assert [outcome.bound is None for outcome in once.learners] == [True, True, False]
    assert drawn["ignore-context"].bound is not None


def test_rows_that_share_a_context_share_their_means():
    table = pl.DataFrame({"x": ["p"] * 4 + ["q"], "y": [10, 10, 10, 2, 2]})
    world = rl.LabelledTable(table, "y")
    assert world.actions == ["2", "10"]
    assert (world.best_per_context, world.best_single) == pytest.approx((0.8, 0.6))


def test_a_custom_world_may_pay_in_any_unit():
    world = rl.CustomWorld(
        ["low", "high"],
        context=lambda rng: {"income": rng.uniform(0, 100)},
        mean=lambda context, action: 50 if action == "low" else context["income"],
        reward=lambda mean, rng: rng.normal(mean, 5),
    )
    assert rl.simulate(world, "linucb", rounds=1000).learners[0].mean_reward == pytest.approx(
        62.5, abs=1.5
    )


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("p,a,0.5,1\np,b,0.5,1\nq,a,0.5,1", "no mean for context 'q' and action 'b'"),
        ("p,a,0.5,1\np,a,0.6,1", "two rows"),
        ("p,a,0.5,1\np,b,0.5,2", "two different weights"),
        ("p,a,50,1", "from 0 to 1, not 50"),
        ("p,a,,1", "empty cell"),
        ("p,a,0.5,-1", "none negative"),
    ],
)
def test_a_faulty_world_file_is_refused(rows, cause, tmp_path):
    (path := tmp_path / "world.csv").write_text("context,action,mean,weight\n" + rows)
    with pytest.raises(rl.InputError, match=cause):
        rl.FiniteWorld.read(path)


def test_a_world_file_gives_its_means_and_weights(tmp_path):
    (path := tmp_path / "world.csv").write_text(
        "Context;Action;Mean;Weight\nq;01;0,9;1\np;1;0,5;3\np;01;0,1;3\nq;1;0,3;1\n"
    )
    world = rl.FiniteWorld.read(path)
    assert (world.value("01"), world.value("1")) == pytest.approx((0.3, 0.45))


def test_no_bound_is_shown_for_a_learner_that_played_in_another_world():
    learner = rl.IgnoreContext([0, 1], seed=0)
    for _ in range(50):
        decision = learner.decide()
        learner.learn(decision, 1 - decision.action)
    outcome = rl.simulate(rl.FiniteWorld([[0.0, 1.0]]), learner, rounds=50).learners[0]
    assert outcome.bound is None
    assert "played before" in outcome.why_no_bound
    assert learner.regret_bound(50) is not None


@pytest.mark.parametrize("delay", [0, 3])
@pytest.mark.parametrize("kind", [rl.LinUCB, rl.IgnoreContext])
@pytest.mark.parametrize("aim", [{"minimize": True}, {"costs": {0: 0.7}}])
def test_a_classical_learner_follows_its_objective(kind, aim, delay):
    world = rl.FiniteWorld([[0.8, 0.5]])
    learner = kind(world.actions, **{"reward_range": (-1, 1)} if kind is rl.IgnoreContext else {})
    learner.objective = rl.Objective(**aim)
    (outcome,) = rl.simulate(world, learner, rounds=2000, seeds=1, delay=delay).learners
    assert outcome.choices[-1][1] > 1200
    assert outcome.bound is None


def test_a_world_may_write_an_accent_in_either_of_its_two_ways(tmp_path):
    rows = "context,action,mean\ncaf\u00e9,a,0.6\ncafe\u0301,b,0.2\n"
    (path := tmp_path / "world.csv").write_text(rows, "utf-8")
    assert rl.FiniteWorld.read(path).means.tolist() == [[0.6, 0.2]]
