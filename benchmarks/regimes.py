"""The kinds of world: short games, production-shaped traffic, and a few for ablations."""

import numpy as np
import polars as pl
from problems import Payoffs, Regime, Rounds
from scipy.special import expit, logit

HOUR, DAY = 3600, 86_400
MONDAY = np.datetime64("2025-03-03", "ms")
ADS = pl.DataFrame({"label": range(10)})  # the table of a generated regime: actions, no columns


def useless(rounds: Rounds) -> Payoffs:
    probabilities = rounds.rng.permutation(np.linspace(0.05, 0.10, rounds.right.shape[1]))
    return rounds.coins(probabilities + 0 * rounds.right)


def common(rounds: Rounds) -> Payoffs:
    return rounds.coins(0.05 + 0.7 * rounds.score() + rounds.each_action(0, 0.06))


def costs(rounds: Rounds) -> Payoffs:
    means = -1000 + rounds.each_action(0, 3) + 10 * rounds.right + 20 * rounds.score()
    return means, rounds.rng.normal(means, 15)


def responses(rounds: Rounds, rate: float) -> np.ndarray:
    """Probabilities that the context moves far more than the choice of action does."""
    return rate * rounds.appetite() * rounds.each_action(0.9, 1.1) * (1 + rounds.right / 2)


def ids(rounds: Rounds) -> Payoffs:
    """Each site and city has a level, and a taste for each of two traits of the actions."""
    rng, (count, actions) = rounds.rng, rounds.right.shape
    traits = np.vstack([np.ones(actions), rng.normal(0, 0.7, (2, actions))])
    logits = logit(rounds.each_action(0.025, 0.035))
    for name, size, spread in [("site", 2500, 0.5), ("city", 300, 0.25), ("browser", 5, 0.1)]:
        popularity = 1 / np.arange(10, 10 + size)
        visits = rng.choice(size, count, p=popularity / popularity.sum())
        logits = logits + (rng.normal(0, spread, (size, len(traits))) @ traits)[visits]
        rounds.added.append(pl.Series(name, [f"{name}{n}" for n in rng.permutation(size)])[visits])
    return rounds.coins(expit(logits))


def profit(rounds: Rounds) -> Payoffs:
    """The first action sends nothing. The others cost postage, and a discount on each sale."""
    sent = np.arange(rounds.right.shape[1]) > 0
    postage, discount = sent * rounds.each_action(0.02, 0.06), sent * rounds.each_action(0.05, 0.15)
    probabilities = responses(rounds, 0.04) * (1 + 0.1 * sent)
    means, rewards = rounds.sales(probabilities, 40 * (1 - discount))
    return means - postage, rewards - postage


def clock(rounds: Rounds) -> Payoffs:
    """Six weeks. Every rate peaks at 15:00. One action suits mornings, and another weekends."""
    seconds = np.sort(rounds.rng.integers(42 * DAY, size=len(rounds.rows)))
    rounds.added.append(pl.Series("time", MONDAY + 1000 * seconds))
    hour, weekday = seconds % DAY / HOUR, seconds // DAY % 7
    rates = rounds.each_action(0.06, 0.07) * (1 + rounds.right / 2)
    rates[(hour >= 6) & (hour < 12), 0] *= 2.2
    rates[weekday >= 5, -1] *= 2.2
    return rounds.coins(rates * (1 + 0.4 * np.cos((hour[:, None] - 15) * np.pi / 12)))


def comeback(rounds: Rounds) -> Payoffs:
    """The worst action becomes the best after a third of the rounds. No other changes."""
    rates = rounds.offers()
    rates[:, :1] = np.where(rounds.progress() > 1 / 3, 0.6, 0.02)
    return rounds.coins(rates)


def bands(rounds: Rounds) -> Payoffs:
    """The right action changes with each of eight bands of one added number."""
    age, actions = rounds.rng.uniform(0, 80, len(rounds.rows)), rounds.right.shape[1]
    rounds.added.append(pl.Series("age", age))
    return rounds.coins(0.1 + 0.2 * np.eye(actions)[(age // 10).astype(int) % actions])


def junk(rounds: Rounds) -> Payoffs:
    rounds.added.extend(pl.DataFrame(rounds.rng.standard_normal((len(rounds.rows), 50))))
    return rounds.coins(rounds.offers())


def outlier(rounds: Rounds) -> Payoffs:
    means, rewards = costs(rounds)
    rewards[len(rewards) // 10] = 1e6
    return means, rewards


def labels(rounds: Rounds) -> Payoffs:
    return rounds.right, rounds.right


SHORT = {
    "clean": Regime(labels, 10_000, 10, repeats=False),  # or remembering a row would be enough
    "noisy": Regime(lambda r: r.coins(r.offers())),
    "clicks": Regime(lambda r: r.coins(r.each_action(0.015, 0.025) * (1 + 2 * r.right)), 40_000),
    "useless": Regime(useless),
    "revenue": Regime(lambda r: r.sales(r.offers(), 40)),
    "drift": Regime(lambda r: r.coins(r.moved(r.progress() > 0.5))),
    "slow-drift": Regime(lambda r: r.coins(r.moved(r.progress()))),
    "sizes": Regime(lambda r: r.sales(r.offers(), np.exp(r.each_action(3, 4.2)))),
    "costs": Regime(costs),
    "common": Regime(common),
    "slump": Regime(lambda r: r.coins(2 * r.offers() * np.where(r.progress() > 0.5, 0.5, 1))),
}
FIELD = {
    "long": Regime(lambda r: r.coins(responses(r, 0.01)), 500_000, 1000),
    "ids": Regime(ids, 300_000, 1000, "generated"),
    "batches": Regime(lambda r: r.coins(responses(r, 0.03)), 180_000, 30_000),
    "profit": Regime(profit, 180_000, 30_000),
    "clock": Regime(clock, 60_000, 100),
    "text": Regime(labels, 10_000, 10, "text", repeats=False),
    "text-clicks": Regime(lambda r: r.coins(0.03 + 0.09 * r.right), 60_000, 200, "text"),
}
SUITES = {"short": SHORT, "field": FIELD}
FOR_ABLATIONS = {each.__name__: Regime(each) for each in (bands, comeback, junk, outlier)}
REGIMES = SHORT | FIELD | FOR_ABLATIONS
