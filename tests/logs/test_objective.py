"""A log's objective, its outcomes and its times, and how they meet a policy's own."""

import json
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from command import regretless

import regretless as rl
from regretless.logs.options import split_costs
from regretless.tables.times import seconds_of

WORTH = {"click": 0.1, "sale": 40, "leave": -10}
COSTS = {"mail": 0.02, "coupon": {"sale": 5}}
MARCH = datetime(2026, 3, 2, tzinfo=UTC).timestamp()


def shop(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    outcomes = {name: 1 * (rng.random(rows) < 0.2) for name in WORTH}
    action = rng.choice(["none", "mail", "coupon"], rows)
    return pl.DataFrame({"action": action, **outcomes, "at": MARCH + 60 * rng.permutation(rows)})


def read(table, **options):
    return rl.read_log(table, action="action", randomized=True, **options)


def payoffs(table):
    action, click, sale, leave = (table[name].to_numpy() for name in ("action", *WORTH))
    return (
        0.1 * click
        + (40 - 5 * (action == "coupon")) * sale
        - 10 * leave
        - 0.02 * (action == "mail")
    )


class Recording(rl.Learner):
    name, weighs_costs = "recording", True

    def _probabilities(self, contexts, offer):
        return np.full((len(contexts), len(offer)), 1 / len(offer))

    def _learn(self, draw, rewards):
        self.taught = draw, rewards


def test_rows_keep_each_outcome_beside_the_payoff():
    log = read(table := shop(), worth=WORTH, costs=COSTS)
    (rows,) = log.chunks()
    assert rows.rewards == pytest.approx(payoffs(table))
    assert rows.outcomes.tolist() == table["click", "leave", "sale"].to_numpy().tolist()
    assert log.payoff_range() == pytest.approx((-10.02, 40.1))
    expected = payoffs(table)[table["action"].to_numpy() == "coupon"].mean()
    assert rl.evaluate(log, "coupon").value == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"worth": {"sael": 40}}, "'sael'"),
        ({"worth": WORTH, "costs": {"coupon": {"sales": 5}}}, "'sales'. Did you mean 'sale'"),
        ({"worth": WORTH, "costs": {"coupon": {"redeemed": 5}}}, "'redeemed'"),
        ({"worth": WORTH, "costs": {"gift": 1}}, "'gift', but the log's actions"),
        ({"worth": {"sale": {"mail": 1}}}, "No worth of 'sale' is given for 'coupon'"),
        ({"worth": WORTH, "reward": "sale"}, "leave out --reward"),
        ({"worth": WORTH, "context": ["sale"]}, "'sale' is the reward"),
        ({"reward": "sale", "time": "action"}, "'action' is the action"),
    ],
)
def test_a_faulty_objective_is_refused_by_name(options, cause):
    with pytest.raises(rl.InputError, match=cause):
        read(shop(), **options)


def test_a_blank_outcome_is_named_and_follows_missing_reward():
    table = shop()
    table[3, "leave"] = None
    with pytest.raises(rl.InputError, match="row 4 has no reward in 'leave'"):
        read(table, worth=WORTH)
    assert len(read(table, worth=WORTH, missing_reward="drop")) == len(table) - 1
    (rows,) = read(table, worth=WORTH, costs=COSTS, missing_reward=0).chunks()
    assert rows.rewards == pytest.approx(payoffs(table.fill_null(0)))


def test_totals_of_several_outcomes_keep_their_counts():
    table = pl.DataFrame(
        {"action": ["a", "b"], "n": [900, 1000], "click": [90, 300], "sale": [9, 0]}
    )
    (rows,) = read(table, worth={"click": 1, "sale": 10}, trials="n").chunks()
    assert rows.outcomes.sum(axis=0).tolist() == [390, 9]


def test_a_learner_takes_the_logs_objective_and_is_taught_raw_outcomes_in_time():
    table = shop().with_columns(user=pl.int_range(pl.len()))
    log = read(table, worth=WORTH, costs=COSTS, time="at", unit="user")
    (learner := Recording(log.actions)).learn_log(log)
    draw, outcomes = learner.taught
    assert learner.objective == rl.Objective(WORTH, COSTS)
    assert draw.times.tolist() == table["at"].sort().to_list()
    assert outcomes.tolist() == table.sort("at")["click", "leave", "sale"].to_numpy().tolist()
    assert len(set(draw.units.tolist())) == len(table)


@pytest.mark.parametrize("kind", [rl.Bandit, rl.EpsilonGreedy])
@pytest.mark.parametrize("stated_by", ["log", "learner", "both"])
def test_the_direction_is_applied_once_whoever_states_it(kind, stated_by):
    table = pl.DataFrame({"action": ["good", "bad"] * 200, "churn": [0, 1, 0, 1, 1, 1, 0, 0] * 50})
    learner = kind(["good", "bad"], seed=0)
    if stated_by != "log":
        learner.objective = rl.Objective(minimize=True)
    learner.learn_log(read(table, reward="churn", minimize=stated_by != "learner"))
    assert learner.probabilities({})[0, 0] > 0.8


@pytest.mark.parametrize(
    ("own", "stated", "cause"),
    [
        ({"margin": 20}, {"reward": "sale", "margin": 5}, "margin=5.0 contradicts"),
        ({"margin": 20}, {"reward": "sale", "minimize": True}, "minimize=True contradicts"),
        ({"worth": WORTH}, {"worth": {**WORTH, "sale": 4}}, "worth=.* contradicts"),
        ({"worth": WORTH}, {"reward": "sale"}, "read with one plain reward"),
        ({"costs": {"mail": 1}}, {"reward": "sale", "costs": {"mail": 2}}, "costs .* contradict"),
    ],
)
def test_a_contradiction_teaches_nothing(own, stated, cause):
    bandit = rl.Bandit(["none", "mail", "coupon"], seed=0, **own)
    before = bandit.to_bytes()
    with pytest.raises(rl.InputError, match=cause):
        bandit.learn_log(read(shop(), **stated))
    assert bandit.to_bytes() == before


def test_evaluate_follows_a_policys_objective_where_the_log_states_none():
    table, policy = shop(), rl.Always("mail")
    policy.objective = rl.Objective(costs={"mail": 1, "never offered": 3}, margin=20)
    rate = table.filter(action="mail")["sale"].mean()
    result = rl.evaluate(read(table, reward="sale"), policy)
    assert result.value == pytest.approx(20 * rate - 1)
    assert "saved with the policy: margin 20" in str(result)
    dearer = read(table, reward="sale", costs={"mail": 2})
    assert rl.evaluate(dearer, policy).value == pytest.approx(20 * rate - 2)
    with pytest.raises(rl.InputError, match="contradicts"):
        rl.evaluate(read(table, reward="sale", minimize=True), policy)


def test_the_flags_and_a_saved_policy_say_the_same(tmp_path):
    (table := shop()).write_csv(path := tmp_path / "shop.csv")
    policy = rl.Always("coupon")
    policy.objective = rl.Objective(WORTH, COSTS)
    policy.save(saved := tmp_path / "coupon.rgl")
    common = "evaluate", path, "--action", "action", "--randomized", "--time", "at", "--json"
    flags = [word for name, each in WORTH.items() for word in ("--worth", f"{name}={each}")]
    flags += ["--cost", "mail=0.02", "--cost", "coupon:sale=5", "--always", "coupon"]
    expected = payoffs(table)[table["action"].to_numpy() == "coupon"].mean()
    assert regretless(*common, *flags).json["value"] == pytest.approx(expected)
    assert regretless(*common, "--policy", saved).json["value"] == pytest.approx(expected)


def test_costs_are_split_at_their_last_colon_once():
    split = split_costs({"a": 1, "a:sale": 2, "b": 3, "10:30:per_decision": 4})
    assert split == {"a": {"per_decision": 1, "sale": 2}, "b": 3, "10:30": {"per_decision": 4}}
    assert split_costs(split) == split


@pytest.mark.parametrize(
    "cell",
    [
        *(int(MARCH) * 1000**power for power in range(4)),
        *(20260302, 20260302000000, "20260302", "2026-03-02", "2026-03-02T01:00:00+01:00"),
        *(datetime(2026, 3, 2, tzinfo=UTC), datetime(2026, 3, 2, tzinfo=UTC).date()),
    ],
)
def test_a_time_is_read_however_it_is_written(cell):
    assert seconds_of(pl.Series([cell, None])).to_list() == [pytest.approx(MARCH, abs=1e-3), None]


def exported(**changes):
    """As the service writes it, for a bandit whose costs differed by request."""
    table = shop().sort("at")
    own = table.select(
        "action",
        time=pl.from_epoch("at"),
        probability=1 / 3,
        reward=0.1 * pl.col("click") + 40 * pl.col("sale") - 10 * pl.col("leave"),
        offered=pl.lit('["none","mail","coupon"]'),
        **dict.fromkeys(["offered_probabilities", "offered_features"], pl.lit(None, pl.String)),
        context_json=pl.lit("{}"),
        **{f"outcome.{name}": name for name in WORTH},
        cost=(pl.col("action") == "mail") * pl.int_range(pl.len()) / 100,
        outcome_cost=5 * (pl.col("action") == "coupon") * pl.col("sale"),
        objective=pl.lit(json.dumps(rl.Objective(WORTH, COSTS).state())),
        late_reward=pl.lit(None, pl.Float64),
        bandit=pl.lit("b1"),
    )
    return own.with_columns(**changes)


def test_an_export_is_net_of_the_costs_that_applied_unless_others_are_stated():
    table = exported()
    log, net = rl.read_log(table), table["reward"] - table["cost"] - table["outcome_cost"]
    assert log.objective == rl.Objective(WORTH, COSTS)
    assert next(log.chunks()).rewards == pytest.approx(net.to_numpy())
    (rows,) = rl.read_log(table, costs={"mail": 0.02}).chunks()
    assert rows.rewards == pytest.approx(payoffs(shop().sort("at")))
    (rows,) = rl.read_log(table, worth={"leave": 0}).chunks()
    assert rows.rewards == pytest.approx((net + 10 * table["outcome.leave"]).to_numpy())
    with pytest.raises(rl.InputError, match="no outcome 'sael'"):
        rl.read_log(table, worth={"sael": 1})


def test_late_rewards_are_remarked_only_where_their_share_differs_by_action():
    some = pl.int_range(pl.len()) % 3 == 0
    assert not rl.read_log(exported(late_reward=pl.when(some).then(40.0))).notes
    slow = exported(late_reward=pl.when(some, action="coupon").then(40.0))
    assert "came late, after the wait, differs by action" in str(
        rl.evaluate(rl.read_log(slow), "mail")
    )


def test_a_served_model_is_not_scored_on_what_it_learned():
    log, bandit = rl.read_log(exported()), rl.Bandit(["none", "mail", "coupon"], worth=WORTH)
    bandit.notes.served = {"b1": [0, MARCH + 60 * 99]}
    with pytest.raises(rl.InputError, match=r"fitted to 100 rows.*--since 2026-03-02T01:39:01Z"):
        rl.evaluate(log, bandit)
    for other in ({"b1": [0, MARCH - 1]}, {"b2": [0, 2 * MARCH]}):
        bandit.notes.served = other
        assert rl.evaluate(log, bandit).rows == len(log)
