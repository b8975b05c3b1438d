"""Generated files that stand in for the outside data that the docs mention, by file name."""

import numpy as np
import polars as pl


def customers(path):
    rng = np.random.default_rng(0)
    age, country = rng.integers(18, 80, 300), rng.choice(["DE", "FR", "US"], 300)
    plan = np.where(age > 50, "family", np.where(country == "US", "pro", "basic"))
    pl.DataFrame({"age": age, "country": country, "plan": plan}).write_csv(path)


def world(path):
    path.write_text("context,action,mean\nnew,a,0.6\nnew,b,0.2\nold,a,0.3\nold,b,0.7\n")


STAND_INS = {"plans.csv": customers, "world.csv": world}
