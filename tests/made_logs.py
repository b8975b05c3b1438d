"""Logs whose truth is known."""

import json
from typing import NamedTuple

import numpy as np
import polars as pl

import regretless as rl

ACTIONS = ["a", "b", "c"]
NAMED = {"action": "action", "reward": "reward"}


def means(table, personal=True):
    """(rows, actions). "a" earns 0.3 on average; the best rule, if `personal`, earns 0.425."""
    young, phone = (table["age"] < 40).to_numpy(), (table["device"] == "phone").to_numpy()
    found = np.column_stack([0.3 + 0 * young, 0.1 + 0.4 * young * personal, 0.1 + 0 * young])
    found[:, 2] += 0.3 * (~young & phone) * personal
    return found + 0.05 * (table["noise"].to_numpy()[:, None] - 0.5)


def made(rows=6000, seed=0, personal=True, uniform=False):
    """Unless `uniform`, the logger favours "c" on phones and "a" elsewhere."""
    rng = np.random.default_rng(seed)
    table = pl.DataFrame(
        {
            "age": rng.integers(20, 60, rows),
            "device": rng.choice(["phone", "laptop"], rows),
            "noise": rng.random(rows).round(3),
        }
    )
    phone = (table["device"] == "phone").to_numpy()[:, None]
    probabilities = np.where(phone, [0.25, 0.25, 0.5], [0.5, 0.25, 0.25])
    probabilities = np.full((rows, 3), 1 / 3) if uniform else probabilities
    at = np.arange(rows), (probabilities.cumsum(axis=1) < rng.random((rows, 1))).sum(axis=1)
    rewards = 1 * (rng.random(rows) < means(table, personal)[at])
    return table.with_columns(action=np.array(ACTIONS)[at[1]], p=probabilities[at], reward=rewards)


def best_rule(context):
    return "b" if context["age"] < 40 else "c" if context["device"] == "phone" else "a"


def read(source, **options):
    options = options if options.get("randomized") else {"propensity": "p", **options}
    return rl.read_log(source, **NAMED, **options)


def exported(rows=3000, seed=0):
    """As the service writes it. Action 3 is on offer half the time, and then pays best."""
    rng, records = np.random.default_rng(seed), []
    for row in range(rows):
        offered = [1, 2, 3] if rng.random() < 0.5 else [2, 1]
        action, tier = int(rng.choice(offered)), str(rng.choice(["gold", "plain"]))
        mean = 0.9 if action == 3 else 0.6 if (action == 1) == (tier == "gold") else 0.1
        context = {"user": {"tier": tier, "age": 30}, "time": row % 7}
        records.append(
            {
                "id": f"d{row}",
                "action": str(action),
                "probability": 1 / len(offered),
                "reward": float(rng.random() < mean),
                "offered": json.dumps(offered),
                "offered_probabilities": json.dumps([1 / len(offered)] * len(offered)),
                "offered_features": json.dumps([{"size": each} for each in offered]),
                "context_json": json.dumps(context),
                "user.tier": tier,
                "context.time": row % 7,
            }
        )
    return pl.DataFrame(records)


def offered(rows):
    """Each row's offer, and the logger's probabilities in its order, if they were recorded."""
    starts, _, values = rows.offer_entries
    each = zip(rows.offers.which, np.split(values, starts[1:-1]), rows.offers.recorded, strict=True)
    return [Offered(rows.offers.kinds[at], own if known else None) for at, own, known in each]


class Offered(NamedTuple):
    offer: object
    probabilities: object
