"""Traffic as products have it: ids, tags, text, times, costs, and rewards in any order."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from bandit_worlds import coins, frame, last, regret, run, sides

import regretless as rl


def test_each_of_a_thousand_ids_gets_its_own_effect():
    rng = np.random.default_rng(0)
    sites, tastes = rng.integers(1000, size=30_000), rng.integers(2, size=1000)
    means = 0.2 + 0.5 * np.eye(2)[tastes[sites]]
    contexts = pl.DataFrame({"site": sites.astype(str)})
    bandit, chosen = run(contexts, coins(means), batch=500)
    assert regret(means, chosen, last(5000)) < 0.25
    assert bandit.explain().context_matters
    unseen = bandit.predict([{"site": "new"}]).mean[0]
    assert 0.25 < unseen.min() < unseen.max() < min(unseen.min() + 0.05, 0.65)


def test_tags_from_a_catalogue_of_fifty_thousand_are_learned_from():
    rng = np.random.default_rng(0)
    viewed = np.column_stack([rng.integers(400, size=6000), rng.integers(50_000, size=(6000, 4))])
    contexts = [{"viewed": [f"p{product}" for product in row]} for row in viewed.tolist()]
    means = np.eye(2)[viewed[:, 0] % 2]
    assert regret(means, run(contexts, means, batch=3000 // 20)[1], last(1000)) < 0.3


def test_one_context_with_two_thousand_junk_keys_has_one_row_s_influence():
    contexts = frame(3000, columns=4)
    rewards = coins(sides(contexts, 0.2, 0.6))
    clean, _ = run(contexts[:2000], rewards[:2000])
    soiled = rl.load(clean.to_bytes())
    for bandit, junk in ((clean, {}), (soiled, {f"junk{n}": float(n) for n in range(1984)})):
        bandit.learn(rl.Decision(contexts.row(0, named=True) | junk, 0, 0.5), 1.0)
        logged = rl.Uniform([0, 1], seed=0).decide_many(contexts[2000:])
        bandit.learn_many(logged, rewards[np.arange(2000, 3000), logged.action])
    gaps = clean.predict(contexts).mean - soiled.predict(contexts).mean
    assert np.abs(gaps).mean() < 0.01


def requests(rounds, topics, filler, space):
    rng = np.random.default_rng(0)
    labels = rng.integers(len(topics), size=rounds)
    parts = ([*rng.choice(filler, 4), rng.choice(topics[label])] for label in labels)
    return [space.join(rng.permutation(each)) for each in parts], np.eye(len(topics))[labels]


ENGLISH = [["refund", "Invoice"], ["password", "login"], ["parcel", "courier"]]
CHINESE = [["退款", "发票"], ["密码", "登录"], ["包裹", "快递"]]


@pytest.mark.parametrize(
    ("topics", "filler", "space"),
    [
        (ENGLISH, [f"w{n}" for n in range(300)], " "),
        (CHINESE, [*map(chr, range(20000, 20300))], ""),
    ],
)
def test_the_words_of_free_text_count(topics, filler, space):
    texts, means = requests(1500, topics, filler, space)
    bandit, chosen = run(pl.DataFrame({"request": texts}), means)
    assert regret(means, chosen, last(500)) < 0.1
    assert list(bandit.explain().columns) == ["request"]


def test_the_words_of_a_title_carry_over_to_a_new_action():
    bandit, rng = rl.Bandit([""], seed=0), np.random.default_rng(0)
    titles, kinds = requests(606, ENGLISH, [f"w{n}" for n in range(300)], " ")
    for start in range(0, 600, 6):
        offer = {n: {"title": titles[n]} for n in range(start, start + 6)}
        decisions = bandit.decide_many([{}] * 20, offer)
        bandit.learn_many(decisions, rng.random(20) < kinds[decisions.action] @ [0.6, 0.2, 0.2])
    offer = {name: {"title": f"all about the {name}"} for name in ("refund", "login", "parcel")}
    assert bandit.probabilities({}, offer)[0, 0] > 0.9


def test_the_hour_and_weekday_count_and_a_daily_cycle_is_no_change():
    hours = np.arange(20_000) / 25
    evening, weekend = hours % 24 >= 18, hours // 24 % 7 >= 5
    means = np.column_stack(
        [np.where(evening, 0.5, 0.1), np.where(weekend, 0.6, 0.1), 0.3 + 0 * hours]
    )
    means *= 1 + 0.5 * np.sin(hours * np.pi / 12)[:, None]
    moments = [dt.datetime(2024, 1, 1) + dt.timedelta(hours=hour) for hour in hours.tolist()]
    bandit, chosen = run(pl.DataFrame({"at": moments}), coins(means), batch=100)
    assert regret(means, chosen, last(8000)) < 0.1
    assert sum(each.plays for each in bandit.explain().actions.values()) > 15_000


def mailings(seed=0):
    contexts = frame(30_000, seed)
    rates = sides(contexts, 0.03, 0.06)
    luck = np.random.default_rng(seed).lognormal(3.5, 0.6, rates.shape)
    return contexts, rates, coins(rates, seed) * luck


def test_a_sale_less_a_send_cost_is_learned_as_well_as_the_sale():
    contexts, rates, sales = mailings()
    plain, costed = (
        regret(rates, run(contexts, sales - cost, batch=5000)[1]) for cost in (0, [0, 0.02])
    )
    assert costed < plain + 0.03 < 0.35


def test_an_action_that_costs_is_not_dropped_before_its_first_sale():
    means = np.tile([0, 0.01], (5000, 1))
    for seed in range(5):
        chosen = run([None] * 5000, 40 * coins(means, seed) - [0, 0.02], batch=10)[1]
        assert chosen[-1000:].mean() > 0.7


def test_known_costs_take_effect_at_once_and_are_saved():
    means = np.tile([0.3, 0.5], (3000, 1))
    bandit, _ = run([None] * 3000, coins(means), rl.Bandit([0, 1], min_exploration=0.3, seed=0))
    before = bandit.predict([{}]).mean
    assert bandit.probabilities({})[0, 1] > 0.8
    bandit.costs = {"1": 0.4, "not yet met": 1}
    for each in (bandit, rl.load(bandit.to_bytes())):
        assert each.probabilities({})[0, 0] > 0.8
        assert (each.predict([{}]).mean == before).all()


@pytest.mark.parametrize("costs", [[0.1], {"a": "0.1"}, {"a": float("nan")}, {None: 1}])
def test_bad_costs_are_refused(costs):
    with pytest.raises(rl.InputError):
        rl.Bandit(["a"], costs=costs)


@pytest.mark.parametrize("sizes", [False, True])
def test_predictions_are_near_the_truth_by_about_their_sd(sizes):
    contexts, rng = frame(8000), np.random.default_rng(1)
    means = 0.3 + 0.15 * contexts.to_numpy()
    rewards = coins(means) * (rng.lognormal(-0.125, 0.5, means.shape) if sizes else 1)
    found = run(contexts, rewards, rl.Bandit([0, 1], min_exploration=1, seed=0))[0].predict(
        contexts
    )
    assert np.mean(np.abs(found.mean - means) < 2 * found.sd) > 0.85
    assert found.sd.mean() < 0.04


@pytest.mark.parametrize("sales_first", [True, False])
@pytest.mark.parametrize("continuous", [False, True])
def test_rebuilt_decisions_may_come_sorted_by_reward(sales_first, continuous):
    contexts, bandit = frame(6000), rl.Bandit([0, 1], seed=0)
    means = sides(contexts, 0.1, 0.3)
    rewards = np.random.default_rng(1).normal(means, 0.4) if continuous else coins(means)
    for start in range(0, 6000, 1000):
        made = list(bandit.decide_many(contexts[start : start + 1000]))
        found = rewards[start + np.arange(1000), [each.action for each in made]]
        order = np.argsort(-found if sales_first else found, kind="stable")
        rebuilt = [rl.Decision(made[n].context, made[n].action, made[n].probability) for n in order]
        bandit.learn_many(rebuilt, found[order])
    assert regret(means, bandit.probabilities(contexts).argmax(axis=1)) < 0.12


def test_an_action_that_was_given_up_on_is_found_when_it_improves():
    means = np.tile([0.5, 0.3, 0.3, 0.2], (20_000, 1))
    means[10_000:, 3] = 0.8
    losses = [
        regret(means, run(frame(20_000, s), coins(means, s), batch=100)[1], last(5000))
        for s in range(3)
    ]
    assert np.mean(losses) < 0.25


def test_noise_that_all_columns_share_does_not_hide_the_signal():
    rng, hidden = np.random.default_rng(0), frame(2000, columns=8)
    contexts = hidden.to_numpy() + 3 * rng.standard_normal((2000, 2)) @ rng.standard_normal((2, 8))
    means = sides(hidden, 0.0, 1.0)
    line = np.linalg.lstsq(contexts, means - 0.5)[0]
    best = regret(means, (contexts @ line).argmax(axis=1))
    assert regret(means, run(contexts, means)[1], last(1000)) < best + 0.08


def test_an_action_never_played_is_said_to_be_so():
    bandit, _ = run(frame(500), coins(np.tile([0.8, 0.7], (500, 1))))
    bandit.add_actions(["new"])
    found = bandit.explain()
    assert np.isnan(found.actions["new"].value)
    assert "never played" in str(found).splitlines()[-1]


def test_explain_ranks_no_idle_column_first():
    contexts, rng = frame(6000, columns=6), np.random.default_rng(1)
    means = sides(contexts, 0.2, 0.4, "x2")
    contexts = contexts.with_columns(
        city=pl.Series(rng.integers(500, size=6000).astype(str)),
        visit=pl.Series([f"visit-{row}" for row in range(6000)]),
    )
    bandit, _ = run(contexts, coins(means), rl.Bandit([0, 1], min_exploration=0.1, seed=0))
    assert bandit.explain().columns["x2"] > 0.8


@pytest.mark.slow
def test_an_action_long_unplayed_takes_little_of_a_large_batch():
    means = np.tile([0.06, 0.03, 0.02], (200_000, 1))
    chosen = run([{}] * len(means), coins(means), batch=25_000)[1]
    assert max(np.mean(batch != 0) for batch in np.split(chosen, 8)[1:]) < 0.1


def test_titles_keep_counting_while_a_catalogue_turns_over():
    rng, words = np.random.default_rng(7), ["football", "shares", "movie", "election"]
    topics = rng.integers(4, size=150)
    stories = [{"title": f"{words[t]} w{rng.integers(500)} in the news"} for t in topics]
    bandit, hits = rl.Bandit({0: stories[0]}, seed=0), []
    for first in range(0, 120, 2):
        offer, readers = (
            {at: stories[at] for at in range(first, first + 20)},
            rng.integers(4, size=250),
        )
        decisions = bandit.decide_many(pl.DataFrame({"kind": readers.astype(str)}), actions=offer)
        hits.append(topics[decisions.action] == readers)
        bandit.learn_many(decisions, rng.random(250) < 0.03 + 0.12 * hits[-1])
    assert np.mean(hits[-20:]) > 0.85


def test_one_refund_does_not_cost_what_was_summed():
    contexts = frame(12_000)
    means = sides(contexts, 0.2, 0.3)
    rewards = coins(means)
    bandit = run(contexts[:10_000], rewards[:10_000], batch=500)[0]
    bandit.compact()
    before = bandit.predict(contexts).sd.mean()
    bandit.learn(bandit.decide({"x0": 0.5, "x1": 0.5}), -1e6)
    run(contexts[10_000:], rewards[10_000:], bandit, batch=500)
    bandit.compact()
    assert bandit.predict(contexts).sd.mean() < 1.1 * before


def test_rewards_may_move_to_another_range():
    contexts = frame(9000)
    means = sides(contexts, 0.2, 0.5)
    rewards = coins(means) + 5 * (np.arange(9000) >= 3000)[:, None]
    bandit, chosen = run(contexts, rewards)
    assert regret(means, chosen, last(3000)) < 0.15
    assert bandit.predict([{"x0": 0.8, "x1": 0}]).mean[0, 1] == pytest.approx(5.5, abs=0.1)


def test_a_known_cost_counts_before_any_reward_has_come():
    bandit = rl.Bandit([0, 1], costs={1: 5}, seed=0)
    assert run([None] * 5000, np.zeros((5000, 2)), bandit)[1][-1000:].mean() < 0.2
