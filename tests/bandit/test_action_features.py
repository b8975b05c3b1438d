"""Actions that come and go, and share what is learned through their features."""

import numpy as np
import pytest
from bandit_worlds import coins, frame, last, regret, run

import regretless as rl

TOPICS = [f"topic-{index}" for index in range(6)]


def taught(reader, story, probability, batches=50):
    """A learner that has met only stories that are no longer on offer."""
    rng, bandit = np.random.default_rng(0), rl.Bandit([""], seed=0)
    for batch in range(batches):
        offer = {f"story-{batch}-{index}": story(rng) for index in range(6)}
        readers = [reader(rng) for _ in range(30)]
        decisions = bandit.decide_many(readers, offer)
        probabilities = [
            probability(r, offer[a]) for r, a in zip(readers, decisions.action, strict=True)
        ]
        bandit.learn_many(decisions, rng.random(30) < probabilities)
    return bandit


def topic(rng):
    return str(rng.choice(TOPICS))


def tags(rng):
    return rng.choice(TOPICS, 2, replace=False).tolist()


@pytest.fixture(scope="module")
def matcher():
    return taught(
        lambda rng: {"likes": topic(rng), "age": rng.random()},
        lambda rng: {"topic": topic(rng), "words": rng.random()},
        lambda reader, story: 0.7 if reader["likes"] == story["topic"] else 0.2,
    )


def test_a_match_carries_over_to_a_topic_never_seen(matcher):
    offer = {name: {"topic": name, "words": 0.5} for name in ["chess", "opera", *TOPICS]}
    for name in offer:
        assert matcher.decide({"likes": name, "age": 0.5}, offer).probabilities[name] > 0.9


def test_a_thousand_candidates_all_get_a_chance_and_the_suited_ones_most(matcher):
    offer = {index: {"topic": TOPICS[index % 6], "words": index / 1000} for index in range(1000)}
    probabilities = matcher.probabilities({"likes": TOPICS[0], "age": 0.5}, offer)[0]
    assert probabilities.min() > 0
    assert probabilities.sum() == pytest.approx(1)
    assert probabilities[::6].sum() > 0.95


def test_explain_sees_a_context_that_matters_through_features(matcher):
    found = matcher.explain({name: {"topic": name, "words": 0.5} for name in TOPICS})
    assert found.context_matters
    assert found.columns["likes"] > 0.8


@pytest.mark.parametrize("described", [topic, tags])
def test_a_reader_s_tags_match_a_story_s_topic_or_tags(described):
    bandit = taught(
        lambda rng: {"likes": tags(rng)},
        lambda rng: {"about": described(rng)},
        lambda reader, story: 0.2 + 0.5 * np.isin(story["about"], reader["likes"]).any(),
        batches=20,
    )
    offer = {name: {"about": name if described is topic else [name]} for name in TOPICS}
    for index in range(5):
        probabilities = bandit.probabilities({"likes": TOPICS[index : index + 2]}, offer)[0]
        assert probabilities[index : index + 2].sum() > 0.9


@pytest.mark.slow
def test_two_embeddings_match_by_their_dot_product():
    def vector(rng):
        return {"vector": rng.standard_normal(32).tolist()}

    bandit = taught(vector, vector, lambda r, s: np.dot(r["vector"], s["vector"]) > 3, batches=15)
    rng = np.random.default_rng(1)
    offer = {index: vector(rng) for index in range(20)}
    readers = [vector(rng) for _ in range(50)]
    pays = np.array(
        [[np.dot(r["vector"], s["vector"]) > 3 for s in offer.values()] for r in readers]
    )
    assert pays.mean() < 0.35
    assert ((bandit.probabilities(readers, offer) * pays).sum(axis=1) > 0.9).all()


def test_a_new_story_goes_to_the_readers_whom_its_numbers_suit():
    bandit = taught(
        lambda rng: {"age": rng.uniform(20, 80)},
        lambda rng: {"words": rng.uniform(0, 2000)},
        lambda reader, story: 0.5 + (reader["age"] - 50) * (story["words"] - 1000) / 70_000,
    )
    offer = {"short": {"words": 200}, "long": {"words": 1800}}
    assert (bandit.probabilities([{"age": 25}, {"age": 75}], offer).diagonal() > 0.9).all()


def test_the_best_of_more_actions_than_get_a_regression_is_found():
    means = np.full((4000, 300), 0.1)
    means[:, 290:] = 0.7
    assert regret(means, run(frame(4000), coins(means))[1], last(1000)) < 0.2


def test_actions_added_late_are_told_apart():
    means = np.tile([0.3, 0.4, 0.1, 0.7, 0.1], (4500, 1))
    bandit, _ = run(frame(3000), coins(means[:3000, :2]))
    bandit.add_actions([2, 3, 4])
    assert (run(frame(1500), coins(means[3000:]), bandit)[1][-500:] == 3).mean() > 0.9


@pytest.mark.slow
def test_items_with_no_features_do_better_than_by_their_plain_means():
    rng, bandit = np.random.default_rng(0), rl.Bandit([0], seed=0)
    worth, (totals, plays), lost = rng.normal(3, 0.5, 1000), np.zeros((2, 1000)), np.zeros(2)
    for _ in range(6000):
        offer = rng.choice(1000, 10, replace=False)
        ratings = worth[offer] + rng.standard_normal(10)
        decision = bandit.decide(None, offer.tolist())
        ours = offer.tolist().index(decision.action)
        theirs = np.argmax((totals[offer] + 3) / (plays[offer] + 1))
        bandit.learn(decision, ratings[ours])
        totals[offer[theirs]] += ratings[theirs]
        plays[offer[theirs]] += 1
        lost += worth[offer].max() - worth[offer[[ours, theirs]]]
    assert lost[0] < lost[1]


def price_regret(prices):
    rng, lost = np.random.default_rng(0), 0.0
    worth = {"sale": {price: price - 4 for price in prices}}
    bandit = rl.Bandit(rl.combinations(price=prices), worth=worth, seed=0)
    for batch in range(40):
        is_firm = rng.random(250) < 0.5
        made = bandit.decide_many([{"kind": "firm" if firm else "student"} for firm in is_firm])
        asked = np.column_stack([made.action, np.tile(np.arange(5, 51), (250, 1))])
        rates = 0.4 / (1 + (asked / np.where(is_firm, 35, 14)[:, None]) ** 4)
        bandit.learn_many(made, {"sale": rng.random(250) < rates[:, 0]})
        profits = rates * (asked - 4)
        lost += (batch >= 20) * (1 - profits[:, 0].sum() / profits[:, 1:].max(axis=1).sum()) / 20
    return lost


@pytest.mark.slow
def test_a_finer_grid_of_prices_does_no_harm():
    coarse, fine = (price_regret(np.arange(5, 51, step).tolist()) for step in (5, 0.25))
    assert fine < min(coarse + 0.02, 0.06)


def test_parts_share_what_is_learned_and_explain_gives_their_effects():
    mails = rl.combinations(subject=list("abcd"), image=list("wxyz"), hour=["am", "noon", "pm"])
    bandit, rng = rl.Bandit(mails, seed=0), np.random.default_rng(0)
    for _ in range(20):
        made = bandit.decide_many([None] * 200)
        parts = [decision.features for decision in made]
        rates = [0.1 + 0.15 * (p["subject"] == "c") + 0.1 * (p["image"] == "x") for p in parts]
        bandit.learn_many(made, rng.random(200) < rates)
    assert np.mean(rates) > 0.33
    effects = bandit.explain().parts
    assert max(effects["subject"], key=effects["subject"].get) == "c"
    assert effects["image"]["x"] == pytest.approx(0.075, abs=0.04)
    assert max(map(abs, effects["hour"].values())) < 0.03


def test_features_that_are_lists_or_objects_are_explained_as_no_part():
    nested = {"tags": ["new"], "size": {"cm": 3}, "vector": np.ones(2)}
    bandit = rl.Bandit({n: {"colour": "rb"[n % 2], **nested} for n in range(4)}, seed=0)
    made = bandit.decide_many([{}] * 200)
    bandit.learn_many(made, np.random.default_rng(0).random(200) + np.array(made.action) % 2)
    assert list(bandit.explain().parts) == ["colour"]
