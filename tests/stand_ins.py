"""Generated files that stand in for the outside data that the docs mention, by file name."""

import numpy as np
import polars as pl
from made_events import as_adf, as_dsjson, write

from regretless.analysis.example import shop_test


def customers(path):
    rng = np.random.default_rng(0)
    age, country = rng.integers(18, 80, 300), rng.choice(["DE", "FR", "US"], 300)
    plan = np.where(age > 50, "family", np.where(country == "US", "pro", "basic"))
    pl.DataFrame({"age": age, "country": country, "plan": plan}).write_csv(path)


def world(path):
    path.write_text("context,action,mean\nnew,a,0.6\nnew,b,0.2\nold,a,0.3\nold,b,0.7\n")


def offers(path):
    shop_test(6000).with_columns(p=1 / 3).write_csv(path)


def promotion(path):
    people, rng = shop_test(3000).drop("offer", "bought"), np.random.default_rng(0)
    offer = rng.integers(3, size=3000)
    rates = {"click": [0.02, 0.2, 0.2], "sale": [0.04, 0.05, 0.1], "leave": [0.002, 0.02, 0.02]}
    outcomes = {name: 1 * (rng.random(3000) < np.take(by, offer)) for name, by in rates.items()}
    people.with_columns(offer=np.take(["nothing", "mail", "coupon"], offer), **outcomes).write_csv(
        path
    )


def mailing_list(path):
    people = shop_test(200).drop("offer", "bought")
    people.with_columns(id=pl.format("c{}", pl.int_range(200))).write_csv(path)


def hillstrom(path):
    rng = np.random.default_rng(0)
    columns = ["recency", "history", "mens", "womens", "newbie"]
    table = pl.DataFrame({name: rng.integers(3, size=2000) for name in columns}).with_columns(
        zip_code=rng.choice(["Urban", "Rural"], 2000), channel=rng.choice(["Web", "Phone"], 2000)
    )
    segment = rng.choice(["Mens E-Mail", "Womens E-Mail", "No E-Mail"], 2000)
    visit = 1 * (rng.random(2000) < 0.15)
    table.with_columns(
        segment=segment, visit=visit, conversion=visit, spend=visit * rng.uniform(30, 499, 2000)
    ).write_csv(path)


STAND_INS = {
    "plans.csv": customers,
    "world.csv": world,
    "offers.csv": offers,
    "promotion.csv": promotion,
    "customers.csv": mailing_list,
    "hillstrom.csv": hillstrom,
    "drinks.vw": lambda path: write(path, as_adf, 600),
    "drinks.json": lambda path: write(path, as_dsjson, 600),
}
