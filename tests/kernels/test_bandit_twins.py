"""The default learner's kernels against plain NumPy, and its estimates against a known truth."""

import datetime as dt

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.special import expit, softmax
from scipy.stats import multivariate_normal, norm

from regretless.core.contexts import token
from regretless.core.frames import read_contexts
from regretless.core.matrices import multiply
from regretless.exploration.optimism import Tuning, follow_upper_bounds
from regretless.features.basis import linear_basis, with_kernel
from regretless.features.entries import source_of
from regretless.features.matches import NO_MATCHES
from regretless.features.scales import Commonness
from regretless.models.bayes import hierarchy
from regretless.models.bayes.changes import ChangeOdds
from regretless.models.bayes.dense import DenseWeights, dense_links
from regretless.models.bayes.design import Predictors
from regretless.models.bayes.hurdle import Hurdle, outlier_limits
from regretless.models.bayes.hyperparameters import Hyperparameters
from regretless.models.bayes.inputs import Inputs, RareEntries
from regretless.models.bayes.likelihood import EVENT, GAMMA, NORMAL, matched, moderated
from regretless.models.bayes.roots import triangular
from regretless.models.bayes.rounds import AMOUNTS, END, PROPENSITY, SLOT, TIME, KeyedRows
from regretless.models.bayes.tokens import TokenWeights
from regretless.models.bayes.variances import VarianceEvidence, Variances


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def close(found, expected, tolerance=1e-4):
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


def singles(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def keyed(rows):
    side = KeyedRows()
    side.append([read_contexts(rows)])
    return side.entries(np.arange(len(rows)))


@pytest.mark.parametrize("width", [1, 16, 83, 144])
def test_a_product_s_rows_do_not_depend_on_their_number(rng, width):
    left, right = singles(rng, 11, 40), singles(rng, 37, width)
    whole, one = np.zeros((2, 11, width + 3), np.float32)
    multiply(left, right, whole, 11, False)
    for row in range(11):
        multiply(left[row:], right, one[row:], 1, False)
    assert (whole == one).all()
    close(whole[:, :width], left[:, :37] @ right)
    assert not whole[:, width:].any()


def test_entries_of_each_kind_of_value():
    saturday = dt.datetime(2024, 3, 9, 18)
    row = {"age": 3, "at": saturday, "q": "Go to bed", "tags": ["x"], "v": [0.5]}
    field = {name: source_of(token(name)) for name in row}
    found = {tuple(item[:2]): item[2] for item in keyed([row]).items.tolist()}
    assert found[field["age"], 0] == 3
    assert found[field["tags"], token("x")] == found[field["q"], token("Go to bed")] == 1
    assert found[field["v"], token("0")] == 0.5
    assert {t for f, t in found if f == field["q"] + 1} == set(map(token, ["go", "to", "bed"]))
    later = keyed([{"at": saturday + dt.timedelta(days=7, minutes=n)} for n in (0, 60)])
    first, second = np.split(later.items, 2)
    assert all(found[f, t] == pytest.approx(v) for f, t, v in first[1:].tolist())
    assert (first[:, 1] != second[:, 1]).sum() == 1


@pytest.mark.parametrize("columns", [3, 40])
def test_expanding(rng, columns):
    entries, zeros = keyed(rng.standard_normal((200, columns))), np.zeros(200, int)
    basis = linear_basis(entries, Commonness(0.01, False, 16), zeros[:0], zeros, rng.random(200))
    encoded = basis.scales.encode(entries)
    principal = encoded @ basis.components if basis.components.size else encoded[:, :0]
    terms = np.hstack([principal, encoded[:, basis.direct]]) - basis.centres
    basis = with_kernel(basis, terms, np.eye(terms.shape[1]), 32, 8)
    metric, landmarks, offsets, mixing = basis.kernel
    points = (terms @ metric)[:, : len(landmarks), None]
    similarities = 1 / (1 + ((points + landmarks / 2) ** 2).sum(axis=1))
    curves = ((similarities - offsets[1]) @ mixing)[:, : basis.curves]
    close(basis.expand(entries)[0], np.hstack([np.ones((200, 1)), terms, curves]), 1e-3)
    assert curves.var(axis=0).sum() == pytest.approx(1, abs=0.01)


def test_matching(rng):
    def described(tags, vector):
        return [
            {tags: rng.choice(list("abcde"), 2, replace=False).tolist(), vector: rng.random(3)}
            for _ in range(50)
        ]

    readers, stories = described("likes", "taste"), described("about", "vector")
    matches = NO_MATCHES.extended(keyed(readers), keyed(stories))
    found = matches.between(keyed(readers), keyed(stories), paired=False)
    assert (matches.between(keyed(readers), keyed(stories), True)[:, 0] == found.diagonal().T).all()
    raw = found / matches.pairs[:, 3] + matches.pairs[:, 2]
    dots = [[r["taste"] @ s["vector"] for s in stories] for r in readers]
    shared = [[len({*r["likes"]} & {*s["about"]}) for s in stories] for r in readers]
    close(raw, np.stack([dots, shared], axis=2))


@pytest.mark.parametrize("shared", [0.01, 100])
def test_the_tied_posterior_and_its_evidence(rng, shared):
    actions, width, each = 3, 4, 10
    features, targets = rng.standard_normal((actions, each, width)), rng.random((actions, each))
    features[:, :, 0] = 1
    moments = hierarchy.WeightMoments(
        features.mT @ features, np.einsum("aij,ai->aj", features, targets)
    )
    prior = hierarchy.Precisions(rng.uniform(1, 2, width), np.full(width, shared))
    mean, design = np.full((actions, actions), 1 / actions), block_diag(*features)

    def exact(contrast):
        covariance = np.kron(np.eye(actions) - mean, np.diag(contrast))
        covariance += np.kron(mean, np.diag(1 / prior.shared))
        marginal = design @ covariance @ design.T + np.eye(actions * each)
        weights = covariance @ design.T @ np.linalg.solve(marginal, targets.ravel())
        evidence = multivariate_normal.logpdf(targets.ravel(), cov=marginal)
        return weights, evidence - norm.logpdf(targets).sum()

    found, (weights, evidence) = hierarchy.solve(moments, prior), exact(1 / prior.contrast)
    close(found.weights.ravel(), weights)
    close((found.fit - found.complexity) / 2, evidence)
    fit, complexity = hierarchy.solve_without_contrasts(moments, prior)
    close((fit - complexity) / 2, exact(np.eye(width)[0] / prior.contrast)[1])


def test_the_evidence_recovers_the_variances_that_made_the_weights(rng):
    groups, prior = np.repeat([1.0, 2.0], 2000), Variances.guessed(0.1)
    estimates = rng.normal(0, np.sqrt(np.where(groups == 1, 0.3, 5.0) + 0.5))
    for _ in range(12):
        precisions = 1 / (prior.of(groups) + 0.5)
        found = VarianceEvidence(groups, (precisions * estimates) ** 2, precisions, precisions**2)
        prior = prior.revised(found, 0.1, 2.0, 1.5)
    close(prior.of(np.array([1.0, 2.0])) / [0.3, 5.0], 1, 0.15)


@pytest.mark.parametrize("mean", [-3, 0, 1])
@pytest.mark.parametrize("variance", [0.01, 1])
def test_a_logistic_round_moves_a_link_as_bayes_rule_does(mean, variance):
    links = mean + variance**0.5 * np.linspace(-7, 7, 2001)
    weights = softmax(norm.logpdf(links, mean, variance**0.5))
    assert moderated(mean, variance)[0] == pytest.approx(weights @ expit(links), rel=0.1)
    moved = np.average(links, weights=weights * expit(links)) - mean
    assert variance * matched(mean, variance, 1.0, 1.0, EVENT)[0] == pytest.approx(moved, rel=0.15)


@pytest.mark.parametrize("target", [-4.0, 0.5, 5.0])
def test_a_gamma_round_moves_a_link_to_its_posterior_mode(target):
    links = np.linspace(-5, 5, 20_001)
    mode = links[np.argmax(-(links**2) / 2 / 0.3 - links - np.exp(target - links))]
    assert 0.3 * matched(0.0, 0.3, target, 1.0, GAMMA)[0] == pytest.approx(mode, abs=0.01)


@pytest.mark.parametrize("width", [5, 32, 83])
def test_gaussian_updates_give_the_ridge_posterior(rng, width):
    features, members, targets = singles(rng, 60, width), rng.integers(2, size=60), rng.random(60)
    dense = DenseWeights(Hyperparameters(), 1.0, 10.0, True)
    dense.weights = np.zeros((2, width), np.float32)
    dense.roots = triangular(np.linalg.qr(singles(rng, 2, width, width)).Q)  # of the identity
    design = Predictors(
        Inputs(features, None, 0),
        None,
        None,
        np.zeros((60, AMOUNTS)),
        None,
        members,
        False,
        2,
        None,
        None,
    )
    dense.update(design, targets, np.ones(60), NORMAL, np.zeros((2, 60)))
    found = dense_links(features, np.arange(2), dense.weights, dense.roots)
    for member in range(2):
        own = features[members == member].astype(float)
        covariance = np.linalg.inv(np.eye(width) + own.T @ own)
        close(found[0, :, member], features @ covariance @ own.T @ targets[members == member])
        close(found[1, :, member], np.einsum("ij,jk,ik->i", features, covariance, features))
    close(dense.moments(design), found[:, np.arange(60), members])


def one_key_a_round(keys):
    return RareEntries(np.arange(len(keys) + 1), keys, np.zeros(len(keys)), np.ones(len(keys)))


def taught_tokens(keys, members, targets, count):
    tokens = TokenWeights(Hyperparameters(), 1.0, shared=True)
    tokens.rearrange(np.full(count, -1))
    seen = np.array([0 * targets, 0 * targets, targets, np.ones(len(keys))])
    tokens.update(one_key_a_round(keys), members, seen, NORMAL, 1.0)
    return tokens


def refitted_prior(keys, members, targets, link, form):
    """As a regression does it: each refit learns the rounds again under the latest prior."""
    tokens = taught_tokens(keys[:0], members[:0], np.empty(0), members.max() + 1)
    seen = np.array([0 * keys + link, 0 * keys, targets, 0 * keys + 1], float)
    for _ in range(12):
        tokens.rewind()
        tokens.update(one_key_a_round(keys), members, seen, form, 1.0)
        tokens.prior.revise(tokens.sums, np.tile([0.0, 1.0, 12.0], (keys.max() + 1, 1)), 1.0)
    return tokens.prior


def test_a_key_s_weights_have_the_posterior_of_its_factor_model(rng):
    members, targets = rng.integers(4, size=9), rng.standard_normal(9)
    tokens = taught_tokens(np.zeros(9, int), members, targets, 5)
    loadings = rng.standard_normal((5, 3))
    shared, contrast = (Variances.guessed(value).state() for value in (0.2, 0.7))
    tokens.prior.restore(
        {"shared": shared, "contrast": contrast, "loadings": loadings, "residual": 0.4}
    )
    prior, design = 0.2 + 0.7 * (0.4 * np.eye(5) + loadings @ loadings.T), np.eye(5)[members]
    covariance = np.linalg.inv(np.linalg.inv(prior) + design.T @ design)
    found = tokens.moments(one_key_a_round(np.zeros(5, int)), np.arange(5))
    close(found, [covariance @ design.T @ targets, covariance.diagonal()])


def test_the_token_prior_finds_which_actions_are_liked_together(rng):
    style = np.array([1, 1, 1, -1, -1, -1]) * 0.5
    effects = rng.standard_normal((1000, 1)) * style
    keys, members = rng.integers(1000, size=12_000), rng.integers(6, size=12_000)
    prior = refitted_prior(keys, members, rng.normal(effects[keys, members]), 0.0, NORMAL)
    covariance = prior.residual * np.eye(6) + prior.loadings @ prior.loadings.T
    close(prior.contrast.of(np.zeros(1)) * covariance, np.outer(style, style), 0.08)


def test_the_odds_of_a_change_sum_over_its_possible_times(rng):
    settings, targets, times = Hyperparameters(), 1.0 * (rng.random(40) < 0.2), np.arange(40.0)
    changes = ChangeOdds(settings, EVENT)
    changes.enrol(2, 0.0)
    table = np.zeros((40, AMOUNTS))
    table[:, SLOT], table[:, TIME], table[:, PROPENSITY] = 1, times, 1
    changes.observe(table, np.zeros((2, 40)), targets, np.ones(40), 1.0, 1.0, 0.0)
    fallen = expit(-settings.change_size)
    ratios = np.where(targets, fallen, 1 - fallen) / 0.5
    hazards = settings.hazard * np.log((times + 1 + settings.youth) / (times + settings.youth))
    close(changes.odds[0, 1, 1], hazards @ np.cumprod(ratios[::-1])[::-1])


def test_upper_bound_probabilities(rng):
    mean, sd = rng.random((60, 4)), rng.uniform(0.05, 1, (60, 4))
    reference = np.maximum(np.take_along_axis(sd, mean.argmax(axis=1)[:, None], axis=1), 0.2)
    lag, held = np.log(np.clip(sd / reference, 1, 20)), np.minimum(sd, 1.5 * reference)
    bold, mild = mean + sd * np.sqrt(0.25 + 2 * lag), mean + held * np.sqrt(0.25 + 0.7 * lag)
    best = np.take_along_axis(held, mild.argmax(axis=1)[:, None], axis=1)
    gaps = (mild - mild.max(axis=1, keepdims=True)) / (0.3 * (held + best) / 2)
    rows, safest = np.arange(60), (mean - sd).argmax(axis=1)
    hedge = 0.4 * (sd[rows, mild.argmax(axis=1)] > 1.5 * np.maximum(sd[rows, safest], 0.2))[:, None]
    hedged = (1 - hedge) * softmax(gaps, axis=1) + hedge * np.eye(4)[safest]
    mixed = 0.8 * hedged + 0.2 * np.eye(4)[bold.argmax(axis=1)]
    tuning = Tuning(0.2, 0.5, 0.7, 2.0, widest=1.5, softness=0.3, bold=0.2, hedge=0.4, doubt=0.0)
    follow_upper_bounds(mean, sd, np.array(tuning), 0.1, found := np.empty(mean.shape))
    close(found, 0.9 * mixed + 0.025)


def test_the_token_prior_is_found_from_rare_events(rng):
    effects = rng.normal(0, 0.5, (3000, 2))
    keys, members = rng.integers(3000, size=300_000), rng.integers(2, size=300_000)
    clicks = rng.random(300_000) < expit(effects[keys, members] - 3.5)
    prior = refitted_prior(keys, members, clicks, -3.5, EVENT)
    assert prior.contrast.of(np.zeros(1)) == pytest.approx(0.25, rel=0.25)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_hurdle_parts_sales_from_each_action_s_cost(rng, sign):
    slots, sold = rng.integers(1, 4, size=3000), rng.random(3000) < 0.1
    rewards = sign * (sold * (1 + rng.lognormal(3, 1, 3000)) - 0.02 * slots)

    def sizes(amounts):
        table, hurdle = np.zeros((3000, AMOUNTS + 1)), Hurdle()
        table[:, SLOT], table[:, END], table[:, AMOUNTS] = slots, np.inf, amounts
        hurdle.usual = np.zeros(4)
        hurdle.refit(table, amounts, np.ones(3000, bool), False)
        return hurdle.sizes(table, AMOUNTS)[0]

    assert ((sizes(rewards) != 0) == sold).all()
    assert sizes(rng.normal(10 * slots)).all()


def test_a_jackpot_that_recurs_is_no_outlier():
    rewards = np.append(np.arange(1000) % 2, [500.0] * 4)
    assert outlier_limits(np.ones(1004, int), rewards)[1] >= 500
    assert 5 < outlier_limits(np.ones(1001, int), rewards[:-3])[1] < 20
