"""A generated A/B test for the demo."""

import numpy as np
import polars as pl

CONTEXT = ("device", "visits", "basket", "country")


def shop_test(rows: int = 40_000, seed: int = 0) -> pl.DataFrame:
    """A discount suits phones, free shipping suits large baskets, and regulars buy anyway."""
    rng = np.random.default_rng(seed)
    device = rng.choice(["phone", "laptop", "tablet"], rows, p=[0.55, 0.35, 0.1])
    visits, basket = rng.geometric(0.25, rows), rng.lognormal(3.7, 0.6, rows).round(2)
    offer = rng.choice(["10% off", "free shipping", "nothing"], rows)
    chance = (
        0.06
        + 0.01 * np.minimum(visits, 8)
        + (offer == "10% off") * np.where(device == "phone", 0.09, 0.03)
        + (offer == "free shipping") * np.where(basket >= 50, 0.16, 0.0)
    )
    country = rng.choice(["DE", "FR", "US"], rows)
    columns = dict(zip(CONTEXT, (device, visits, basket, country), strict=True))
    return pl.DataFrame({**columns, "offer": offer, "bought": 1 * (rng.random(rows) < chance)})
