"""Each compiled kernel against a plain NumPy statement of the same thing."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import regretless as rl
from regretless.core import sampling
from regretless.core.frames import read_contexts
from regretless.exploration import probabilities as rules
from regretless.features.encoding import CATEGORY, MISSING, PRESENT, Encoding
from regretless.features.identity import fingerprints
from regretless.models.cell_means import add_rows, optimistic_rows
from regretless.models.ridge import _inverse
from regretless.models.ridge_kernels import LEVEL, RESIDUAL
from regretless.policies.votes import vote_rows

seeds = st.integers(0, 2**32)
scores = st.lists(st.integers(-3, 3), min_size=1, max_size=8).map(lambda s: np.array(s) / 2)


def out(kernel, first, *others):
    probabilities = np.empty(len(first))
    kernel(first, *others, probabilities)
    return probabilities


def leaders(values):
    return (values == values.max()) / (values == values.max()).sum()


def test_draws_are_splitmix64():
    # The first outputs of the reference generator from state 0, which seed 0 scrambles to.
    for counter, bits in enumerate([0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]):
        assert sampling.uniform(0, counter) == (bits >> 11) / 2**53


def test_draws_are_uniform_and_neighbouring_seeds_are_unrelated():
    draws = np.array([[sampling.uniform(seed, n) for n in range(5000)] for seed in (1, 2)])
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 0.01
    assert abs(np.corrcoef(draws)[0, 1]) < 0.05
    assert not np.intersect1d(*draws).size


@given(seeds)
def test_pick(seed):
    probabilities = np.random.default_rng(seed).multinomial(4, np.ones(6) / 6, 20) / 4
    chosen = np.empty(20, np.int64)
    sampling.pick_rows(probabilities, seed, 5, chosen)
    draws = np.array([sampling.uniform(seed, 5 + row) for row in range(20)])
    np.testing.assert_array_equal(
        chosen, (probabilities.cumsum(axis=1) <= draws[:, None]).sum(axis=1)
    )


@given(scores, st.floats(0, 1))
def test_greedy_and_its_mix_with_uniform(values, share):
    probabilities = out(rules.greedy, values)
    np.testing.assert_allclose(probabilities, leaders(values))
    rules.mix_uniform(probabilities, share)
    np.testing.assert_allclose(probabilities, (1 - share) * leaders(values) + share / len(values))


@given(scores, st.floats(0, 1e6))
def test_inverse_gap(means, gamma):
    behind = (means < means.max()) / (len(means) + gamma * (means.max() - means))
    expected = behind + leaders(means) * (1 - behind.sum())
    np.testing.assert_allclose(out(rules.inverse_gap, means, gamma), expected)


@given(scores, seeds)
def test_probability_of_best_against_sampling(means, seed):
    rng = np.random.default_rng(seed)
    deviations = np.exp(rng.uniform(-3, 1, len(means)))
    winners = rng.normal(means, deviations, (40_000, len(means))).argmax(axis=1)
    expected = np.bincount(winners, minlength=len(means)) / 40_000
    np.testing.assert_allclose(
        out(rules.probability_of_best, means, deviations), expected, atol=0.03
    )


@given(seeds, st.booleans())
def test_encode(seed, seen_before):
    rng = np.random.default_rng(seed)
    rows = [
        {"x": rng.standard_cauchy() if rng.random() < 0.8 else None, "c": str(rng.integers(3))}
        for _ in range(60)
    ]
    batch = read_contexts(rows)
    first = read_contexts([{"x": 0.0} if seen_before else {}])
    encoding = Encoding().revised(first.layout.columns, first.cells, 9)
    encoding = encoding.revised(batch.layout.columns, batch.cells, 9)
    expected = [np.ones(60)]
    for feature in encoding.features:
        cells = batch.columns([feature.column])[:, 0]
        if feature.kind == CATEGORY:
            expected.append(cells == feature.centre)
        elif feature.kind in (MISSING, PRESENT):
            expected.append(np.isnan(cells) == seen_before)
        else:
            z = np.nan_to_num((cells - feature.centre) / feature.scale)
            size = np.minimum(abs(z), 4) + np.log1p(np.maximum(abs(z) - 4, 0))
            expected.append(np.sign(z) * np.minimum(size, 8))
    assert len(expected) == 6
    np.testing.assert_allclose(encoding.apply(batch.layout, batch.cells), np.transpose(expected))


@given(
    st.lists(st.dictionaries(st.sampled_from("abc"), st.sampled_from([None, 0.0, -0.0, 1, 2, "1"])))
)
def test_fingerprints_match_exactly_when_contexts_do(contexts):
    prints = fingerprints(read_contexts(contexts))
    present = [{key: value for key, value in c.items() if value is not None} for c in contexts]
    assert (prints[:, None] == prints).tolist() == [[a == b for a in present] for b in present]


def test_a_sparse_batch_has_the_fingerprints_of_its_rows():
    contexts = [{"tags": [f"t{row}", "all"], "x": row % 3} for row in range(300)]
    singly = [fingerprints(read_contexts([context]))[0] for context in contexts]
    assert fingerprints(read_contexts(contexts)).tolist() == singly


@given(seeds)
def test_upper_limits_within_groups(seed):
    rng = np.random.default_rng(seed)
    groups, slots, rewards = rng.integers(1, 4, 40), rng.integers(3, size=40), rng.random(40)
    table, counts, sums = np.zeros((4, 3, 2)), np.zeros((4, 3)), np.zeros((4, 3))
    add_rows(table, groups, slots, rewards, 1.0)
    np.add.at(counts, (groups, slots), 1)
    np.add.at(sums, (groups, slots), rewards)
    cells = 3 * np.arange(4)[:, None]
    with np.errstate(all="ignore"):
        radius = np.sqrt(
            np.log(2 * cells * (cells + 1) * counts * (counts + 1) / 0.05) / (2 * counts)
        )
        limits = np.where(counts > 0, sums / counts + radius, np.inf)
    probabilities = np.empty((4, 3))
    optimistic_rows(table, np.arange(4), np.arange(3), 3, 0.05, probabilities)
    np.testing.assert_allclose(probabilities, [leaders(row) for row in limits])


@given(seeds, st.sampled_from([0.3, np.inf]), st.sampled_from([[0, 1, 2], [1, -1, 0]]))
def test_credit_and_votes(seed, rate, offered_at):
    rng, offered_at = np.random.default_rng(seed), np.array(offered_at)
    batch = read_contexts(rng.integers(5, size=(20, 2)))
    policies = rl.policies.Thresholds(range(3), batch)
    members = [rl.policies.Member(policies, rule) for rule in range(policies.size)]
    advice = np.array([member.probabilities(batch) for member in members])  # (rules, rows, actions)
    rewards, totals, reading = (
        rng.integers(2, size=(20, 3)) * 1.0,
        policies.no_totals(),
        policies.read(batch),
    )
    policies.credit(totals, reading, rewards)
    np.testing.assert_allclose(totals[0], (advice * rewards).sum(axis=(1, 2)))

    probabilities = np.zeros((20, offered_at.max() + 1))
    vote_rows(totals, *reading, policies.source, policies.table, offered_at, rate, probabilities)
    offered = advice[:, :, np.argsort(offered_at)[(offered_at < 0).sum() :]]
    for row in range(20):
        awake = offered[offered[:, row].any(axis=1), row]
        own = totals[0, offered[:, row].any(axis=1)]
        weights = leaders(own) if rate == np.inf else np.exp(rate * own)
        np.testing.assert_allclose(probabilities[row], weights @ awake / weights.sum())


def test_policy_bandit_is_ucb_over_the_listed_tables():
    rng, tables = np.random.default_rng(0), rl.policies.AllTables(range(2), ["p", "q", "r"])
    learner, counts, sums = rl.PolicyBandit(range(2), policies=tables), np.zeros(8), np.zeros(8)
    for _ in range(300):
        with np.errstate(all="ignore"):
            radius = np.sqrt(np.log(2 * 8 * 9 * counts * (counts + 1) / 0.025) / (2 * counts))
            arm = np.where(counts > 0, sums / counts + radius, np.inf).argmax()
        context, reward = rng.integers(3), rng.random()
        decision = learner.decide("pqr"[context])
        assert decision.action == (arm >> context) & 1
        learner.learn(decision, reward)
        counts[arm] += 1
        sums[arm] += reward


@pytest.mark.parametrize("rounds", [45, 5000])
def test_ridge_updates_equal_a_direct_solve(rounds):
    rng = np.random.default_rng(0)
    x, learner = rng.normal(size=(rounds, 4)), rl.LinUCB(range(3), alpha=0.7, ridge=2, seed=0)
    rewards = 100 + x @ rng.normal(size=(4, 3)) + rng.normal(size=(rounds, 3))
    batch, model = read_contexts(x), learner._model
    chosen = learner.play(batch, rewards)
    phi, level = model.encoding.apply(batch.layout.hashed, batch.cells), model.scalars[LEVEL]
    means, spreads, residual = [], [], 0
    for action in range(3):
        own, y = phi[chosen == action], rewards[chosen == action, action] - level
        covariance = np.linalg.inv(own.T @ own + np.diag([1, 2, 2, 2, 2]))
        weights = covariance @ own.T @ y
        np.testing.assert_allclose(model.weights[action + 1], weights, atol=1e-8)
        residual += y @ y - weights @ own.T @ y
        means.append(phi @ weights)
        spreads.append(np.sqrt(np.einsum("ni,ij,nj->n", phi, covariance, phi)))
    limits = np.array(means) + 0.7 * np.sqrt(residual / rounds) * np.array(spreads)
    found = learner.predict(batch)
    np.testing.assert_allclose((found.mean + 0.7 * found.sd).T, level + limits)
    assert model.scalars[RESIDUAL] == pytest.approx(residual)
    np.testing.assert_array_equal(
        learner.probabilities(batch).argmax(axis=1), limits.argmax(axis=0)
    )


@given(seeds, st.integers(1, 8), st.sampled_from([1, -1]))
def test_inverse_of_a_definite_matrix_and_of_one_that_is_not(seed, size, sign):
    rows = np.random.default_rng(seed).normal(size=(5, size))
    matrix = sign * (rows.T @ rows + np.eye(size))
    np.testing.assert_allclose(_inverse(matrix) @ matrix, np.eye(size), atol=1e-10)
