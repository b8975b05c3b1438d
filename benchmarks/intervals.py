"""Coverage and width of `evaluate`'s 95% intervals, beside the usual normal interval.

    python benchmarks/intervals.py [LOGS]

"Exact" is the same mixture of bets worked out row by row, with no table of counts.
"""

import sys

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp, ndtr

from regretless.evaluation.evidence import Evidence


def uniform(actions, mean, rows):
    def draw(rng):
        weights = actions * (rng.integers(actions, size=rows) == 0)
        return weights, rng.random(rows) < mean, actions, mean, 0.0

    return draw


def greedy(rows, differs):
    """Ten actions. The logger's favourite has chance 0.955, and the target's own pick pays more."""

    def draw(rng):
        other, luck = rng.random(rows) < differs, rng.random(rows)
        matched = np.where(other, luck < 0.005, luck < 0.955)
        weights = matched / np.where(other, 0.005, 0.955)
        rewards = rng.random(rows) < np.where(other & matched, 0.6, 0.3)
        return weights, rewards, 200, 0.3 + 0.3 * differs, 0.3 * differs * 0.995

    return draw


def thompson(rng):
    """Two equal arms, and a logger that chases whichever is ahead."""
    wins, plays, weights, rewards = np.ones(2), np.full(2, 2.0), [], []
    for _ in range(100):
        mean = wins / plays
        spread = np.sqrt(np.sum(mean * (1 - mean) / (plays + 1)))
        chance = np.clip(ndtr((mean[0] - mean[1]) / spread), 0.01, 0.99)
        arms, paid = 1 * (rng.random(20) >= chance), rng.random(20) < 0.5
        wins += np.bincount(arms, paid, 2)
        plays += np.bincount(arms, minlength=2)
        weights.append((arms == 0) / chance)
        rewards.append(paid)
    return np.concatenate(weights), np.concatenate(rewards), 100, 0.5, 0.0


def drifting(rng):
    """The target's mean jumps from 0.2 to 0.8 halfway; the other actions stay at 0.5."""
    weights = 3 * (rng.integers(3, size=10_000) == 0)
    means = np.where(weights, np.repeat([0.2, 0.8], 5000), 0.5)
    return weights, rng.random(10_000) < means, 3, 0.5, 0.0


SCENARIOS = {
    "3 actions, 10,000 rows": uniform(3, 0.5, 10_000),
    "34 actions, 0.5% clicks": uniform(34, 0.005, 10_000),
    "ε-greedy, 2,000 rows": greedy(2000, 0.5),
    "ε-greedy, 10,000 rows": greedy(10_000, 0.5),
    "Thompson sampling": thompson,
    "Target differs on 2%": greedy(10_000, 0.02),
    "Drift": drifting,
}


def exact_lower(weights, rewards, top):
    pairs, counts = np.unique(weights + 1j * rewards, return_counts=True)
    rows, at = len(weights), np.linspace(0, 1, 5)[:, None]
    bets = np.minimum(2.0 ** np.arange(10) * np.sqrt(40 / (rows * top)), 0.8 / (at * top + 1e-300))
    prior = np.outer([0.3, 0.1, 0.2, 0.1, 0.3], 1 / np.arange(1, 11))
    gains = np.log1p(bets[..., None] * (pairs.real * (pairs.imag - at))[:, None]) @ counts

    def excess(mean):
        return logsumexp(
            gains - rows * np.log1p(bets * (mean - at)), b=prior / prior.sum()
        ) - np.log(40)

    return brentq(excess, 0, 1) if excess(0) > 0 else 0.0


def intervals(weights, rewards, top, value, lift):
    evidence, terms = Evidence.of(weights, rewards), weights * rewards
    radius = 1.96 * terms.std(ddof=1) / np.sqrt(len(terms))
    found = [
        (max(terms.mean() - radius, 0), min(terms.mean() + radius, 1), value),
        (exact_lower(weights, rewards, top), 1 - exact_lower(weights, 1 - rewards, top), value),
        (*evidence.value(top)[1:], value),
        (*evidence.value(top, monitoring=True)[1:], value),
        (*evidence.value()[1:], value),
        (*evidence.lift(top)[1:], lift),
        (*evidence.lift(top, monitoring=True)[1:], lift),
    ]
    return [(low <= truth <= high, high - low) for low, high, truth in found]


def main():
    logs = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    kinds = [
        "Normal",
        "Exact",
        "Value",
        "Monitoring",
        "No largest weight",
        "Lift",
        "Lift, monitoring",
    ]
    print(f"| Scenario | {' | '.join(kinds)} |\n|{'---|' * (len(kinds) + 1)}")
    for name, draw in SCENARIOS.items():
        runs = []
        for seed in range(logs):
            weights, rewards, *truth = draw(np.random.default_rng(seed))
            runs.append(intervals(1.0 * weights, 1.0 * rewards, *truth))
        cells = (f"{100 * covered:.1f} / {width:.3f}" for covered, width in np.mean(runs, axis=0))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
