"""Logs in the shapes that companies export, with a known lift, and the t-test that suits each.

Each function takes a generator and the true lift of B, as a share of A's mean. It returns the
table, the options that an analyst would pass to `read_log`, and each assigned unit's arm and value.
"""

from datetime import datetime

import numpy as np
import polars as pl

START, DAY = datetime(2026, 3, 2), 86_400
OPTIONS = {"action": "variant", "reward": "y", "randomized": True}


def times(seconds):
    return np.datetime64(START, "ms") + (np.asarray(seconds) * 1000).astype("timedelta64[ms]")


def arms(treated):
    return np.where(treated, "B", "A")


def people(rng, lift, count, share=0.5):
    """Who is treated, and each one's own rate."""
    treated = rng.random(count) < share
    return treated, (rng.beta(1, 4, count) * (1 + lift * treated)).clip(0, 1)


def linearized(treated, sums, sizes):
    """Values whose t-test is that of the mean over rows, by the delta method."""
    arm = 1 * treated
    total, rows, units = (np.bincount(arm, each)[arm] for each in (sums, sizes, None))
    return treated, total / rows + (sums - total / rows * sizes) * units / rows


def shuffled(rng, table):
    return table[rng.permutation(len(table))]


def clean(rng, lift, rows=2000):
    """A row for each user, beside an id, a postcode and two dates that have no part in the test."""
    treated, rates = people(rng, lift, rows)
    y = 1 * (rng.random(rows) < rates)
    table = pl.DataFrame(
        {
            "id": rng.permutation(rows) + 10_000,
            "postcode": np.char.add("N", rng.zipf(1.3, rows).clip(0, 900).astype(str)),
            "store": rng.integers(0, 40, rows),
            "seen": times(rng.random(rows) * 14 * DAY),
            "joined": times(-rng.integers(0, 2000, rows) * DAY).astype("datetime64[D]"),
            "variant": arms(treated),
            "y": y,
        }
    )
    return table, OPTIONS, (treated, y)


def visits(rng, lift, users=400):
    treated, rates = people(rng, lift, users)
    user = np.repeat(np.arange(users), rng.geometric(1 / 6, users))
    y = 1 * (rng.random(len(user)) < rates[user])
    at = times(rng.random(len(user)) * 14 * DAY)
    table = pl.DataFrame({"who": user * 7, "at": at, "variant": arms(treated[user]), "y": y})
    return (
        shuffled(rng, table),
        OPTIONS,
        linearized(treated, np.bincount(user, y), np.bincount(user)),
    )


def duplicates(rng, lift, users=1000):
    treated, rates = people(rng, lift, users)
    y, user = (
        1 * (rng.random(users) < rates),
        np.repeat(np.arange(users), rng.integers(1, 7, users)),
    )
    ids = np.char.add("c", user.astype(str))
    return (
        pl.DataFrame({"key": ids, "variant": arms(treated[user]), "y": y[user]}),
        OPTIONS,
        (treated, y),
    )


def totals(rng, lift, users=600):
    treated, rates = people(rng, lift, users)
    y = rng.binomial(shown := rng.geometric(1 / 25, users), rates)
    table = pl.DataFrame({"user": np.arange(users), "variant": arms(treated), "n": shown, "y": y})
    return table, {**OPTIONS, "trials": "n"}, linearized(treated, y, shown)


def switchback(rng, lift, periods=120, length=3600, offset=0):
    treated, levels = rng.random(periods) < 0.5, rng.normal(20, 3, periods)
    at = np.sort(rng.random(periods * 15) * periods)
    period = at.astype(int)
    y = (levels * (1 + lift * treated / 4))[period] + rng.normal(0, 4, len(at))
    table = pl.DataFrame(
        {"at": times(at * length + offset), "variant": arms(treated[period]), "y": y}
    )
    return table, OPTIONS, linearized(treated, np.bincount(period, y), np.bincount(period))


def city_switchback(rng, lift, cities=6):
    made = [switchback(rng, lift, periods=30, length=4 * 3600) for _ in range(cities)]
    table = pl.concat(t.with_columns(city=pl.lit(f"c{at}")) for at, (t, _, _) in enumerate(made))
    return table.sort("at"), OPTIONS, tuple(np.hstack([units for *_, units in made]))


def both_arms(rng, lift, users=2400):
    """The keenest users come back on another device, and are given the other arm."""
    treated, rates = people(rng, lift, users, share=0.2)
    y = 1 * (rng.random(users) < rates)
    again = np.flatnonzero(rng.random(users) < np.where(y, 0.25, 0.05))
    user, first = np.append(np.arange(users), again), rng.random(users) * 7 * DAY
    table = pl.DataFrame(
        {
            "user": user,
            "at": times(np.append(first, first[again] + DAY)),
            "variant": arms(np.append(treated, ~treated[again])),
            "y": y[user],
        }
    )
    return shuffled(rng, table), OPTIONS, (treated, y)


def ramp(rng, lift, rows=3000):
    """B's share grows from a tenth to four fifths, in ten days that get better for both arms."""
    day = (at := rng.random(rows) * 10).astype(int)
    treated = rng.random(rows) < 0.1 + 0.07 * day
    y = 1 * (rng.random(rows) < (0.1 + 0.025 * day) * (1 + lift * treated))
    stamps = times(at * DAY).astype(np.int64)
    table = pl.DataFrame({"stamp": stamps, "variant": arms(treated), "y": y})
    means = np.bincount(day, y) / np.bincount(day)
    return table, OPTIONS, (treated, y - means[day])


SHAPES = {
    each.__name__.replace("_", " "): each
    for each in (clean, visits, duplicates, totals, switchback, city_switchback, both_arms, ramp)
}
